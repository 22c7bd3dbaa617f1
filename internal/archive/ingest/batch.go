package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/spool"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// What is committed at once.
const (
	batchSnapshots = 1000
	batchItems     = 100_000
	batchWeight    = 8 * spool.Memory
)

// IsBatchFull reports whether so many snapshots, with so many items in memory, should be committed.
func IsBatchFull(snapshots int, items int64) bool {
	return snapshots >= batchSnapshots || items >= batchItems
}

// Import is one run over some bundles or shipments. It verifies their snapshots side by side,
// and commits them in batches and in order.
type Import struct {
	Writer  Writer
	Roots   *trust.Roots
	Options types.ImportOptions
	// NeedsReview says afterwards that it wrote to an archive which may have outdated summaries.
	NeedsReview bool

	known    *cases.Book
	states   *cache.States
	waiting  []*arrival
	valid    int
	weight   int64
	searched bool // for damage
}

func (m *Import) start(ctx context.Context) (err error) {
	if m.known, err = cases.NewBook(m.Options.Decisions, m.Options.Known...); err != nil {
		return err
	}
	if err := m.weighDiscards(ctx); err != nil {
		return err
	}
	m.states, err = cache.OpenStates(m.Writer.Backend.Name())
	return err
}

// arrival is a snapshot between its verification and its commit.
type arrival struct {
	err      error
	spool    *spool.Spool
	snapshot *Snapshot
	result   *types.Imported
	// tell is called once the snapshot is stored or refused.
	tell func(*types.Imported, error) error
}

// verify verifies a snapshot, going on from what the cache has of its agreement.
func (m *Import) verify(ctx context.Context, a *arrival, src verify.Source, options verify.Options) (err error) {
	var earlier *verifier.State
	a.spool = spool.New(src, m.Writer.Backend.SpoolFolder())
	resumed := verifier.Resume(a.spool, func(manifest *wire.Manifest) *verifier.State {
		if !m.Options.Repair { // a repair believes nothing unseen
			earlier = m.states.Load(manifest.Binding, manifest.AgreementID)
		}
		return earlier
	})
	a.result = new(types.Imported)
	if a.result.Evidence, err = verify.Bundle(ctx, resumed, m.Roots, options); err != nil {
		return err
	}
	facts := sealed.Open(a.result.Evidence)
	if err := refuseFuture("snapshot", facts.Manifest.SnapshotAt); err != nil {
		return err
	}
	a.snapshot = &Snapshot{
		ID: *facts.Snapshot, Token: facts.ManifestToken, Manifest: facts.Manifest, AtRest: facts.AtRest(),
		Files: spooledFiles{a.spool, earlier.Ends()}, chain: facts.Chain, scope: facts.Agreement.Scope(),
	}
	if a.snapshot.Rows, a.result.Figures, err = derive.From(facts); err != nil {
		return err
	}
	a.result.Undecided = m.known.Undecided(facts, a.result.Figures)
	m.states.Save(facts, earlier)
	return nil
}

// refuseFuture refuses what would stay the newest, hide all that is honest and never look stale.
func refuseFuture(what string, at wire.Time) error {
	if !wire.InFuture(at.Std()) {
		return nil
	}
	const advice = "check this machine's clock and the provider's"
	return fmt.Errorf("the %s is dated %s, which is in the future, so it was not imported; %s", what, at, advice)
}

// spooledFiles is a [blobs.Files].
type spooledFiles struct {
	*spool.Spool
	ends []verifier.End // that the verifier may have gone on from
}

func (s spooledFiles) Skipped(index int) verifier.End {
	skipped := s.Spool.Skipped(index)
	if place := slices.IndexFunc(s.ends, func(end verifier.End) bool { return end.File == skipped }); place >= 0 {
		return s.ends[place]
	}
	return verifier.End{File: skipped}
}

// add takes the next snapshot into the batch, and reports whether that is then to be committed.
func (m *Import) add(next *arrival) (isFull bool) {
	m.waiting = append(m.waiting, next)
	if next.spool != nil {
		m.weight += next.spool.Weight()
	}
	if next.err == nil {
		m.valid++
		// Its facts stay in memory too, also of the lines that were not read, and so do its figures.
		m.weight += 4 * sealed.Open(next.result.Evidence).Weight()
	}
	return m.valid == 0 || len(m.waiting) >= batchSnapshots || m.weight >= batchWeight
}

// commit stores the batch, and tells of each snapshot. failure is why none could be stored.
func (m *Import) commit(ctx context.Context) (failure, err error) {
	defer m.discard()
	if m.valid > 0 {
		failure = m.store(ctx)
	}
	if failure != nil && ctx.Err() != nil {
		return failure, ctx.Err()
	}
	for _, next := range m.waiting {
		if next.err = cmp.Or(next.err, failure); next.err == errDiscarded {
			next.result, next.err = &types.Imported{Discarded: true}, nil
		} else if next.err != nil {
			next.result = nil
		}
		if err := next.tell(next.result, next.err); err != nil {
			return failure, err
		}
	}
	return failure, nil
}

// store writes the batch's valid snapshots in one transaction.
func (m *Import) store(ctx context.Context) error {
	valid := slices.DeleteFunc(slices.Clone(m.waiting), func(next *arrival) bool { return next.err != nil })
	isLarge := slices.ContainsFunc(valid, func(next *arrival) bool { return next.snapshot.IsLarge() })
	var outdated bool
	outcome, err := m.write(ctx, storage.WriteOptions{Large: isLarge}, func(t *Tx) (err error) {
		if outdated, err = derive.NeedsReview(t.rows); err != nil {
			return err
		}
		for _, next := range valid {
			next.result = &types.Imported{
				Evidence: next.result.Evidence, Figures: next.result.Figures, Undecided: next.result.Undecided,
			}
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
	m.NeedsReview = m.NeedsReview || outdated && (added || repaired)
	first := valid[0].result
	first.Created, first.Upgraded = outcome.Created, outcome.Upgraded
	first.Repaired = first.Repaired || outcome.Repaired && !repaired
	return nil
}

// write is [Writer.Write]. With the option, the first that succeeds searches the whole archive for damage.
func (m *Import) write(ctx context.Context, options storage.WriteOptions, change func(*Tx) error) (storage.Outcome, error) {
	searches := m.Options.Repair && !m.searched
	outcome, err := m.Writer.Write(ctx, options, func(t *Tx) error {
		if searches {
			if err := t.repairs.Start(); err != nil {
				return err
			}
		}
		return change(t)
	})
	if err == nil && searches {
		m.searched, m.NeedsReview = true, true
	}
	return outcome, err
}

func (m *Import) discard() {
	for _, next := range m.waiting {
		if next.spool != nil {
			next.spool.Close()
		}
	}
	m.waiting, m.valid, m.weight = nil, 0, 0
}
