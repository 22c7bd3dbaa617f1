package archive

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// CheckOptions adds to what [Archive.Check] checks. The zero value is ready.
type CheckOptions struct {
	// Head is an earlier head, kept elsewhere, that the chain must pass through.
	Head string
	// MaxAge, if not zero, is how old an unfinished agreement's newest snapshot may be.
	MaxAge time.Duration
	// Known lists the full ids of snapshots whose fork, rollback or lost trust has
	// been acknowledged. It never excuses damage.
	Known []string
	// ReferenceCrypto is as in [verify.Options].
	ReferenceCrypto bool

	// Since is like Head, and has only the imports after it verified.
	Since string
	// Part, from 1 to Parts, has only one of so many disjoint sets of agreements
	// verified. With Since too, a snapshot is verified if either names it.
	Part, Parts int
	// Kept is held against every agreement, whatever Since and Part say, as is MaxAge.
	Kept *verify.KeptRecords
	// FailOn names what makes a snapshot [Checked.Alarming].
	FailOn metrics.Selection
	// AllowEmpty accepts an archive with no snapshot. So do Head and Since.
	AllowEmpty bool
	// Each, if set, is given each result in turn, and the report then keeps none.
	Each func(Checked) error
}

// Check reads every byte of the archive, verifies every snapshot against roots,
// and recomputes every derived row. It carries on after damage, and imports may
// run meanwhile. What it finds is in the report; an error means that it could not
// check, or that the archive is too damaged to read at all.
func (a *Archive) Check(ctx context.Context, roots *trust.Roots, options CheckOptions) (*Report, error) {
	k, err := a.newCheck(ctx, roots, options)
	if err != nil {
		return nil, err
	}
	if err := k.run(); err != nil {
		return nil, err
	}
	expectsEmpty := options.AllowEmpty || len(k.heads) > 0
	if k.report.Imports+k.report.Totals.Snapshots+len(k.report.Faults) == 0 && !expectsEmpty {
		return nil, a.errEmpty()
	}
	return &k.report, nil
}

type check struct {
	*verifying
	rows    *tracing
	book    *stampBook
	options CheckOptions
	known   knownSet
	heads   []wire.Digest // that the chain must pass through
	version int64

	// since is the import up to which an earlier check is believed, or nil.
	since *storage.Link
	// recent has, for each subject with an import after that, the earliest such snapshot's time.
	recent      map[int64]wire.Time
	entryFaults map[wire.Digest]wire.Faults
	badStamps   map[int64]bool // by id
	// strays are the snapshots that no family leads to.
	strays []storage.Entry
	kept   *keptCheck
	// only, if set, picks the snapshots to verify.
	only func(*storage.Summary) bool

	report Report
}

func (a *Archive) newCheck(ctx context.Context, roots *trust.Roots, options CheckOptions) (*check, error) {
	if roots == nil {
		return nil, errNoRoots
	}
	if (options.Part != 0 || options.Parts != 0) && (options.Part < 1 || options.Part > options.Parts) {
		return nil, fmt.Errorf("there is no part %d of %d", options.Part, options.Parts)
	}
	known, err := parseKnown(options.Known)
	if err != nil {
		return nil, err
	}
	k := &check{
		verifying: newVerifying(ctx, anchorsOf(roots), options.ReferenceCrypto), options: options, known: known, version: a.derivation,
		recent: map[int64]wire.Time{}, entryFaults: map[wire.Digest]wire.Faults{}, badStamps: map[int64]bool{},
	}
	for _, text := range []string{options.Head, options.Since} {
		if text == "" {
			continue
		}
		head, err := wire.Parse[wire.Digest](text)
		if err != nil {
			return nil, fmt.Errorf("the head %w", err)
		}
		k.heads = append(k.heads, head)
	}
	k.kept, err = newKeptCheck(options.Kept, k.anchors, options.MaxAge)
	if err != nil {
		return nil, err
	}
	rows, err := a.read(ctx, storage.ReadOptions{Checking: true})
	if err != nil {
		return nil, err
	}
	k.rows = newTracing(rows)
	k.book = newStampBook(k.rows, k.anchors)
	return k, nil
}

