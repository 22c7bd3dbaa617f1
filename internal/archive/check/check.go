// Package check reads an archive back. It verifies its snapshots, derives their rows
// anew, and follows the chain of imports.
package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ledger"
	"github.com/odexaevidence/odexa-evidence/internal/archive/omissions"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Checker is one check of an archive.
type Checker struct {
	// These are what it reads with. Known is that of its options.
	Rows      storage.Reader
	Stamps    *stamps.Index
	Verifier  *derive.Verifier
	Ledger    *ledger.Ledger
	Shipments *shipments.Index
	Known     *cases.Book
	// Name is the archive's.
	Name string

	ctx     context.Context
	options types.CheckOptions
	heads   []wire.Digest         // that the chain must pass through
	passed  map[wire.Digest]int64 // those that it does, with their postings
	version int64
	states  *cache.States // nil unless the check is to go on from a head
	traced  *tracingReader
	kept    *omissions.Check

	// since is the import up to which an earlier check is believed, or nil.
	since *history.Position
	// recent has, for each agreement row with an import after that, the earliest such snapshot's time.
	recent      map[int64]wire.Time
	entryFaults map[wire.Digest]wire.Faults
	badStamps   map[int64]bool // by id
	// strays are the snapshots that no agreement row leads to.
	strays []storage.Entry
	// holes has the links of the discarded snapshots whose stamps are to be checked.
	holes []storage.Link
	// only, if set, picks the snapshots to verify.
	only func(*storage.Summary) bool

	report types.Report
}

// New starts to read an archive. version is [derive.Version], except in tests of another release.
func New(
	ctx context.Context, archive storage.Backend, roots *trust.Roots, options types.CheckOptions, version int64,
) (k *Checker, err error) {
	if (options.Part != 0 || options.Parts != 0) && (options.Part < 1 || options.Part > options.Parts) {
		return nil, fmt.Errorf("there is no part %d of %d", options.Part, options.Parts)
	}
	anchors := derive.Anchors(roots)
	k = &Checker{
		Verifier: derive.NewVerifier(ctx, anchors, options.ReferenceCrypto), ctx: ctx, options: options, version: version,
		recent: map[int64]wire.Time{}, entryFaults: map[wire.Digest]wire.Faults{}, badStamps: map[int64]bool{},
		passed: map[wire.Digest]int64{}, Name: archive.Name(),
	}
	if k.Known, err = cases.NewBook(options.Decisions, options.Known...); err != nil {
		return nil, err
	}
	for _, text := range []string{options.Head, options.Since} {
		if text == "" {
			continue
		}
		head, err := history.ParseHead(text)
		if err != nil {
			return nil, err
		}
		k.heads = append(k.heads, head)
	}
	if options.Since != "" {
		if k.states, err = cache.OpenStates(archive.Name()); err != nil {
			return nil, err
		}
	}
	rows, err := storage.Read(ctx, archive, storage.ReadOptions{Checking: true})
	if err != nil {
		return nil, err
	}
	if k.Known, err = history.InForce(k.Known, rows); err != nil {
		return nil, err
	}
	if k.kept, err = omissions.New(options.Kept, anchors, options.MaxAge, k.Known); err != nil {
		return nil, err
	}
	k.traced = &tracingReader{Reader: rows}
	k.Rows, k.Stamps = k.traced, stamps.NewIndex(k.traced, anchors)
	if k.Ledger, err = ledger.Read(k.Rows); err != nil {
		return nil, err
	}
	if k.Shipments, err = shipments.Read(k.Rows, k.Known); err != nil {
		return nil, err
	}
	return k, k.Shipments.Judge(blobs.New(k.Rows), anchors)
}

