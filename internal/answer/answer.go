// Package answer decides "was anything kept too long?". Every command and page
// fills a [Tally] and asks it, so the same evidence gets the same answer everywhere.
package answer

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Doubt is a reason not to take the figures for the whole story. Its value is
// what JSON and CSV show.
type Doubt string

// The doubts that arise from the agent's own reports.
const (
	Gaps       Doubt = "gaps"
	Overdue    Doubt = "overdue"
	Unresolved Doubt = "unresolved"
)

// The doubts that are not the agent's doing.
const (
	BrokenChain Doubt = "broken_chain" // a shipment is missing, and whatever it brought or left unexported
	Damage      Doubt = "damage"       // the archive is damaged
	Fallbacks   Doubt = "fallbacks"    // the trust file refuses the newest snapshot
	Forks       Doubt = "forks"        // the history has a fork or a rollback
	Incomplete  Doubt = "incomplete"   // a file of a pack is missing, changed or not valid
	NoMatch     Doubt = "no_match"     // there is no agreement to speak of
	OtherParty  Doubt = "other_party"  // a gateway or a service has a finding that could hide a copy
	Outstanding Doubt = "outstanding"  // a shipment owed a snapshot that the archive lacks
	Stale       Doubt = "stale"        // the evidence stops before a deadline that has passed
	Untrusted   Doubt = "untrusted"    // the trust file refuses every snapshot
)

// Tally is all that the answer depends on, for any number of agreements. The zero
// value has none.
type Tally struct {
	Copies metrics.CopyCounts

	doubts         []Doubt // sorted, and never changed in place
	agentFindings  bool
	withStorage    bool
	withoutStorage bool
}

// Of returns the tally of one snapshot.
func Of(figures *metrics.Figures, doubts metrics.Doubts) Tally {
	t := Tally{Copies: figures.CopyCounts()}
	t.AddAgreement(figures.Storage != nil)
	t.Doubt(Gaps, len(figures.Gaps) > 0)
	for _, finding := range figures.Findings {
		t.AddFinding(finding.Kind)
	}
	t.AddDoubts(doubts)
	return t
}

// Add adds all that other holds.
func (t *Tally) Add(other Tally) {
	t.Copies.Add(other.Copies)
	for _, doubt := range other.doubts {
		t.Doubt(doubt, true)
	}
	t.agentFindings = t.agentFindings || other.agentFindings
	t.withStorage = t.withStorage || other.withStorage
	t.withoutStorage = t.withoutStorage || other.withoutStorage
}

// AddAgreement notes whether an agreement has storage reports.
func (t *Tally) AddAgreement(hasStorage bool) {
	t.withStorage = t.withStorage || hasStorage
	t.withoutStorage = t.withoutStorage || !hasStorage
}

// AddFinding notes a finding. Another party's never counts against the agent. It is
// a doubt, unless it is about payment, which says nothing of copies.
func (t *Tally) AddFinding(kind metrics.FindingKind) {
	if kind.Party() == metrics.Agent {
		t.agentFindings = true
		return
	}
	t.Doubt(OtherParty, kind != metrics.PaidAfterMandate)
}

// AddDoubts notes what other snapshots and shipments show against an agreement.
func (t *Tally) AddDoubts(doubts metrics.Doubts) {
	t.Doubt(Fallbacks, doubts.Refused > 0)
	t.Doubt(Forks, doubts.Forks > 0 || doubts.Rollbacks > 0)
	t.Doubt(Outstanding, !doubts.OutstandingSince.IsZero())
	t.Doubt(BrokenChain, doubts.MissingShipment > 0)
	t.Doubt(Stale, !doubts.StopsBefore.IsZero())
}

// Doubt notes a doubt, if it applies.
func (t *Tally) Doubt(doubt Doubt, applies bool) {
	if i, known := slices.BinarySearch(t.doubts, doubt); applies && !known {
		t.doubts = slices.Insert(slices.Clip(t.doubts), i, doubt)
	}
}

// Doubts returns every doubt, sorted.
func (t Tally) Doubts() []Doubt {
	t.Doubt(Overdue, t.Copies.Overdue > 0)
	t.Doubt(Unresolved, t.Copies.Unresolved > 0)
	return t.doubts
}

// Answer decides the question.
func (t Tally) Answer() metrics.Answer {
	retention := t.Copies.Retention()
	switch {
	case retention == metrics.Exceeded:
		return metrics.AnswerExceeded
	case retention == metrics.Unaccounted || len(t.doubts) > 0:
		return metrics.AnswerCannotTell
	case t.agentFindings:
		return metrics.AnswerOtherFindings
	case retention == metrics.Pending:
		return metrics.AnswerPending
	case retention == metrics.Within:
		return metrics.AnswerWithin
	case t.withoutStorage && !t.withStorage:
		return metrics.AnswerNotCovered
	}
	return metrics.AnswerNothingReported
}

// Own returns the tally without the doubts that are not the agent's doing. A
// company is ranked by it, so that no other party's fault counts against it.
func (t Tally) Own() Tally {
	hasGaps := slices.Contains(t.doubts, Gaps)
	t.doubts = nil
	t.Doubt(Gaps, hasGaps)
	return t
}

var worstFirst = []metrics.Answer{
	metrics.AnswerExceeded, metrics.AnswerCannotTell, metrics.AnswerOtherFindings, metrics.AnswerPending,
	metrics.AnswerNothingReported, metrics.AnswerNotCovered, metrics.AnswerWithin,
}

// Compare orders answers from the worst to the best.
func Compare(a, b metrics.Answer) int {
	return slices.Index(worstFirst, a) - slices.Index(worstFirst, b)
}
