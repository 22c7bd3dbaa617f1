package archive

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// ImportOptions adds to what an import does. The zero value is ready.
type ImportOptions struct {
	// Verify is how to verify. Its stamps are kept with the snapshot.
	Verify verify.Options
	// Known is as in [CheckOptions].
	Known []string
	// Repair searches the whole archive for damaged rows to set aside. An import
	// does that by itself when it meets damage.
	Repair bool
}

// Imported is the result of an import.
type Imported struct {
	Evidence *verify.Evidence
	Figures  *metrics.Figures // as of the snapshot

	Created  bool // the archive did not exist
	Upgraded bool // the archive was in format 1
	Added    bool // the snapshot was not in it
	Repaired bool // something damaged or outdated was replaced or set aside; more may remain
	Stamps   int  // those that the archive did not have

	// Compared counts the other snapshots of the agreement or its offer.
	// Divergences has those that this one forks from or rolls back, or the
	// reverse, oldest first. Uncompared counts those too damaged to compare.
	Compared, Uncompared int
	Divergences          []Divergence
}

// Import verifies src against roots, and stores the very bytes that it verified:
// wholly, or after any error not at all. If the bundle is bad the error is a
// [verify.Faults]. A snapshot that is already there and intact changes nothing;
// one that is there but damaged is repaired. A fork or a rollback is no error.
func (a *Archive) Import(ctx context.Context, src verify.Source, roots *trust.Roots) (*Imported, error) {
	return a.ImportWith(ctx, src, roots, ImportOptions{})
}

// ImportWith is [Archive.Import] with options.
func (a *Archive) ImportWith(ctx context.Context, src verify.Source, roots *trust.Roots, options ImportOptions) (imported *Imported, err error) {
	only := Incoming{Open: func() (verify.Source, *verify.Stamps, error) {
		return struct{ verify.Source }{src}, options.Verify.Stamps, nil // the caller closes it
	}}
	var failure error
	err = a.ImportAll(ctx, []Incoming{only}, roots, options, func(_ int, result *Imported, err error) error {
		imported, failure = result, err
		return nil
	})
	if imported != nil || failure != nil {
		return imported, failure
	}
	return nil, err
}

// Incoming is one bundle for [Archive.ImportAll].
type Incoming struct {
	// Open returns the bundle, and any stamps over it. A source that is an
	// [io.Closer] is closed once it is read.
	Open func() (verify.Source, *verify.Stamps, error)
	// Size is that of the bundle's file. Small bundles are verified side by side,
	// and a large one, or one of size 0, alone.
	Size int64
}

// What is verified at once, and what is committed at once.
const (
	bytesTogether = 4 << 20
	batchBundles  = 1000
	batchWeight   = 8 * blobs.SpoolMemory
)

