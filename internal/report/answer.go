package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Question is what every answer replies to.
const Question = "Was the content kept too long?"

// opening puts the answer in words. It decides nothing.
func (y *custody) opening(doubts metrics.Doubts) Reply {
	tally := answer.Of(y.figures, doubts)
	words := Answers[tally.Answer()]
	a := Reply{Tally: tally, Tone: words.Tone, Short: words.Words + ".", Detail: y.retentionDetail()}
	if tally.Answer() == metrics.AnswerCannotTell && tally.Copies.Retention() != metrics.Unaccounted {
		a.Detail += " But the reports may not be the whole story."
	}
	a.Further = DoubtSentences(doubts)
	if overdue := y.overdueDeletions(); overdue != "" {
		a.Further = append(a.Further, overdue)
	}
	for _, gap := range gapRows(y.figures) {
		a.Further = append(a.Further, gap.Extent)
	}
	a.Further = append(a.Further, otherProblems(y.figures)...)
	a.Dating = datingOf(y.Facts).sentences()
	a.Attested = !y.Pinned(y.Agreement.Acceptance.Body.ReporterID)
	if a.Attested {
		a.Caveat = "The agent's key rests on the provider's word, " +
			"so nothing here rules out that the provider wrote the agent's reports itself."
	}
	return a
}

// overdueDeletions says for how long a deletion has been owed. A copy's own
// reports show only how long it was kept at the least.
func (y *custody) overdueDeletions() string {
	var copies int
	var longest int64
	for _, c := range y.unended {
		if seconds := y.SecondsOverdue(c); seconds > 0 {
			copies++
			longest = max(longest, seconds)
		}
	}
	switch copies {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("The deletion of 1 copy is %s overdue, so it may still be held.", text.Duration(longest))
	}
	return fmt.Sprintf("The deletion of %s is overdue, the longest by %s, so they may still be held.",
		text.Count(copies, "copy"), text.Duration(longest))
}

// Reasons gives all but the short answer as sentences, for a place that has no room for a report.
func (a Reply) Reasons() []string {
	lines := slices.Concat([]string{a.Detail}, a.Further, a.Dating)
	if a.Caveat != "" {
		lines = append(lines, a.Caveat)
	}
	return lines
}

// otherProblems names what the detail does not, with the findings of other parties apart.
func otherProblems(figures *metrics.Figures) (sentences text.Lines) {
	var own, others text.Lines
	exceeded := figures.Storage != nil && figures.Storage.Retention == metrics.Exceeded
	own.AddIf(exceeded && len(figures.Unresolved) > 0, "unresolved copies (%s)", text.Number(len(figures.Unresolved)))
	for _, group := range groupFindings(figures) {
		title, count := strings.ToLower(group.Title), text.Number(len(group.all))
		switch party := group.Kind.Party(); {
		case party != metrics.Agent:
			others = append(others, fmt.Sprintf("%s (%s, the %s's)", title, count, party))
		case group.Kind != metrics.RetentionExceeded && group.Kind != metrics.EndMissing:
			own = append(own, fmt.Sprintf("%s (%s)", title, count))
		}
	}
	if len(own) > 0 {
		sentence := "Also found: " + strings.Join(own, ", ") + "."
		if len(findingsOfKind(figures, metrics.AcquiredOutsideAccess)) > 0 {
			sentence += " Each acquisition starts a new deadline, so one without access can hide that content was kept."
		}
		sentences = append(sentences, sentence)
	}
	sentences.AddIf(len(others) > 0, "Not the company's own: %s.", strings.Join(others, ", "))
	return sentences
}

// retentionDetail says what the reports on the copies show.
func (y *custody) retentionDetail() string {
	s := y.figures.Storage
	if s == nil {
		return "This agreement has no storage reporting, so the evidence does not say how long copies were kept."
	}
	switch s.Retention {
	case metrics.Exceeded:
		return y.exceededDetail()
	case metrics.Unaccounted:
		return y.unaccountedDetail()
	case metrics.Pending:
		n := s.Copies - s.Ended
		return fmt.Sprintf("%s %s not yet reported as deleted, "+
			"and no such report was overdue when the snapshot was taken.",
			y.share(n), verb(n, "is", "are"))
	case metrics.Within:
		return fmt.Sprintf("By the agent's own reports, %s %s deleted in time.",
			y.share(s.Copies), verb(s.Copies, "was", "were"))
	}
	return "The agent reported no copy, which does not show that it kept none."
}

func (y *custody) exceededDetail() string {
	over := findingsOfKind(y.figures, metrics.RetentionExceeded)
	worst := slices.MinFunc(over, graverFirst).Seconds
	// Any copy that is late and has no end may yet be the worst.
	mayGrow := slices.ContainsFunc(y.unended, func(c *claims.Copy) bool { return c.SecondsOver() > 0 })
	return fmt.Sprintf("By the agent's own reports, %s %s kept past the deadline, %s %s.",
		y.share(len(over)), verb(len(over), "was", "were"), verb(len(over), "by", "the worst by"),
		text.Extent(worst, mayGrow))
}

func (y *custody) unaccountedDetail() string {
	var doubts text.Lines
	missing, unresolved := len(findingsOfKind(y.figures, metrics.EndMissing)), y.figures.Storage.Unresolved
	doubts.AddIf(missing > 0, "%s %s past the deadline with no deletion reported",
		y.share(missing), verb(missing, "is", "are"))
	doubts.AddIf(unresolved > 0, "the reports on %s do not add up", y.share(unresolved))
	return "No report admits it, but " + strings.Join(doubts, ", and ") + "."
}

func (y *custody) share(copies int) string {
	return fmt.Sprintf("%s of %s", text.Number(copies), text.Count(y.figures.Storage.Copies, "copy"))
}
