package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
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
}

// Status is the state of one stored snapshot.
type Status string

const (
	// StatusSound is intact, and valid under the given trust.
	StatusSound Status = "sound"
	// StatusUntrusted is intact, but refused under the given trust.
	StatusUntrusted Status = "untrusted"
	// StatusDamaged is not as it was imported.
	StatusDamaged Status = "damaged"
	// StatusUnchecked is intact and valid, but has figures from a later release,
	// which this one cannot confirm.
	StatusUnchecked Status = "unchecked"
)

// Checked is the result for one snapshot.
type Checked struct {
	SnapshotID string    `json:"snapshot_id"`
	Recorded   *Snapshot `json:"recorded"` // nil if its summary is lost
	Status     Status    `json:"status"`
	// Faults is the damage, or else the reasons for the loss of trust.
	Faults verify.Faults `json:"faults"`
	// Known says that the loss of trust has been acknowledged.
	Known bool `json:"known"`
	// Outdated says that an earlier release recorded other figures than this one
	// gives. Importing the snapshot again brings them up to date.
	Outdated bool `json:"outdated"`

	Newest bool `json:"newest"` // of its agreement
	// Stale says that it is the newest, shows the agreement unfinished, and is
	// older than MaxAge. One that is Known is never stale.
	Stale bool `json:"stale"`
	// Unresolved and Findings are counted afresh, under the given trust.
	Unresolved int                         `json:"unresolved"`
	Findings   map[metrics.FindingKind]int `json:"findings"`
	// Divergences has those in which it is the later snapshot.
	Divergences []Divergence `json:"divergences"`
}

// Report is the result of [Archive.Check].
type Report struct {
	Head      string    // "" if the chain is broken
	Snapshots []Checked // by agreement, oldest first
	// Faults is the damage to the file, its schema, its rows and its chain.
	Faults verify.Faults
	// SetAside counts the damaged rows that earlier repairs found.
	SetAside int
}

// Intact reports whether the check found no damage. An intact archive may still
// hold forks, or snapshots that are stale or no longer trusted.
func (r *Report) Intact() bool {
	return len(r.Faults) == 0 && !slices.ContainsFunc(r.Snapshots, func(c Checked) bool { return c.Status == StatusDamaged })
}

// Check reads every byte of the archive, verifies every snapshot against roots,
// and recomputes every derived row. It carries on after damage, and imports may
// run meanwhile. What it finds is in the report; an error means that it could not
// check, or that the file is too damaged to read at all.
func (a *Archive) Check(ctx context.Context, roots *trust.Roots, options CheckOptions) (*Report, error) {
	if roots == nil {
		return nil, errors.New("archive: no trust roots were given")
	}
	k := &check{options: options, version: a.derivation, report: Report{Faults: a.unsound}}
	var err error
	if k.known, err = parseKnown(options.Known); err != nil {
		return nil, err
	}
	if _, err := wire.Parse[wire.Digest](options.Head); options.Head != "" && err != nil {
		return nil, fmt.Errorf("the head %w", err)
	}
	if k.config, err = verifier.NewConfig(sealed.Open(roots), ""); err != nil {
		return nil, err
	}
	k.config.ReferenceCrypto = options.ReferenceCrypto
	if k.catalog, err = a.catalog(ctx); err == nil {
		err = k.run()
	}
	if err != nil {
		return nil, a.explain(ctx, err)
	}
	if len(k.report.Snapshots)+len(k.report.Faults) == 0 {
		return nil, a.errEmpty()
	}
	return &k.report, nil
}

type check struct {
	*catalog
	options CheckOptions
	config  verifier.Config
	known   knownSet
	version int64

	byID   map[wire.Digest]*entry
	report Report
	// unlisted has the stored members that no manifest has listed so far.
	unlisted     map[wire.Digest]bool
	lostManifest bool
}

