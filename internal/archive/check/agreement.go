package check

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/omissions"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// agreementCheck checks related snapshots oldest first, so that the verifier pays
// once for each line that they share.
type agreementCheck struct {
	k       *Checker
	related *history.Related
	wholly  bool
	// summaries are by age. Unless wholly, they start just before the first to be verified.
	summaries []*storage.Summary
	repeated  map[wire.Digest]bool // the snapshots that have two summaries

	files *blobs.Store
	found outcome
}

// outcome is what the check of some related agreements found.
type outcome struct {
	results []types.Checked
	faults  wire.Faults
	kept    []omissions.Result
}

// newAgreementCheck returns nil if there is nothing to ask of the set.
func (k *Checker) newAgreementCheck(related *history.Related) (*agreementCheck, error) {
	around := storage.Newest
	for _, row := range related.Rows {
		if at, recent := k.recent[row.ID]; recent {
			around = min(around, at)
		}
	}
	wholly := k.hasWholly(related)
	if wholly {
		around = 0
	} else if around == storage.Newest && k.options.MaxAge == 0 && !slices.ContainsFunc(related.Rows, k.kept.Concerns) {
		return nil, nil
	}
	stored, err := related.StoredSummaries(k.Rows, around)
	if err != nil {
		return nil, err
	}
	c := &agreementCheck{k: k, related: related, wholly: wholly, summaries: history.ByAge(stored), files: blobs.New(k.Rows)}
	if len(stored) > len(c.summaries) {
		c.repeated = map[wire.Digest]bool{}
		for _, summary := range stored {
			c.repeated[summary.Snapshot] = c.repeated[summary.Snapshot] || !slices.Contains(c.summaries, summary)
		}
	}
	return c, nil
}

// picks reports whether a snapshot is to be verified.
func (c *agreementCheck) picks(summary *storage.Summary) bool {
	if c.k.only != nil {
		return c.k.only(summary)
	}
	return c.wholly || c.k.isRecent(summary.Link)
}

func (c *agreementCheck) cost() int64 {
	if len(c.summaries) == 0 {
		return 0
	}
	return max(c.summaries[len(c.summaries)-1].Records, 0)
}

func (c *agreementCheck) run() (outcome, error) {
	if err := c.verifyAndCompare(); err != nil {
		return outcome{}, err
	}
	for _, newest := range c.related.NewestOfEach(c.summaries) {
		if err := c.judgeNewest(newest); err != nil {
			return outcome{}, err
		}
	}
	return c.found, nil
}

func (c *agreementCheck) note(faults wire.Faults) { c.found.faults = append(c.found.faults, faults...) }

func (c *agreementCheck) skipped(summary *storage.Summary) types.Checked {
	recorded := derive.Describe(c.related.RowOf(summary), summary)
	return types.Checked{SnapshotID: recorded.SnapshotID, Recorded: &recorded, Status: types.StatusSkipped}
}

func (c *agreementCheck) resultOf(id string) *types.Checked {
	results := c.found.results
	return &results[slices.IndexFunc(results, func(r types.Checked) bool { return r.SnapshotID == id })]
}

func (c *agreementCheck) verifyAndCompare() error {
	anyVerified := slices.ContainsFunc(c.summaries, c.picks)
	walk, snapshots := history.NewWalk(c.files), c.k.newSnapshotCheck(c.files)
	var cached *verifier.State
	if anyVerified {
		cached = c.resume(snapshots.incremental)
	}
	for _, summary := range c.summaries {
		result := c.skipped(summary)
		var s *blobs.Snapshot
		var err error
		switch {
		case c.picks(summary):
			recorded := &recordedRows{c.related.RowOf(summary), summary, c.repeated[summary.Snapshot]}
			s, err = snapshots.check(summary.Link, recorded, &result)
		case anyVerified:
			s, err = c.files.Snapshot(summary.Snapshot)
			if s != nil && cached != nil {
				s.Believe(cached.Ends())
			}
		}
		if s != nil && err == nil {
			err = walk.Add(s, summary)
		}
		// A verified snapshot's damage has been named.
		if wire.IsVerdict(err) && !c.wholly {
			c.note(history.Uncomparable(summary))
		}
		if err := storage.UnlessFault(err); err != nil {
			return err
		}
		c.found.results = append(c.found.results, result)
	}
	if !anyVerified {
		return nil
	}
	if last := snapshots.incremental.Last(); last != nil {
		c.k.states.Save(last, cached)
	}
	divergences, err := walk.Divergences(c.k.Known)
	if err != nil {
		return err
	}
	return c.noteDivergences(divergences)
}

// resume has a check of recent imports go on from the cache, and returns what that has of the
// agreement. A check of all an agreement's snapshots never reads it.
func (c *agreementCheck) resume(incremental *derive.Incremental) *verifier.State {
	if c.wholly || c.k.since == nil {
		return nil
	}
	row := c.related.Rows[0]
	cached := c.k.states.Load(wire.Binding{Origin: wire.Origin(row.Origin), ServiceID: wire.ID(row.ServiceID)},
		wire.ID(row.AgreementID))
	incremental.Resume(cached)
	return cached
}

