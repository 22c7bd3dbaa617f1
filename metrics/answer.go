package metrics

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/verify"
)

// Answer is the reply to "was anything kept too long?". Unlike a [Retention], it
// takes gaps, other findings and what an archive knows into account.
type Answer string

// The first of these that applies is the answer.
const (
	AnswerExceeded        Answer = "exceeded"         // a copy was reported after its deadline
	AnswerCannotTell      Answer = "cannot_tell"      // there is a doubt
	AnswerOtherFindings   Answer = "other_findings"   // the agent has a finding of another kind, or in another month
	AnswerPending         Answer = "pending"          // a copy has not ended yet
	AnswerWithin          Answer = "within"           // every copy ended in time
	AnswerNothingReported Answer = "nothing_reported" // no copy was reported
	AnswerNotCovered      Answer = "not_covered"      // no agreement has storage reports
)

// Doubts is what other snapshots show against one that is valid by itself. The
// zero value has none.
type Doubts struct {
	// Refused counts the newer snapshots that the trust file does not accept.
	Refused int `json:"refused,omitzero"`
	// Refusal is the code of the newest one's first fault.
	Refusal   verify.Code `json:"refusal,omitzero"`
	Forks     int         `json:"forks,omitzero"`
	Rollbacks int         `json:"rollbacks,omitzero"`
	// StopsBefore is the deadline of a copy that the snapshot is too early to judge,
	// though the archive goes on past it.
	StopsBefore time.Time `json:"stops_before,omitzero"`
	// OutstandingSince is the time of a shipment that owed a later snapshot, which the archive lacks.
	OutstandingSince time.Time `json:"outstanding_since,omitzero"`
	// MissingShipment is the sequence of one that the service's chain lacks.
	MissingShipment int64 `json:"missing_shipment,omitzero"`
}

// CopyCounts is all that a [Retention] depends on.
type CopyCounts struct {
	Copies int64 `json:"copies"`
	// Over counts the copies that were reported after their deadline.
	Over int64 `json:"copies_over"`
	// Overdue counts those whose end should have been reported, and is not.
	Overdue    int64 `json:"overdue"`
	Unresolved int64 `json:"unresolved"`
	NotEnded   int64 `json:"not_ended"`
}

// Add adds other's counts.
func (c *CopyCounts) Add(other CopyCounts) {
	c.Copies += other.Copies
	c.Over += other.Over
	c.Overdue += other.Overdue
	c.Unresolved += other.Unresolved
	c.NotEnded += other.NotEnded
}

// Retention returns the verdict on these copies.
func (c CopyCounts) Retention() Retention {
	switch {
	case c.Over > 0:
		return Exceeded
	case c.Overdue > 0 || c.Unresolved > 0:
		return Unaccounted
	case c.NotEnded > 0:
		return Pending
	case c.Copies > 0:
		return Within
	}
	return NothingReported
}

// CopyCounts counts the copies. An unresolved copy counts as not ended.
func (f *Figures) CopyCounts() (c CopyCounts) {
	if f.Storage == nil {
		return c
	}
	c.Copies = int64(f.Storage.Copies)
	c.Unresolved = int64(f.Storage.Unresolved)
	c.NotEnded = int64(f.Storage.Copies - f.Storage.Ended)
	for _, finding := range f.Findings {
		switch finding.Kind {
		case RetentionExceeded:
			c.Over++
		case EndMissing:
			c.Overdue++
		}
	}
	return c
}