// ImportAll is [Archive.ImportWith] for many bundles, which it commits in batches
// and in order. It calls each, in that order, once a bundle is stored or refused,
// and stops at its error. A bundle for which each was not called is not stored,
// unless each itself failed. Once it has added to an archive of an earlier release,
// it brings the figures that were recorded up to date.
func (a *Archive) ImportAll(ctx context.Context, bundles []Incoming, roots *trust.Roots, options ImportOptions, each func(i int, imported *Imported, err error) error) error {
	if !a.writable {
		return errReadOnly
	}
	known, err := parseKnown(options.Known)
	if err != nil {
		return err
	}
	if options.Verify.Batch == nil && len(bundles) > 1 {
		options.Verify.Batch = verify.NewBatch()
	}
	batch := &importBatch{archive: a, known: known, repair: options.Repair, each: each}
	defer batch.discard()
	err = parallel.Ordered(ctx, bytesTogether, func(verifying context.Context, queue *parallel.Queue) error {
		for i, bundle := range bundles {
			cost := bundle.Size
			if cost <= 0 {
				cost = bytesTogether
			}
			err := queue.Go(cost, func() func() error {
				next := &arrival{index: i}
				next.err = next.verify(verifying, bundle, roots, options.Verify, a.backend.SpoolFolder())
				return func() error { return batch.add(ctx, next) }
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
	if err := batch.commit(ctx); err != nil || !batch.needsReview {
		return err
	}
	return a.review(ctx, roots)
}

// arrival is a bundle between its verification and its commit.
type arrival struct {
	index    int
	err      error
	spool    *blobs.Spool
	incoming *incoming
	evidence *verify.Evidence
	figures  *metrics.Figures
	result   *Imported
}

func (v *arrival) verify(ctx context.Context, bundle Incoming, roots *trust.Roots, options verify.Options, folder string) error {
	src, stamps, err := bundle.Open()
	if err != nil {
		return err
	}
	if closer, ok := src.(io.Closer); ok {
		defer closer.Close()
	}
	options.Stamps = stamps
	v.spool = blobs.NewSpool(src, folder)
	v.evidence, err = verify.Bundle(ctx, v.spool, roots, options)
	if err != nil {
		return err
	}
	facts := sealed.Open(v.evidence)
	// It would stay the newest, hide every honest snapshot and never look stale.
	if at := facts.Manifest.SnapshotAt; wire.InFuture(at.Std()) {
		return fmt.Errorf("the snapshot is dated %s, which is in the future, so it was not imported; check this machine's clock and the provider's", at)
	}
	v.incoming = &incoming{id: *facts.Snapshot, token: facts.ManifestToken, manifest: facts.Manifest, files: v.spool, chain: facts.Chain, scope: facts.Agreement.Scope()}
	v.incoming.derivation, v.figures, err = derive(facts)
	if err != nil {
		return err
	}
	v.incoming.stamps, err = wholeStamps(stamps, facts.ManifestToken)
	return err
}

// importBatch gathers verified bundles for one commit.
type importBatch struct {
	archive *Archive
	known   knownSet
	repair  bool
	each    func(int, *Imported, error) error

	waiting []*arrival
	valid   int
	weight  int64
	// needsReview says that it has written to an archive with outdated summaries.
	needsReview bool
}

func (b *importBatch) add(ctx context.Context, next *arrival) error {
	b.waiting = append(b.waiting, next)
	if err := ctx.Err(); err != nil {
		return err
	}
	if next.spool != nil {
		b.weight += next.spool.Weight()
	}
	if next.err == nil {
		b.valid++
	}
	if b.valid > 0 && b.valid < batchBundles && b.weight < batchWeight {
		return nil
	}
	return b.commit(ctx)
}

func (b *importBatch) commit(ctx context.Context) error {
	defer b.discard()
	var failure error
	if b.valid > 0 {
		failure = b.store(ctx)
	}
	if failure != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	for _, next := range b.waiting {
		if next.err == nil && failure != nil {
			next.result, next.err = nil, failure
		}
		if err := b.each(next.index, next.result, next.err); err != nil {
			return err
		}
	}
	return nil
}

func (b *importBatch) store(ctx context.Context) error {
	var results []*Imported
	isLarge := func(next *arrival) bool { return next.err == nil && next.incoming.isLarge() }
	options := storage.WriteOptions{Large: slices.ContainsFunc(b.waiting, isLarge)}
	var outdated bool
	outcome, err := b.archive.write(ctx, options, func(t *transaction) (err error) {
		results = nil
		if b.repair {
			if err := t.repair(); err != nil {
				return err
			}
		}
		if outdated, err = needsReview(t); err != nil {
			return err
		}
		for _, next := range b.waiting {
			if next.err != nil {
				continue
			}
			next.result = &Imported{Evidence: next.evidence, Figures: next.figures}
			results = append(results, next.result)
			if err := t.store(next.incoming, b.known, next.result); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	wrote := slices.ContainsFunc(results, func(result *Imported) bool { return result.Added || result.Repaired })
	b.needsReview = b.needsReview || b.repair || outdated && wrote
	b.repair = false
	results[0].Created = outcome.Created
	results[0].Upgraded = outcome.Upgraded
	if outcome.Repaired && !slices.ContainsFunc(results, func(result *Imported) bool { return result.Repaired }) {
		results[0].Repaired = true
	}
	return nil
}

func (b *importBatch) discard() {
	for _, next := range b.waiting {
		if next.spool != nil {
			next.spool.Close()
		}
	}
	b.waiting, b.valid, b.weight = nil, 0, 0
}
