package ingest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// What is verified at once, and what is committed at once.
const (
	bytesTogether = 4 << 20
	batchBundles  = 1000
	batchItems    = 100_000
	batchWeight   = 8 * blobs.SpoolMemory
)

// IsBatchFull reports whether so many snapshots, with so many items in memory, should be committed.
func IsBatchFull(snapshots int, items int64) bool {
	return snapshots >= batchBundles || items >= batchItems
}

// Import is one run over some bundles.
type Import struct {
	Writer  Writer
	Roots   *trust.Roots
	Options types.ImportOptions
	// Each is called for each bundle in order, once it is stored or refused.
	Each func(i int, imported *types.Imported, err error) error
	// NeedsReview says afterwards that it wrote to an archive which may have outdated summaries.
	NeedsReview bool

	known   history.Known
	waiting []*arrival
	valid   int
	weight  int64
}

// Run verifies bundles side by side, and commits them in batches and in order.
func (m *Import) Run(ctx context.Context, bundles []types.Incoming) (err error) {
	if m.known, err = history.ParseKnown(m.Options.Known); err != nil {
		return err
	}
	options := m.Options.Verify
	if options.Batch == nil && len(bundles) > 1 {
		options.Batch = verify.NewBatch()
	}
	defer m.discard()
	err = parallel.Ordered(ctx, bytesTogether, func(verifying context.Context, queue *parallel.Queue) error {
		for i, bundle := range bundles {
			err := queue.Go(cmp.Or(max(bundle.Size, 0), bytesTogether), func() func() error {
				next := &arrival{index: i}
				next.err = next.verify(verifying, bundle, m.Roots, options, m.Writer.Backend.SpoolFolder())
				return func() error { return m.add(ctx, next) }
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.commit(ctx)
}

// arrival is a bundle between its verification and its commit.
type arrival struct {
	index    int
	err      error
	spool    *blobs.Spool
	snapshot *Snapshot
	result   *types.Imported
}

func (a *arrival) verify(
	ctx context.Context, bundle types.Incoming, roots *trust.Roots, options verify.Options, spoolFolder string,
) error {
	src, given, err := bundle.Open()
	if err != nil {
		return err
	}
	if closer, ok := src.(io.Closer); ok {
		defer closer.Close()
	}
	options.Stamps = given
	a.spool = blobs.NewSpool(src, spoolFolder)
	a.result = new(types.Imported)
	a.result.Evidence, err = verify.Bundle(ctx, a.spool, roots, options)
	if err != nil {
		return err
	}
	facts := sealed.Open(a.result.Evidence)
	// It would stay the newest, hide every honest snapshot and never look stale.
	if at := facts.Manifest.SnapshotAt; wire.InFuture(at.Std()) {
		const advice = "check this machine's clock and the provider's"
		return fmt.Errorf("the snapshot is dated %s, which is in the future, so it was not imported; %s", at, advice)
	}
	a.snapshot = &Snapshot{
		ID: *facts.Snapshot, Token: facts.ManifestToken, Manifest: facts.Manifest, Files: a.spool,
		chain: facts.Chain, scope: facts.Agreement.Scope(),
	}
	a.snapshot.Rows, a.result.Figures, err = derive.From(facts)
	if err != nil {
		return err
	}
	a.snapshot.Stamps, err = stamps.FromFiles(given, facts.ManifestToken)
	return err
}

// add takes the next bundle into the batch, and commits the batch once it is full.
func (m *Import) add(ctx context.Context, next *arrival) error {
	m.waiting = append(m.waiting, next)
	if err := ctx.Err(); err != nil {
		return err
	}
	if next.spool != nil {
		m.weight += next.spool.Weight()
	}
	if next.err == nil {
		m.valid++
	}
	if m.valid > 0 && m.valid < batchBundles && m.weight < batchWeight {
		return nil
	}
	return m.commit(ctx)
}

func (m *Import) commit(ctx context.Context) error {
	defer m.discard()
	var failure error
	if m.valid > 0 {
		failure = m.store(ctx)
	}
	if failure != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	for _, next := range m.waiting {
		if next.err = cmp.Or(next.err, failure); next.err != nil {
			next.result = nil
		}
		if err := m.Each(next.index, next.result, next.err); err != nil {
			return err
		}
	}
	return nil
}

// store writes the batch's valid bundles in one transaction.
func (m *Import) store(ctx context.Context) error {
	valid := slices.DeleteFunc(slices.Clone(m.waiting), func(next *arrival) bool { return next.err != nil })
	isLarge := slices.ContainsFunc(valid, func(next *arrival) bool { return next.snapshot.IsLarge() })
	var outdated bool
	outcome, err := m.Writer.Write(ctx, storage.WriteOptions{Large: isLarge}, func(t *Tx) (err error) {
		if m.Options.Repair {
			if err := t.repairs.Start(); err != nil {
				return err
			}
		}
		if outdated, err = derive.NeedsReview(t.rows); err != nil {
			return err
		}
		for _, next := range valid {
			next.result = &types.Imported{Evidence: next.result.Evidence, Figures: next.result.Figures}
			if err := t.Store(next.snapshot, m.known, next.result); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	added := slices.ContainsFunc(valid, func(next *arrival) bool { return next.result.Added })
	repaired := slices.ContainsFunc(valid, func(next *arrival) bool { return next.result.Repaired })
	m.NeedsReview = m.NeedsReview || m.Options.Repair || outdated && (added || repaired)
	m.Options.Repair = false // once is enough
	first := valid[0].result
	first.Created, first.Upgraded = outcome.Created, outcome.Upgraded
	first.Repaired = first.Repaired || outcome.Repaired && !repaired
	return nil
}

func (m *Import) discard() {
	for _, next := range m.waiting {
		if next.spool != nil {
			next.spool.Close()
		}
	}
	m.waiting, m.valid, m.weight = nil, 0, 0
}