// Run checks what the options ask for. It carries on after damage.
func (k *Checker) Run() (*types.Report, error) {
	if err := k.findSince(); err != nil {
		return nil, err
	}
	k.report.Partial = k.since != nil || k.options.Parts > 1 && k.options.Since == ""
	k.report.CoversHead = k.options.Since != "" || k.options.Parts <= 1
	depth := storage.Quick
	if k.hasFirstPart() {
		depth = storage.Thorough
	}
	inspection, err := k.Rows.Inspect(depth)
	if err != nil {
		return nil, err
	}
	all, err := history.AllRelated(k.Rows)
	if err != nil {
		return nil, err
	}
	chainFaults, err := k.checkChain(all)
	if err != nil {
		return nil, err
	}
	if err := k.prefetch(all); err != nil {
		return nil, err
	}
	if err := k.checkStamps(); err != nil {
		return nil, err
	}
	if err := k.checkHoles(); err != nil {
		return nil, err
	}
	if err := k.checkAgreements(all); err != nil {
		return nil, err
	}
	if err := k.checkLedger(); err != nil {
		return nil, err
	}
	if err := k.checkShipments(); err != nil {
		return nil, err
	}
	leftovers, err := k.checkRest()
	if err != nil {
		return nil, err
	}
	k.note(chainFaults, inspection.Faults, k.Rows.Damage(), leftovers)
	if k.report.Kept, err = k.kept.Finish(k.Rows, k.Shipments); err != nil {
		return nil, err
	}
	if lock := inspection.Lock; lock != nil {
		k.report.Locked = new(lock.Mode == "compliance")
		if lock.Mode != "" {
			k.report.Lock = lock
		}
	}
	for _, row := range k.Rows.Tombstones() {
		if row.Reason == storage.WasDamaged {
			k.report.SetAside++
		}
	}
	return &k.report, nil
}

// Verify checks the snapshots that pick names, and nothing else. It gives each result to each,
// and returns the damage that is of no one snapshot.
func (k *Checker) Verify(pick func(*storage.Summary) bool, each func(types.Checked) error) (wire.Faults, error) {
	if err := storage.Each(k.Rows, k.checkBatchStamp); err != nil {
		return nil, err
	}
	all, err := history.AllRelated(k.Rows)
	if err != nil {
		return nil, err
	}
	k.only, k.options.Each = pick, each
	err = k.checkAgreements(all)
	return k.report.Faults, err
}

// note adds faults to the report.
func (k *Checker) note(faults ...wire.Faults) {
	k.report.Faults = storage.Capped(k.report.Faults, slices.Concat(faults...))
}

// checkAgreements runs small sets of related agreements side by side, and a large one alone.
func (k *Checker) checkAgreements(all []*history.Related) error {
	const together = 16 * wire.SegmentLines // records
	return parallel.Ordered(k.ctx, together, func(_ context.Context, queue *parallel.Queue) error {
		for _, related := range all {
			one, err := k.newAgreementCheck(related)
			if err != nil {
				return err
			}
			if one == nil {
				continue
			}
			err = queue.Go(one.cost(), func() func() error {
				found, failure := one.run()
				return func() error {
					if failure != nil {
						return failure
					}
					return k.take(found)
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// take adds an outcome to the report.
func (k *Checker) take(found outcome) error {
	verified := map[storage.Agreement]bool{}
	for _, result := range found.results {
		if result.Status == types.StatusSkipped && !result.Flagged() {
			continue
		}
		if s := result.Recorded; result.Status != types.StatusSkipped && s != nil {
			of := storage.Agreement{Origin: s.Origin, ServiceID: s.ServiceID, AgreementID: s.AgreementID}
			verified[of] = true
			if k.Known.IsDiscarded(of) {
				k.report.Totals.Lingering++
			}
		}
		addTo(&k.report.Totals, result)
		if k.options.Each == nil {
			k.report.Snapshots = append(k.report.Snapshots, result)
		} else if err := k.options.Each(result); err != nil {
			return err
		}
	}
	k.report.Totals.Agreements += len(verified)
	k.note(found.faults)
	k.kept.Take(found.kept...)
	return nil
}

func addTo(t *types.Totals, c types.Checked) {
	count := func(total *int, applies bool) {
		if applies {
			*total++
		}
	}
	count(&t.Snapshots, c.Status != types.StatusSkipped)
	count(&t.Damaged, c.Status == types.StatusDamaged)
	count(&t.Untrusted, c.Status == types.StatusUntrusted && !c.Known)
	count(&t.Unchecked, c.Status == types.StatusUnchecked)
	count(&t.Flagged, c.Flagged())
	count(&t.Known, c.Known || slices.ContainsFunc(c.Divergences, func(d types.Divergence) bool { return d.Known }))
	count(&t.Stamped, c.StampedAt != nil)
	count(&t.Renewed, len(c.Renewals) > 0)
	count(&t.StampedUntrusted, c.StampedAt == nil && c.UntrustedStamps > 0)
}
