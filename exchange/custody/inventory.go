package custody

import (
	"cmp"
	"container/list"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// op is what a record says of its copy.
type op string

const (
	opWriting      op = "writing"      // the intent to write
	opWritten      op = "written"      // with the write and start reports
	opCheckpoint   op = "checkpoint"   // with its report
	opDeleting     op = "deleting"     // the intent to delete
	opRemoved      op = "removed"      // it was seen whole and is gone, but its end could not be signed or dated
	opEnded        op = "ended"        // with its report
	opDoubted      op = "doubted"      // its file was found wanting
	opCleared      op = "cleared"      // what was left of it is gone, and no end can be reported
	opSettled      op = "settled"      // as cleared, and it blocks nothing any more
	opAcknowledged op = "acknowledged" // at is the intake's received_at
)

// record is one line of the journal. At is the clock's own reading, which the
// whole seconds of its reports round.
type record struct {
	Op      op        `json:"op"`
	Copy    wire.ID   `json:"copy"`
	At      time.Time `json:"at"`
	Intent  *intent   `json:"intent,omitzero"`
	Reports []report  `json:"reports,omitzero"`
	Doubt   Doubt     `json:"doubt,omitzero"`
	EventID wire.ID   `json:"event_id,omitzero"`
}

// intent is all that is known of a copy before its bytes are written.
type intent struct {
	SessionID     wire.ID     `json:"session_id"`
	Parent        wire.ID     `json:"parent,omitzero"`
	Medium        wire.Medium `json:"medium"`
	AcquiredAt    time.Time   `json:"acquired_at"`
	ContentDigest wire.Digest `json:"content_digest"`
	Bytes         wire.Int    `json:"bytes"`
	Elsewhere     *deletion   `json:"elsewhere,omitzero"` // nil for a copy that the executor holds
}

func (i *intent) isPossible() bool {
	if i.Elsewhere != nil {
		return len(i.Elsewhere.Command) > 0
	}
	return int64(i.Bytes) <= MaxCopyBytes
}

// report is a signed report, exactly as every retry sends it.
type report struct {
	EventID       wire.ID     `json:"event_id"`
	PayloadDigest wire.Digest `json:"payload_digest"`
	OccurredAt    wire.Time   `json:"occurred_at"`
	JWS           string      `json:"jws"`
}

// copyState is one copy, as the records so far leave it.
type copyState struct {
	intent
	id       wire.ID
	parent   *copyState
	depth    int
	deadline wire.Time
	memory   []byte // not nil while this process holds a memory copy
	// owesEnd says that the bytes were seen and removed, and no end is recorded.
	// unsigned says that the journal has that removal.
	owesEnd, unsigned bool
	mark              string // the file that has the removal instead, if any

	write                report // without its JWS; the session starts in the same second
	writtenAt, removedAt time.Time
	// earliestEnd is after every checkpoint, and not before the start or a child's write.
	earliestEnd wire.Time
	endedAt     wire.Time
	// checkedDay is the latest day with a checkpoint, and missedDays are earlier ones without.
	checkedDay, missedDays int64

	found                             Doubt
	written, deleting, ended, settled bool
}

// doubt needs no recovery step: a record that is followed by no other shows a
// crash, because the lock is held from an intent to its outcome.
func (h *copyState) doubt() Doubt {
	switch {
	case h.ended:
		return ""
	case !h.written:
		return WriteUnfinished
	case h.owesEnd:
		return EndUnsigned
	case h.found != "":
		return h.found
	case h.Medium == wire.Memory && h.memory == nil:
		return MemoryLost
	case h.deleting:
		return DeleteUnfinished
	}
	return ""
}

func (h *copyState) state() State {
	switch {
	case h.ended:
		return Ended
	case h.settled:
		return Settled
	case h.doubt() != "":
		return Uncertain
	}
	return Active
}

// isOpen reports whether h, which may be nil, is neither ended nor settled.
func (h *copyState) isOpen() bool { return h != nil && !h.ended && !h.settled }

func (h *copyState) zero() {
	clear(h.memory)
	h.memory = nil
}

// day counts from the start report, as an auditor does.
func (h *copyState) day(at wire.Time) int64 {
	return rules.CheckpointDay(h.write.OccurredAt, at)
}

// nextGap is when a whole day will have passed without a checkpoint.
func (h *copyState) nextGap() wire.Time {
	return rules.CheckpointDayBegins(h.write.OccurredAt, h.checkedDay+2)
}

// skipped counts the whole days between the latest checkpoint and at.
func (h *copyState) skipped(at wire.Time) int64 { return max(0, h.day(at)-h.checkedDay-1) }

// waiting is a report in the outbox.
type waiting struct {
	report
	owner *copyState
}

// inventory is the state that the journal's records add up to. It does no I/O, and
// applying a record never walks the records before it.
type inventory struct {
	schedule schedule

	copies    []*copyState // oldest first
	byID      map[wire.ID]*copyState
	open      []*copyState // neither ended nor settled, by deadline
	uncertain map[*copyState]bool

	outbox  list.List // of waiting, oldest first
	pending map[wire.ID]*list.Element

	reports, late int
	missed        int64
	// Up to nextDueAt, no report can be overdue and no open copy can have missed a day.
	nextDueAt wire.Time
}

func newInventory(s schedule) *inventory {
	return &inventory{schedule: s, byID: map[wire.ID]*copyState{}, uncertain: map[*copyState]bool{}, pending: map[wire.ID]*list.Element{}}
}

// openCopies may be walked while copies end.
func (l *inventory) openCopies() []*copyState { return slices.Clone(l.open) }

func (l *inventory) apply(r *record) error {
	h := l.byID[r.Copy]
	if !l.follows(r, h) {
		return fmt.Errorf("%s cannot come next for copy %q", wire.Quote(r.Op), r.Copy)
	}
	switch r.Op {
	case opWriting:
		h = l.add(r.Copy, *r.Intent)
	case opWritten:
		h.written, h.writtenAt, h.write, h.earliestEnd = true, r.At, r.Reports[0], r.Reports[1].OccurredAt
		h.write.JWS = ""
		l.nextDueAt = min(l.nextDueAt, h.nextGap()-1)
		if h.parent != nil {
			h.parent.earliestEnd = max(h.parent.earliestEnd, h.write.OccurredAt)
		}
	case opCheckpoint:
		at := r.Reports[0].OccurredAt
		l.countMissed(h, at)
		h.checkedDay, h.earliestEnd = h.day(at), max(h.earliestEnd, at+1)
	case opDeleting:
		h.deleting = true
	case opDoubted:
		h.found = r.Doubt
	case opRemoved:
		h.owesEnd, h.unsigned, h.removedAt = true, true, r.At
	case opEnded:
		h.owesEnd, h.unsigned = false, false
		h.ended, h.removedAt, h.endedAt = true, r.At, r.Reports[0].OccurredAt
		l.countMissed(h, h.endedAt)
		l.retire(h)
	case opCleared:
		h.removedAt = cmp.Or(h.removedAt, r.At)
	case opSettled:
		h.settled, h.removedAt = true, cmp.Or(h.removedAt, r.At)
		l.retire(h)
	case opAcknowledged:
		sent := l.outbox.Remove(l.pending[r.EventID]).(waiting)
		delete(l.pending, r.EventID)
		if wire.TimeOf(r.At) > sent.OccurredAt.Add(l.schedule.ReportSeconds) {
			l.late++
		}
	}
	for _, made := range r.Reports {
		l.pending[made.EventID] = l.outbox.PushBack(waiting{made, h})
		l.reports, l.nextDueAt = l.reports+1, min(l.nextDueAt, made.OccurredAt.Add(l.schedule.ReportSeconds))
	}
	if h.state() == Uncertain {
		l.uncertain[h] = true
	} else {
		delete(l.uncertain, h)
	}
	return nil
}

// oweEnd notes a removal that the journal may not have.
func (l *inventory) oweEnd(h *copyState, removed time.Time) {
	h.owesEnd, h.removedAt, l.uncertain[h] = true, removed, true
}

// follows reports whether an executor could have written r next.
func (l *inventory) follows(r *record, h *copyState) bool {
	open := h.isOpen()
	switch reports := len(r.Reports); r.Op {
	case opWriting:
		return h == nil && reports == 0 && r.Intent != nil && r.Intent.isPossible() && (r.Intent.Parent == "" || l.byID[r.Intent.Parent] != nil)
	case opWritten:
		return open && !h.written && reports == 2
	case opCheckpoint, opEnded:
		return open && h.written && reports == 1
	case opRemoved:
		return open && h.written && reports == 0
	case opDeleting, opDoubted, opCleared, opSettled:
		return open && reports == 0
	case opAcknowledged:
		return h != nil && reports == 0 && l.pending[r.EventID] != nil
	}
	return false
}

// firstDueAfter finds the place in open of the first copy with a later deadline.
func (l *inventory) firstDueAfter(deadline wire.Time) int {
	place, _ := slices.BinarySearchFunc(l.open, deadline+1, func(h *copyState, t wire.Time) int { return cmp.Compare(h.deadline, t) })
	return place
}

func (l *inventory) add(id wire.ID, planned intent) *copyState {
	h := &copyState{intent: planned, id: id, parent: l.byID[planned.Parent], depth: 1, deadline: l.schedule.deadline(planned)}
	if h.parent != nil {
		h.depth = h.parent.depth + 1
	}
	l.byID[id], l.copies, l.open = h, append(l.copies, h), slices.Insert(l.open, l.firstDueAfter(h.deadline), h)
	return h
}

func (l *inventory) retire(h *copyState) {
	from := l.firstDueAfter(h.deadline - 1)
	place := from + slices.Index(l.open[from:], h)
	l.open = slices.Delete(l.open, place, place+1)
}

func (l *inventory) countMissed(h *copyState, at wire.Time) {
	h.missedDays, l.missed = h.missedDays+h.skipped(at), l.missed+h.skipped(at)
}
