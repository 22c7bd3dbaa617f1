package archive

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// horizon is how far an archive's evidence goes: the time of the latest snapshot
// that counts, whatever a filter asks. No clock is read, so that the same archive
// always gives the same answer.
type horizon struct{ at wire.Time }

// extend takes in the snapshots by which a family's agreements count.
func (h *horizon) extend(standings []standing) {
	for _, s := range standings {
		if s.trust != Untrusted {
			h.at = max(h.at, s.SnapshotAt)
		}
	}
}

// extendBy takes in a family that the question is not about. It looks at trust
// only where that could matter.
func (h *horizon) extendBy(q *inquiry, f *family) error {
	newest, err := f.summariesAround(q.rows, storage.Newest)
	if !slices.ContainsFunc(newest, func(s *storage.Summary) bool { return s.SnapshotAt > h.at }) {
		return err
	}
	standings, err := q.standings(f)
	h.extend(standings)
	return err
}

// openDeadline is the deadline of a copy that its snapshot is too early to judge.
// The zero value is none.
type openDeadline struct {
	deadline wire.Time
	// staleAfter is when a later snapshot would tell more: the deadline, or, if the
	// snapshot is past that, the time by which the deletion had to be reported.
	staleAfter wire.Time
}

// openDeadline returns that of one of the snapshot's copies.
func (v *view) openDeadline(c *storage.Item) openDeadline {
	if c.Deadline == 0 || c.EndedAt != 0 {
		return openDeadline{}
	}
	for _, limit := range []wire.Time{c.Deadline, c.Deadline.Add(v.ReportDeadline)} {
		if v.SnapshotAt <= limit {
			return openDeadline{c.Deadline, limit}
		}
	}
	return openDeadline{}
}

// lower keeps whichever goes stale first.
func (d *openDeadline) lower(other openDeadline) {
	if d.deadline == 0 || other.deadline != 0 && other.staleAfter < d.staleAfter {
		*d = other
	}
}

// passed returns the deadline if the archive goes on past it, and else the zero time.
func (h horizon) passed(d openDeadline) time.Time {
	if d.deadline == 0 || h.at <= d.staleAfter {
		return time.Time{}
	}
	return d.deadline.Std()
}
