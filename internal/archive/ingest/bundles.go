package ingest

import (
	"cmp"
	"context"
	"io"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// bytesTogether is how much of the bundles' files is verified at once.
const bytesTogether = 4 << 20

// Bundles imports bundles. It calls each for every one in order, once it is stored or refused.
func (m *Import) Bundles(
	ctx context.Context, bundles []types.Incoming, each func(i int, imported *types.Imported, err error) error,
) error {
	if err := m.start(ctx); err != nil {
		return err
	}
	if m.Options.Verify.Batch == nil && len(bundles) > 1 {
		m.Options.Verify.Batch = verify.NewBatch()
	}
	defer m.discard()
	take := func(next *arrival) (err error) {
		if isFull := m.add(next); isFull && ctx.Err() == nil {
			_, err = m.commit(ctx)
		}
		return cmp.Or(err, ctx.Err())
	}
	err := parallel.Ordered(ctx, bytesTogether, func(verifying context.Context, queue *parallel.Queue) error {
		for i, bundle := range bundles {
			err := queue.Go(cmp.Or(max(bundle.Size, 0), bytesTogether), func() func() error {
				next := &arrival{tell: func(imported *types.Imported, err error) error { return each(i, imported, err) }}
				next.err = m.verifyBundle(verifying, next, bundle)
				return func() error { return take(next) }
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		_, err = m.commit(ctx)
	}
	return err
}

func (m *Import) verifyBundle(ctx context.Context, a *arrival, bundle types.Incoming) error {
	src, given, err := bundle.Open()
	if err != nil {
		return err
	}
	defer closeSource(src)
	options := m.Options.Verify
	options.Stamps = given
	if err := m.verifyUnlessDiscarded(ctx, a, src, options); err != nil {
		return err
	}
	a.snapshot.Stamps, err = stamps.FromFiles(given, a.snapshot.Token)
	return err
}

func closeSource(src verify.Source) {
	if closer, ok := src.(io.Closer); ok {
		closer.Close()
	}
}
