// Package inventory is the state that a custody journal's records add up to. It does no I/O, and applying a record
// never walks the records before it.
package inventory

import (
	"cmp"
	"container/list"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Inventory is every copy and report of one folder. Its fields are changed only by its own methods.
type Inventory struct {
	Schedule journal.Schedule

	Copies    []*Copy // oldest first
	ByID      map[wire.ID]*Copy
	Open      []*Copy // neither ended nor settled, by deadline
	uncertain map[*Copy]bool

	outbox  list.List // of Waiting, oldest first
	pending map[wire.ID]*list.Element

	// Reports counts all that were signed, and Late those that were acknowledged after their deadline.
	Reports, Late int
	missed        int64
	// Up to nextDueAt, no report can be overdue and no open copy can have missed a day.
	nextDueAt wire.Time
}

// New returns the inventory of an empty journal.
func New(s journal.Schedule) *Inventory {
	return &Inventory{
		Schedule: s, ByID: map[wire.ID]*Copy{}, uncertain: map[*Copy]bool{}, pending: map[wire.ID]*list.Element{},
	}
}

// Apply takes in the next record, or refuses one that cannot come next.
func (inv *Inventory) Apply(r *journal.Record) error {
	c := inv.ByID[r.Copy]
	if !inv.follows(r, c) {
		return fmt.Errorf("%s cannot come next for copy %q", wire.Quote(r.Op), r.Copy)
	}
	switch r.Op {
	case journal.Writing:
		c = inv.add(r.Copy, *r.Intent)
	case journal.Written:
		c.Written, c.WrittenAt, c.Write, c.EarliestEnd = true, r.At, r.Reports[0], r.Reports[1].OccurredAt
		c.Write.JWS = ""
		inv.nextDueAt = min(inv.nextDueAt, c.nextGap()-1)
		if c.ParentCopy != nil {
			c.ParentCopy.EarliestEnd = max(c.ParentCopy.EarliestEnd, c.Write.OccurredAt)
		}
	case journal.Checkpoint:
		at := r.Reports[0].OccurredAt
		inv.countMissed(c, at)
		c.CheckedDay, c.EarliestEnd = c.day(at), max(c.EarliestEnd, at+1)
	case journal.Deleting:
		c.Deleting = true
	case journal.Doubted:
		c.fileDoubt = r.Doubt
	case journal.Removed:
		c.OwesEnd, c.Unsigned, c.RemovedAt = true, true, r.At
	case journal.Ended:
		c.OwesEnd, c.Unsigned = false, false
		c.Ended, c.RemovedAt, c.EndedAt = true, r.At, r.Reports[0].OccurredAt
		inv.countMissed(c, c.EndedAt)
		inv.retire(c)
	case journal.Cleared:
		c.RemovedAt = cmp.Or(c.RemovedAt, r.At)
	case journal.Settled:
		c.Settled, c.RemovedAt = true, cmp.Or(c.RemovedAt, r.At)
		inv.retire(c)
	case journal.Acknowledged:
		sent := inv.outbox.Remove(inv.pending[r.EventID]).(Waiting)
		delete(inv.pending, r.EventID)
		if wire.TimeOf(r.At) > sent.OccurredAt.Add(inv.Schedule.ReportSeconds) {
			inv.Late++
		}
	}
	for _, made := range r.Reports {
		inv.pending[made.EventID] = inv.outbox.PushBack(Waiting{made, c})
		inv.Reports, inv.nextDueAt = inv.Reports+1, min(inv.nextDueAt, made.OccurredAt.Add(inv.Schedule.ReportSeconds))
	}
	if c.IsOpen() && !c.IsActive() {
		inv.uncertain[c] = true
	} else {
		delete(inv.uncertain, c)
	}
	return nil
}

// OweEnd notes a removal that the journal may not have.
func (inv *Inventory) OweEnd(c *Copy, removed time.Time) {
	c.OwesEnd, c.RemovedAt, inv.uncertain[c] = true, removed, true
}

// follows reports whether an executor could have written r next.
func (inv *Inventory) follows(r *journal.Record, c *Copy) bool {
	open := c.IsOpen()
	switch reports := len(r.Reports); r.Op {
	case journal.Writing:
		return c == nil && reports == 0 && r.Intent.IsValid() &&
			(r.Intent.Parent == "" || inv.ByID[r.Intent.Parent] != nil)
	case journal.Written:
		return open && !c.Written && reports == 2
	case journal.Checkpoint, journal.Ended:
		return open && c.Written && reports == 1
	case journal.Removed:
		return open && c.Written && reports == 0
	case journal.Deleting, journal.Doubted, journal.Cleared, journal.Settled:
		return open && reports == 0
	case journal.Acknowledged:
		return c != nil && reports == 0 && inv.pending[r.EventID] != nil
	}
	return false
}

// firstDueAfter finds the place in open of the first copy with a later deadline.
func (inv *Inventory) firstDueAfter(deadline wire.Time) int {
	place, _ := slices.BinarySearchFunc(inv.Open, deadline+1, func(c *Copy, t wire.Time) int {
		return cmp.Compare(c.Deadline, t)
	})
	return place
}

func (inv *Inventory) add(id wire.ID, planned journal.Intent) *Copy {
	c := &Copy{
		Intent: planned, ID: id, ParentCopy: inv.ByID[planned.Parent], Depth: 1,
		Deadline: inv.Schedule.Deadline(planned),
	}
	if c.ParentCopy != nil {
		c.Depth = c.ParentCopy.Depth + 1
	}
	inv.ByID[id], inv.Copies, inv.Open = c, append(inv.Copies, c), slices.Insert(inv.Open,
		inv.firstDueAfter(c.Deadline), c)
	return c
}

func (inv *Inventory) retire(c *Copy) {
	from := inv.firstDueAfter(c.Deadline - 1)
	place := from + slices.Index(inv.Open[from:], c)
	inv.Open = slices.Delete(inv.Open, place, place+1)
}

func (inv *Inventory) countMissed(c *Copy, at wire.Time) {
	c.MissedDays, inv.missed = c.MissedDays+c.SkippedDays(at), inv.missed+c.SkippedDays(at)
}

// Unremoved returns what deleting needs of each copy that is not yet removed. It shares no state with the inventory.
func (inv *Inventory) Unremoved() (copies []*Copy) {
	for _, c := range inv.Open {
		if c.RemovedAt.IsZero() && !c.OwesEnd {
			intent := journal.Intent{AcquiredAt: c.AcquiredAt, Bytes: c.Bytes, Elsewhere: c.Elsewhere}
			copies = append(copies, &Copy{ID: c.ID, Deadline: c.Deadline, Intent: intent})
		}
	}
	return copies
}

// UncertainCustody is the reason for a block by an uncertain copy.
const UncertainCustody = "uncertain_custody"

// HasRecordedDoubt reports whether a copy is uncertain by a record that says so, and not for the lack of one.
func (inv *Inventory) HasRecordedDoubt() bool {
	for c := range inv.uncertain {
		if c.fileDoubt != "" || c.OwesEnd {
			return true
		}
	}
	return false
}

// BlockReasons lists what blocks new copies. It walks the outbox and the open copies only when the clock has passed a
// time at which one of them could matter.
func (inv *Inventory) BlockReasons(now wire.Time, hasUnknownFiles bool) (reasons []string) {
	var reportsDue, checkpointsDue wire.Time = math.MaxInt64, math.MaxInt64
	if now > inv.nextDueAt {
		for report := range inv.Outbox() {
			reportsDue = min(reportsDue, report.OccurredAt.Add(inv.Schedule.ReportSeconds))
		}
		for _, c := range inv.Open {
			if c.IsActive() {
				checkpointsDue = min(checkpointsDue, c.nextGap()-1)
			}
		}
		inv.nextDueAt = min(reportsDue, checkpointsDue)
	}
	add := func(applies bool, reason string) {
		if applies {
			reasons = append(reasons, reason)
		}
	}
	add(len(inv.uncertain) > 0, UncertainCustody)
	add(now > reportsDue, "reports_overdue")
	add(hasUnknownFiles, "unknown_files")
	add(inv.Late > 0, "reports_late")
	add(inv.missed > 0 || now > checkpointsDue, "checkpoints_missed")
	return reasons
}
