package inventory

import (
	"cmp"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// The doubts that follow from a copy's records, rather than from a check of its file.
const (
	WriteUnfinished  = "write_unfinished"
	DeleteUnfinished = "delete_unfinished"
	EndUnsigned      = "end_unsigned"
	MemoryLost       = "memory_lost"
)

// Copy is the state of one copy, as the records so far leave it.
type Copy struct {
	journal.Intent
	ID         wire.ID
	ParentCopy *Copy
	Depth      int
	Deadline   wire.Time
	Memory     []byte // not nil while this process holds a memory copy
	// OwesEnd says that the bytes were seen and removed, and no end is recorded. Unsigned says that the journal has
	// that removal.
	OwesEnd, Unsigned bool
	Mark              string // the file that has the removal instead, if any

	Write                journal.Report // without its JWS; the session starts in the same second
	WrittenAt, RemovedAt time.Time
	// EarliestEnd is after every checkpoint, and not before the start or a child's write.
	EarliestEnd wire.Time
	EndedAt     wire.Time
	// CheckedDay is the latest day with a checkpoint, and MissedDays are earlier ones without.
	CheckedDay, MissedDays int64

	Written, Deleting, Ended, Settled bool
	fileDoubt                         string
}

// ByDeadline orders copies, the earliest deadline first.
func ByDeadline(a, b *Copy) int { return cmp.Compare(a.Deadline, b.Deadline) }

// Doubt says why the copy is, or was, uncertain, or returns "". An intent with no outcome shows a crash, because the
// lock is held from the one to the other.
func (c *Copy) Doubt() string {
	switch {
	case c.Ended:
		return ""
	case !c.Written:
		return WriteUnfinished
	case c.OwesEnd:
		return EndUnsigned
	case c.fileDoubt != "":
		return c.fileDoubt
	case c.Medium == wire.Memory && c.Memory == nil:
		return MemoryLost
	case c.Deleting:
		return DeleteUnfinished
	}
	return ""
}

// IsOpen reports whether c, which may be nil, is neither ended nor settled.
func (c *Copy) IsOpen() bool { return c != nil && !c.Ended && !c.Settled }

// IsActive reports whether c is open, and in no doubt.
func (c *Copy) IsActive() bool { return c.IsOpen() && c.Doubt() == "" }

// AwaitsCommand reports whether c lives elsewhere and is not yet deleted.
func (c *Copy) AwaitsCommand() bool { return c.Elsewhere != nil && c.RemovedAt.IsZero() && !c.OwesEnd }

// Zero wipes and drops a memory copy's bytes.
func (c *Copy) Zero() {
	clear(c.Memory)
	c.Memory = nil
}

// NeedsCheckpoint reports whether c is active, and lacks a checkpoint for the day of that time.
func (c *Copy) NeedsCheckpoint(at wire.Time) bool { return c.IsActive() && c.day(at) > c.CheckedDay }

// SkippedDays counts the whole days between the latest checkpoint and at.
func (c *Copy) SkippedDays(at wire.Time) int64 { return max(0, c.day(at)-c.CheckedDay-1) }

// day returns the number of the day of a time. It counts from the start report, as an auditor does.
func (c *Copy) day(at wire.Time) int64 { return rules.CheckpointDay(c.Write.OccurredAt, at) }

// nextGap returns when a whole day will have passed without a checkpoint.
func (c *Copy) nextGap() wire.Time {
	return rules.CheckpointDayBegins(c.Write.OccurredAt, c.CheckedDay+2)
}
