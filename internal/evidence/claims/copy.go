package claims

import (
	"cmp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Copy is a write with the lifecycle reports that name it.
type Copy struct {
	// Start and End are the earliest such reports. Last is the latest report of
	// any kind, the write included. Without a write, Last and Deadline are 0.
	Start, End, Last, Deadline wire.Time

	Write  int32 // its position; None for reports that name a write not in view
	Parent int32 // its place in View.Copies, or None
	Depth  int32 // the writes in view from its root to itself

	first, count int32 // its part of View.lifecycle

	Reasons          Reasons // none when it is resolved
	HasStart, HasEnd bool
}

// CopyState is how far a copy has come.
type CopyState string

// The states of a copy. All but the first are resolved.
const (
	CopyUnresolved CopyState = "unresolved"
	CopyEnded      CopyState = "ended"
	CopyOpen       CopyState = "open"
	CopyUnstarted  CopyState = "unstarted"
)

// State classifies the copy.
func (c *Copy) State() CopyState {
	switch {
	case c.Reasons != 0:
		return CopyUnresolved
	case c.HasEnd:
		return CopyEnded
	case c.HasStart:
		return CopyOpen
	}
	return CopyUnstarted
}

// HasCustody reports whether [Start, Last) counts as storage: the copy is
// resolved and started.
func (c *Copy) HasCustody() bool { return c.Reasons == 0 && c.HasStart }

// SecondsOver is how long after its deadline the copy was last reported, or 0.
// An unresolved copy counts too, so that a contradiction cannot bury a breach.
func (c *Copy) SecondsOver() int64 { return int64(max(c.Last-c.Deadline, 0)) }

// Overdue reports whether a report of what happened at that time should have arrived.
func (v *View) Overdue(at wire.Time) bool { return v.hasDue && rules.Overdue(v.AsOf, at, v.due) }

// SecondsOverdue is how long ago the deadline passed, for a copy whose end
// should have been reported and is not. For any other copy it is 0.
func (v *View) SecondsOverdue(c *Copy) int64 {
	if c.Write == None || c.HasEnd || !v.Overdue(c.Deadline) {
		return 0
	}
	return int64(v.AsOf - c.Deadline)
}

// AllInOrder sorts only once. The caller must not change the result.
func (v *View) AllInOrder() []*Copy { return v.inOrder() }

// InOrder returns the chosen copies by their write's event id, then its digest.
func (v *View) InOrder(chosen func(*Copy) bool) []*Copy {
	// The id is looked up once for each copy, not at every comparison.
	type keyed struct {
		id   string
		copy *Copy
	}
	var copies []*Copy
	for i := range v.Copies {
		if c := &v.Copies[i]; chosen(c) {
			copies = append(copies, c)
		}
	}
	keys := make([]keyed, len(copies))
	for i, c := range copies {
		keys[i] = keyed{string(v.WriteRef(c).EventID), c}
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		if order := strings.Compare(a.id, b.id); order != 0 {
			return order
		}
		first := v.WriteRef(a.copy)
		second := v.WriteRef(b.copy)
		return cmp.Or(slices.Compare(first.PayloadDigest[:], second.PayloadDigest[:]),
			cmp.Compare(first.ReporterID, second.ReporterID))
	})
	for i, key := range keys {
		copies[i] = key.copy
	}
	return copies
}

// MissedDays is a run of owed days, none of which has a checkpoint.
type MissedDays struct {
	From wire.Time
	Days int64
}

// MissedDays returns a resolved, started copy's missing checkpoints. Its cost
// does not depend on the number of days.
func (v *View) MissedDays(c *Copy) []MissedDays {
	if !c.HasCustody() || !v.hasDue {
		return nil
	}
	until := v.AsOf.Add(-v.due)
	if c.HasEnd {
		until = c.End
	}
	if rules.CheckpointDay(c.Start, until) <= 1 {
		return nil
	}
	checkpoints := make([]wire.Time, 0, 16) // on the stack, for most copies
	for _, position := range v.Lifecycle(c) {
		if report := v.Reports.At(int(position)); report.Kind == Checkpoint {
			checkpoints = append(checkpoints, report.OccurredAt)
		}
	}
	return DaysWithout(checkpoints, c.Start, until)
}

// DaysWithout returns the whole days of a custody that have none of its checkpoints.
func DaysWithout(checkpoints []wire.Time, start, until wire.Time) []MissedDays {
	firstNotOwed := rules.CheckpointDay(start, until)
	days := make([]int64, 0, 16)
	for _, at := range checkpoints {
		days = append(days, min(rules.CheckpointDay(start, at), firstNotOwed))
	}
	slices.Sort(days)
	var runs []MissedDays
	next := int64(1)
	for _, day := range append(days, firstNotOwed) {
		if day > next {
			runs = append(runs, MissedDays{rules.CheckpointDayBegins(start, next), day - next})
		}
		next = day + 1
	}
	return runs
}