func (k *check) run() error {
	if err := k.findSince(); err != nil {
		return err
	}
	k.report.Partial = k.since != nil || k.options.Parts > 1 && k.options.Since == ""
	k.report.CoversHead = k.options.Since != "" || k.options.Parts <= 1
	depth := storage.Quick
	if k.hasFirstPart() {
		depth = storage.Thorough
	}
	inspection, err := k.rows.Inspect(depth)
	if err != nil {
		return err
	}
	all, err := families(k.rows)
	if err != nil {
		return err
	}
	chainFaults, err := k.checkChain(all)
	if err != nil {
		return err
	}
	if err := k.prefetch(all); err != nil {
		return err
	}
	if err := k.checkStamps(); err != nil {
		return err
	}
	if err := k.checkFamilies(all); err != nil {
		return err
	}
	leftovers, err := k.checkRest()
	if err != nil {
		return err
	}
	k.report.Faults = capped(slices.Concat(k.report.Faults, chainFaults, inspection.Faults, k.rows.Damage(), leftovers))
	k.report.setLock(inspection.Lock)
	k.report.Kept = k.kept.finish()
	for _, tombstone := range k.rows.Tombstones() {
		if tombstone.Reason == storage.WasDamaged {
			k.report.SetAside++
		}
	}
	return nil
}

// findSince leaves the check a whole one if the head is not in the chain.
func (k *check) findSince() error {
	if k.options.Since == "" {
		return nil
	}
	link, found, err := findHead(k.rows, k.heads[len(k.heads)-1])
	if found && link.Number > 0 && k.options.Parts != 1 {
		k.since = &link
	}
	return err
}

// hasFirstPart says that this check covers what belongs to no agreement.
func (k *check) hasFirstPart() bool { return !k.report.Partial || k.options.Part == 1 }

// hasWholly reports whether all of a family's snapshots are to be verified.
func (k *check) hasWholly(f *family) bool {
	if !k.report.Partial {
		return true
	}
	return k.options.Parts > 0 && partOf(f.subjects[0].AgreementHash, k.options.Parts) == k.options.Part
}

// partOf gives each part a range of hashes, which a bucket keeps side by side.
func partOf(agreementHash int64, parts int) int {
	share, _ := bits.Mul64(uint64(agreementHash)<<1, uint64(parts))
	return int(share) + 1
}

// prefetch has a bucket download at once the history of the agreements to be verified.
func (k *check) prefetch(all []*family) error {
	remote, ok := k.rows.Reader.(storage.Remote)
	if !ok {
		return nil
	}
	wanted := map[int64]bool{}
	for _, f := range all {
		for _, subject := range f.subjects {
			if _, recent := k.recent[subject.ID]; recent || k.hasWholly(f) {
				wanted[subject.AgreementHash] = true
			}
		}
	}
	return remote.Prefetch(func(agreementHash int64) bool { return wanted[agreementHash] || !k.report.Partial })
}

func (k *check) isRecent(number int64) bool { return k.since != nil && number > k.since.Number }

// checkFamilies runs small families side by side, and a large one alone.
func (k *check) checkFamilies(all []*family) error {
	const together = 16 * wire.SegmentLines // records
	return parallel.Ordered(k.ctx, together, func(_ context.Context, queue *parallel.Queue) error {
		for _, f := range all {
			one, err := k.newFamilyCheck(f)
			if err != nil {
				return err
			}
			if one == nil {
				continue
			}
			err = queue.Go(one.cost(), func() func() error {
				failure := one.run()
				return func() error {
					if failure != nil {
						return failure
					}
					return k.take(one)
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// take adds a family's results to the report.
func (k *check) take(f *familyCheck) error {
	verified := map[storage.Agreement]bool{}
	for _, result := range f.results {
		if result.Status == StatusSkipped && !result.Flagged() {
			continue
		}
		if result.Status != StatusSkipped && result.Recorded != nil {
			verified[result.Recorded.key()] = true
		}
		k.report.Totals.add(result)
		if k.options.Each == nil {
			k.report.Snapshots = append(k.report.Snapshots, result)
		} else if err := k.options.Each(result); err != nil {
			return err
		}
	}
	k.report.Totals.Agreements += len(verified)
	k.report.Faults = capped(append(k.report.Faults, f.faults...))
	k.kept.take(f.keptResults)
	return nil
}
