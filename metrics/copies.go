package metrics

import (
	"iter"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
)

// Copy is one copy, as the client reported it. A time that was not reported is
// zero. If the copy's write is not in view, only EventID and State are set.
type Copy struct {
	EventID string // of its write
	CopyID  string
	State   CopyState

	AcquiredAt time.Time
	Deadline   time.Time
	// StartedAt and EndedAt are the earliest, if an unresolved copy has several.
	StartedAt time.Time
	EndedAt   time.Time
	LastAt    time.Time // of its latest report, the write included

	// SecondsOver is how long after the deadline it was last reported, as in its
	// [RetentionExceeded] finding. Without an end, it was kept at least that long.
	SecondsOver int64
	// SecondsOverdue is the time since the deadline, if it has an [EndMissing] finding.
	SecondsOverdue int64
}

// CopyState is "ended", "open", "unstarted" or "unresolved".
type CopyState string

// The states of a copy, as [Storage] counts them.
const (
	CopyEnded      = CopyState(claims.CopyEnded)
	CopyOpen       = CopyState(claims.CopyOpen)
	CopyUnstarted  = CopyState(claims.CopyUnstarted)
	CopyUnresolved = CopyState(claims.CopyUnresolved)
)

// Copies yields every copy that the figures count, in the order of event id.
func (m *Measurement) Copies() iter.Seq[Copy] {
	return func(yield func(Copy) bool) {
		view := sealed.Open(m)
		if view == nil {
			return
		}
		for _, c := range view.AllInOrder() {
			if !yield(describeCopy(view, c)) {
				return
			}
		}
	}
}

func describeCopy(view *claims.View, c *claims.Copy) Copy {
	described := Copy{EventID: string(view.WriteRef(c).EventID), State: CopyState(c.State())}
	if c.Write == claims.None {
		return described
	}
	written := view.Reports.At(int(c.Write)).Written()
	described.CopyID = string(written.CopyID)
	described.AcquiredAt = written.AcquiredAt.Std()
	described.Deadline = c.Deadline.Std()
	described.LastAt = c.Last.Std()
	described.SecondsOver = c.SecondsOver()
	described.SecondsOverdue = view.SecondsOverdue(c)
	if c.HasStart {
		described.StartedAt = c.Start.Std()
	}
	if c.HasEnd {
		described.EndedAt = c.End.Std()
	}
	return described
}
