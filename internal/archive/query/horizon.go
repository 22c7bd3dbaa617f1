package query

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// extendHorizon takes in the snapshots by which some agreements count.
func (s *Scan) extendHorizon(agreements []*Agreement) {
	for _, a := range agreements {
		if a.Current.Trust != types.Untrusted {
			s.horizon = max(s.horizon, a.Current.SnapshotAt)
		}
	}
}

// extendHorizonBy takes in agreements that the question is not about. It looks at
// trust only where that could matter.
func (s *Scan) extendHorizonBy(q *Query, related *history.Related) error {
	newest, err := related.SummariesAround(q.Rows, storage.Newest)
	if !slices.ContainsFunc(newest, func(summary *storage.Summary) bool { return summary.SnapshotAt > s.horizon }) {
		return err
	}
	agreements, err := q.agreements(related)
	s.extendHorizon(agreements)
	return err
}

// Passed returns a deadline if the archive goes on past it, and else the zero time.
// It can tell once the scan has run.
func (s *Scan) Passed(d OpenDeadline) time.Time {
	if d.deadline == 0 || s.horizon <= d.staleAfter {
		return time.Time{}
	}
	return d.deadline.Std()
}

// OpenDeadline is the deadline of a copy that its snapshot is too early to judge.
// The zero value is none.
type OpenDeadline struct {
	deadline wire.Time
	// staleAfter is when a later snapshot would tell more: the deadline, or, if the
	// snapshot is past that, the time by which the deletion had to be reported.
	staleAfter wire.Time
}

// OpenDeadline returns that of the agreement's copies which goes stale first.
func (a *Agreement) OpenDeadline() (OpenDeadline, error) {
	copies, err := a.copies(dateRange{})
	return firstOpenDeadline(copies), err
}

func firstOpenDeadline(copies []heldCopy) (first OpenDeadline) {
	for _, c := range copies {
		first.lower(c.open)
	}
	return first
}

// openDeadline returns that of one of the snapshot's copies.
func (v *View) openDeadline(c *storage.Item) OpenDeadline {
	switch {
	case c.Deadline == 0 || c.EndedAt != 0 || rules.Overdue(v.SnapshotAt, c.Deadline, v.ReportDeadline):
		return OpenDeadline{}
	case v.SnapshotAt <= c.Deadline:
		return OpenDeadline{c.Deadline, c.Deadline}
	}
	return OpenDeadline{c.Deadline, c.Deadline.Add(v.ReportDeadline)}
}

// lower keeps whichever goes stale first.
func (d *OpenDeadline) lower(other OpenDeadline) {
	if d.deadline == 0 || other.deadline != 0 && other.staleAfter < d.staleAfter {
		*d = other
	}
}