func (k *check) run() error {
	structure, err := k.checkStructure()
	if err != nil {
		return err
	}
	groups, err := k.gather()
	if err != nil {
		return err
	}
	orphans, err := k.orphanConflicts()
	if err != nil {
		return err
	}
	if err := k.checkFamilies(groups); err != nil {
		return err
	}
	faults := slices.Concat(k.report.Faults, k.checkChain(), structure, k.reader.faults())
	if len(k.unlisted) > 0 && !k.lostManifest {
		faults = append(faults, damage("import the removed snapshots again", "no snapshot lists %d of the stored files, so an import was removed", len(k.unlisted))...)
	}
	if len(orphans) > 0 {
		faults = append(faults, damage(hintEachSnapshot, "no snapshot has %d of the rows of conflicts, the first being row %d", len(orphans), orphans[0].id)...)
	}
	k.report.Faults, k.report.SetAside = capped(faults), len(k.aside)
	return nil
}

func (k *check) checkStructure() (wire.Faults, error) {
	faults, pagesErr := checkPages(k.ctx, k.q)
	departures, schemaErr := schemaDepartures(k.ctx, k.q)
	for _, d := range departures {
		faults = append(faults, d.Faults...)
	}
	marker, markerErr := checkMarker(k.ctx, k.q)
	header, headerErr := checkHeader(k.ctx, k.q)
	return slices.Concat(faults, marker, header), cmp.Or(pagesErr, schemaErr, markerErr, headerErr)
}

func (k *check) checkChain() wire.Faults {
	heads, faults := k.chain()
	if len(faults) == 0 && len(heads) > 0 {
		k.report.Head = heads[len(heads)-1].String()
	}
	if k.options.Head != "" && !slices.ContainsFunc(heads, func(head wire.Digest) bool { return head.String() == k.options.Head }) {
		faults = append(faults, damage("check that this head is of this archive; if so, restore the newer file, or import the missing snapshots in their first order",
			"the chain of imports does not pass through the head %s: snapshots were removed, or the file is an older or another archive", k.options.Head)...)
	}
	return faults
}

// gather holds every blob against its seal, and returns every snapshot of which
// any trace is left, in families. One without a summary stands alone.
func (k *check) gather() (groups [][]*entry, err error) {
	k.byID, k.unlisted = map[wire.Digest]*entry{}, map[wire.Digest]bool{}
	var strays [][]*entry
	for _, e := range k.entries {
		if k.byID[e.snapshot] = e; e.summary == nil {
			strays = append(strays, []*entry{e})
		}
	}
	err = scan(k.reader, upTo(k.lastBlob), func(row *blobRow) error {
		if row.kind != manifestBlob {
			k.unlisted[row.digest] = true
		} else if k.byID[row.digest] == nil {
			k.byID[row.digest] = &entry{link: link{snapshot: row.digest}}
			strays = append(strays, []*entry{k.byID[row.digest]})
		}
		return nil
	})
	for _, family := range families(k.current()) {
		var group []*entry
		for _, summary := range family {
			group = append(group, k.byID[summary.snapshot])
		}
		groups = append(groups, group)
	}
	return append(groups, strays...), err
}

// orphanConflicts returns the sound rows of conflicts that no summary names.
func (c *catalog) orphanConflicts() (orphans []*conflictRow, err error) {
	named := spansOf(c.summaries)
	err = scan(c.reader, upTo(c.lastConflict), func(row *conflictRow) error {
		if !covers(named, row.id) {
			orphans = append(orphans, row)
		}
		return nil
	})
	return orphans, err
}

// checkFamilies runs small families side by side, and a large one alone.
func (k *check) checkFamilies(groups [][]*entry) error {
	const together = 16 * wire.SegmentLines // records
	return parallel.Ordered(k.ctx, together, func(_ context.Context, queue *parallel.Queue) error {
		for _, group := range groups {
			cost := int64(together)
			if newest := group[len(group)-1].summary; newest != nil {
				cost = max(newest.records, 0)
			}
			err := queue.Go(cost, func() func() error {
				f := &familyCheck{check: k, listed: map[wire.Digest]bool{}}
				err := f.run(group)
				return func() error {
					k.report.Snapshots = append(k.report.Snapshots, f.results...)
					k.lostManifest = k.lostManifest || f.unlistable
					for digest := range f.listed {
						delete(k.unlisted, digest)
					}
					return err
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}