// noteDivergences takes those among c.summaries. If only recent imports are
// checked, it lists those in which one has a part.
func (c *agreementCheck) noteDivergences(divergences []types.Divergence) error {
	mayDiverge, err := c.related.MayDiverge(c.k.Rows)
	if err != nil {
		return err
	}
	if len(divergences) > 0 && !mayDiverge {
		const message = "no summary of agreement %s records that its snapshots part, so listings would hide that"
		c.note(storage.Damage(storage.HintRebuild, message, wire.Quote(c.related.Rows[0].AgreementID)))
	}
	if !c.wholly && (mayDiverge || len(divergences) > 0) {
		if divergences, err = c.recentDivergences(); err != nil {
			return err
		}
	}
	for _, d := range divergences {
		later := c.resultOf(d.Later)
		later.Divergences = append(later.Divergences, d)
	}
	return nil
}

func (c *agreementCheck) recentDivergences() ([]types.Divergence, error) {
	walk, err := c.related.Walk(c.k.Rows, c.files)
	if err != nil {
		return nil, err
	}
	c.note(walk.Faults)
	divergences, err := walk.Divergences(c.k.Known)
	recent := history.Without(walk.Summaries, func(s *storage.Summary) bool { return !c.picks(s) })
	divergences = history.Involving(recent, divergences)
	for _, summary := range walk.Summaries {
		isListed := slices.ContainsFunc(c.summaries,
			func(s *storage.Summary) bool { return s.Snapshot == summary.Snapshot })
		if !isListed && len(history.Involving([]*storage.Summary{summary}, divergences)) > 0 {
			c.found.results = append(c.found.results, c.skipped(summary))
		}
	}
	return divergences, err
}

// judgeNewest applies what the options ask of an agreement's newest snapshot.
func (c *agreementCheck) judgeNewest(newest *storage.Summary) error {
	row := c.related.RowOf(newest)
	result := c.resultOf(newest.Snapshot.String())
	result.Newest = true
	// A reported theft must not silence a breach that an older snapshot shows.
	for _, summary := range slices.Backward(c.related.OfAgreement(row.Agreement, c.summaries)) {
		counted := c.resultOf(summary.Snapshot.String())
		if summary == newest || counted.Status != types.StatusUntrusted {
			counted.Alarming = len(c.k.options.FailOn.Among(counted.Undecided)) > 0
		}
		if counted.Status != types.StatusUntrusted {
			break
		}
	}
	isDecided, err := c.excuseLostTrust(row)
	if err == nil && !isDecided {
		result.Stale, err = c.isStale(row, newest, result)
	}
	if err != nil {
		return err
	}
	if !c.k.kept.Concerns(row) {
		return nil
	}
	compared, err := c.k.kept.Compare(c.files, c.k.Shipments, row.Agreement, newest)
	c.found.kept = append(c.found.kept, compared)
	if wire.IsVerdict(err) {
		const message = "damage keeps snapshot %s from being compared with the kept records"
		c.note(storage.Damage(storage.HintThisSnapshot, message, newest.Snapshot))
	}
	return storage.UnlessFault(err)
}

func (k *Checker) query() *query.Query {
	q := query.New(k.Rows, k.Verifier, k.Stamps)
	q.Shipments, q.Known = k.Shipments, k.Known
	return q
}

// excuseLostTrust marks an agreement's refused snapshots as known, if a decision closes its case of lost trust.
func (c *agreementCheck) excuseLostTrust(row *storage.AgreementRow) (isDecided bool, err error) {
	if !c.k.Known.Has(cases.ID(row.Agreement, cases.Name{Kind: types.UntrustedKind})) {
		return false, nil
	}
	if isDecided, err = c.k.query().IsExcused(c.related, row.Agreement, c.k.Known); !isDecided {
		return false, err
	}
	for i, result := range c.found.results {
		if result.Status == types.StatusUntrusted && result.Recorded.AgreementID == row.AgreementID {
			c.found.results[i].Known = true
		}
	}
	return true, err
}

// isStale reports whether an agreement needs a newer snapshot. It goes by the snapshot's time, or
// that of a shipment which vouches for it: by the clock alone, a silent provider would turn green at the end.
func (c *agreementCheck) isStale(row *storage.AgreementRow, newest *storage.Summary, result *types.Checked) (bool, error) {
	k := c.k
	if k.options.MaxAge == 0 || time.Since(newest.SnapshotAt.Std()) <= k.options.MaxAge ||
		k.Known.IsDiscarded(row.Agreement) {
		return false, nil
	}
	deadline, acknowledged, freshAt := newest.ReportDeadline, result.Known, newest.SnapshotAt
	if derive.IsComplete(newest) && rules.Finished(freshAt, row.UseExpiresAt, deadline, newest.NotEnded > 0) {
		return false, nil
	}
	mayBeAcknowledged := result.Status == types.StatusSkipped && k.Known.OfSnapshot(result.SnapshotID) != nil
	if mayBeAcknowledged || !derive.IsComplete(newest) || k.Shipments.IsAtRest(newest.Snapshot) {
		q := k.query()
		v, err := q.View(row, newest)
		if err != nil {
			return false, err
		}
		if freshAt, err = q.FreshAt(v); err != nil || time.Since(freshAt.Std()) <= k.options.MaxAge {
			return false, err
		}
		deadline = v.ReportDeadline
		acknowledged = acknowledged || mayBeAcknowledged && v.Trust == types.Untrusted
	}
	acknowledged = acknowledged || k.Known.Closes(row.Agreement, types.StaleKind, types.Extent{Since: freshAt.Std()})
	// Once its loss of trust is acknowledged, no newer snapshot may ever be accepted.
	return !acknowledged && !rules.Finished(freshAt, row.UseExpiresAt, deadline, newest.NotEnded > 0), nil
}
