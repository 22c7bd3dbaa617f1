package report

import (
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// AnswerWords is an answer for people. Mark stands for it under a chart.
type AnswerWords struct {
	Tone        Tone
	Words, Mark string
}

// Answers has the one wording of each answer.
var Answers = map[metrics.Answer]AnswerWords{
	metrics.AnswerExceeded:        {Bad, "Yes", "×"},
	metrics.AnswerCannotTell:      {Warning, "Cannot tell", "?"},
	metrics.AnswerOtherFindings:   {Warning, "No report says so", "!"},
	metrics.AnswerPending:         {Neutral, "Not so far", "…"},
	metrics.AnswerWithin:          {Good, "No", "✓"},
	metrics.AnswerNothingReported: {Neutral, "Nothing reported", "–"},
	metrics.AnswerNotCovered:      {Neutral, "Not covered", "–"},
}

var doubtWords = map[answer.Doubt]string{
	answer.BrokenChain: "a missing shipment",
	answer.Outstanding: "snapshots that are owed and missing",
	answer.Damage:      "a damaged archive",
	answer.Fallbacks:   "newer snapshots refused",
	answer.Forks:       "a fork or rollback",
	answer.Gaps:        "gaps",
	answer.Incomplete:  "files that are missing, changed or not valid",
	answer.NoMatch:     "no agreement",
	answer.OtherParty:  "findings against a gateway or a service",
	answer.Overdue:     "overdue deletions",
	answer.Stale:       "evidence that stops before a deadline",
	answer.Unresolved:  "contradictory reports",
	answer.Untrusted:   "untrusted agreements",
}

// DoubtList names some doubts in a phrase.
func DoubtList[D ~string](doubts []D) string {
	var words []string
	for _, doubt := range doubts {
		words = append(words, doubtWords[answer.Doubt(doubt)])
	}
	return strings.Join(words, ", ")
}

// DoubtSentences has a sentence for each thing that other snapshots show against one.
func DoubtSentences(d metrics.Doubts) (lines text.Lines) {
	lines.AddIf(d.Refused > 0,
		"This is not the newest snapshot: the trust file refuses %s (%s), so whatever happened since is left out.",
		text.Count(d.Refused, "newer one"), d.Refusal)
	lines.AddIf(d.Forks > 0,
		"The agreement's history has %s: the provider signed snapshots that contradict each other, "+
			"and this is only one side.",
		text.Count(d.Forks, "fork"))
	lines.AddIf(d.Rollbacks > 0,
		"The agreement's history has %s: a later snapshot lacks records that an earlier one has.",
		text.Count(d.Rollbacks, "rollback"))
	lines.AddIf(!d.StopsBefore.IsZero(),
		"The evidence stops too early to show whether a copy was deleted by %s, though the archive goes on past that.",
		d.StopsBefore.Format(TimeLayout))
	lines.AddIf(!d.OutstandingSince.IsZero(),
		"The provider's shipment of %s owed a later snapshot, which the archive lacks.",
		d.OutstandingSince.Format(TimeLayout))
	lines.AddIf(d.MissingShipment > 0,
		"The provider's shipment number %d is missing, and it may have held a later snapshot.", d.MissingShipment)
	return lines
}

// TotalDetail explains the answer of many agreements in a sentence.
func TotalDetail[D ~string](total metrics.Answer, held metrics.CopyCounts, doubts []D) string {
	copies := text.Count(held.Copies, "copy")
	switch total {
	case metrics.AnswerExceeded:
		return fmt.Sprintf("By the agents' own reports, %s of %s went past the deadline.",
			text.Number(held.Over), copies)
	case metrics.AnswerCannotTell:
		return fmt.Sprintf("No report that counts admits it, but there is reason for doubt: %s.", DoubtList(doubts))
	case metrics.AnswerOtherFindings:
		return "But the agents have findings of other kinds, or about copies from other dates."
	case metrics.AnswerPending:
		return fmt.Sprintf("Not yet reported as deleted: %s of %s. No such report is overdue.",
			text.Number(held.NotEnded), copies)
	case metrics.AnswerWithin:
		return fmt.Sprintf("By the agents' own reports, every copy was deleted in time: %s in all.",
			text.Number(held.Copies))
	case metrics.AnswerNothingReported:
		return "The agents reported no copy, which does not show that they kept none."
	}
	return "No agreement has storage reporting, so the evidence does not say how long copies were kept."
}

// Reply is the answer that a report opens with, and how sure one can be.
type Reply struct {
	Tally         answer.Tally
	Tone          Tone
	Short, Detail string
	// Further has a sentence for each doubt, for overdue deletions, for each gap,
	// and for the findings that the answer does not speak of.
	Further []string
	// Attested says that the agent's key is attested only by the service.
	Attested bool
	Caveat   string // empty unless Attested
	// Dating speaks of the stamp, and of each compromised key.
	Dating []string
}

// ReplyOf gives the answer of [Page].
func ReplyOf(measured *metrics.Measurement, doubts metrics.Doubts) Reply {
	return custodyOf(measured).opening(doubts)
}
