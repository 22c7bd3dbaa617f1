package report

import (
	"fmt"

	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Doubts is archive.Doubts: what an archive knows against a snapshot that is
// valid by itself. The zero value has none.
type Doubts struct {
	Refused   int         `json:"refused,omitzero"`
	Refusal   verify.Code `json:"refusal,omitzero"`
	Forks     int         `json:"forks,omitzero"`
	Rollbacks int         `json:"rollbacks,omitzero"`
}

// Sentences has one for each kind of doubt.
func (d Doubts) Sentences() (lines []string) {
	if d.Refused > 0 {
		lines = append(lines, fmt.Sprintf("This is not the newest snapshot: the trust file refuses %s (%s), so whatever happened since is left out.", Count(d.Refused, "newer one"), d.Refusal))
	}
	if d.Forks > 0 {
		lines = append(lines, fmt.Sprintf("The agreement's history has %s: the provider signed snapshots that contradict each other, and this is only one side.", Count(d.Forks, "fork")))
	}
	if d.Rollbacks > 0 {
		lines = append(lines, fmt.Sprintf("The agreement's history has %s: a later snapshot lacks records that an earlier one has.", Count(d.Rollbacks, "rollback")))
	}
	return lines
}

// inDoubt keeps an answer from reading as clean when the archive knows better.
func (a answer) inDoubt(doubts Doubts) answer {
	lines := doubts.Sentences()
	if len(lines) == 0 {
		return a
	}
	a.Further = append(lines, a.Further...)
	if a.Tone != Bad {
		a.Tone = Warning
	}
	if a.Short == no || a.Short == notSoFar || a.Short == nothingReported {
		a.Short = cannotTell
	}
	return a
}

// Reply is the answer that a report opens with, for a page that lists many.
type Reply struct {
	Tone          Tone
	Short, Detail string
	Further       []string
	// Attested says that the agent's key rests on the provider's word.
	Attested bool
}

// ReplyOf gives the answer of [Page].
func ReplyOf(measured *metrics.Measurement, doubts Doubts) Reply {
	a := custodyOf(measured).answer().inDoubt(doubts)
	return Reply{a.Tone, a.Short, a.Detail, a.Further, a.Caveat != ""}
}
