package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

const question = "Was the content kept too long?"

const (
	no              = "No."
	notSoFar        = "Not so far."
	cannotTell      = "Cannot tell."
	nothingReported = "Nothing reported."
)

// answer replies to the question, and says how sure one can be.
type answer struct {
	Tone   Tone
	Short  string
	Detail string
	// Further has a sentence for overdue deletions, for each gap, and for the
	// findings that the answer does not speak of.
	Further []string
	// Dating speaks of the stamp, and of each compromised key.
	Dating []string
	Caveat string // empty if the agent's key is pinned
}

func (y *custody) answer() answer {
	a := y.retentionAnswer()
	if overdue := y.overdueDeletions(); overdue != "" {
		a.Further = append(a.Further, overdue)
	}
	for _, gap := range gapRows(y.figures) {
		a.Further = append(a.Further, gap.Extent)
	}
	if others := otherTrouble(y.figures); others != "" {
		a.Further = append(a.Further, others)
	}
	// A timely deletion says little if, say, the content was acquired afresh without access.
	if len(a.Further) > 0 && a.Tone != Bad {
		a.Tone = Warning
	}
	a.Dating = datingOf(y.Facts).sentences()
	if !y.Pinned(y.Agreement.Acceptance.Body.ReporterID) {
		a.Caveat = "The agent's key rests on the provider's word, so nothing here rules out that the provider wrote the agent's reports itself."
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
		return fmt.Sprintf("The deletion of 1 copy is %s overdue, so it may still be held.", duration(longest))
	}
	return fmt.Sprintf("The deletion of %s is overdue, the longest by %s, so they may still be held.", Count(copies, "copy"), duration(longest))
}

// Answer replies to the question in words, for a place that has no room for a report.
func Answer(measured *metrics.Measurement) (tone Tone, reply string, reasons []string) {
	a := custodyOf(measured).answer()
	return a.Tone, question + " " + a.Short, a.reasons()
}

func (a answer) reasons() []string {
	lines := slices.Concat([]string{a.Detail}, a.Further, a.Dating)
	if a.Caveat != "" {
		lines = append(lines, a.Caveat)
	}
	return lines
}

func otherTrouble(figures *metrics.Figures) string {
	var kinds []string
	exceeded := figures.Storage != nil && figures.Storage.Retention == metrics.Exceeded
	if exceeded && len(figures.Unresolved) > 0 {
		kinds = append(kinds, fmt.Sprintf("unresolved copies (%s)", Number(len(figures.Unresolved))))
	}
	for _, group := range groupFindings(figures) {
		if group.Kind != metrics.RetentionExceeded && group.Kind != metrics.EndMissing {
			kinds = append(kinds, fmt.Sprintf("%s (%s)", strings.ToLower(group.Title), Number(len(group.all))))
		}
	}
	if len(kinds) == 0 {
		return ""
	}
	text := "Also found: " + strings.Join(kinds, ", ") + "."
	if len(findingsOfKind(figures, metrics.AcquiredOutsideAccess)) > 0 {
		text += " Each acquisition starts a new deadline, so one without access can hide that content was kept."
	}
	return text
}

func (y *custody) retentionAnswer() answer {
	s := y.figures.Storage
	if s == nil {
		return answer{Tone: Neutral, Short: "Not covered.", Detail: "This agreement has no storage reporting, so the evidence does not say how long copies were kept."}
	}
	var a answer
	switch s.Retention {
	case metrics.Exceeded:
		return y.exceededAnswer()
	case metrics.Unaccounted:
		return y.unaccountedAnswer()
	case metrics.NothingReported:
		a = answer{Tone: Neutral, Short: nothingReported, Detail: "The agent reported no copy, which does not show that it kept none."}
	case metrics.Pending:
		n := s.Copies - s.Ended
		a = answer{Tone: Neutral, Short: notSoFar, Detail: fmt.Sprintf("%s %s not yet reported as deleted, and no such report is overdue.", y.share(n), verb(n, "is", "are"))}
	case metrics.Within:
		a = answer{Tone: Good, Short: no, Detail: fmt.Sprintf("By the agent's own reports, %s %s deleted in time.", y.share(s.Copies), verb(s.Copies, "was", "were"))}
	}
	if len(y.figures.Gaps) > 0 {
		a.Short = cannotTell
		a.Detail += " But the reports may not be the whole story."
	}
	return a
}

func (y *custody) exceededAnswer() answer {
	over := findingsOfKind(y.figures, metrics.RetentionExceeded)
	worst := slices.MinFunc(over, graverFirst).Seconds
	extent := duration(worst)
	// Any copy that is late and has no end may yet be the worst.
	if slices.ContainsFunc(y.unended, func(c *claims.Copy) bool { return c.SecondsOver() > 0 }) {
		extent = atLeast(worst)
	}
	return answer{Tone: Bad, Short: "Yes.", Detail: fmt.Sprintf("By the agent's own reports, %s %s kept past the deadline, %s %s.",
		y.share(len(over)), verb(len(over), "was", "were"), verb(len(over), "by", "the worst by"), extent)}
}

func (y *custody) unaccountedAnswer() answer {
	var doubts []string
	if n := len(findingsOfKind(y.figures, metrics.EndMissing)); n > 0 {
		doubts = append(doubts, fmt.Sprintf("%s %s past the deadline with no deletion reported", y.share(n), verb(n, "is", "are")))
	}
	if n := y.figures.Storage.Unresolved; n > 0 {
		doubts = append(doubts, fmt.Sprintf("the reports on %s do not add up", y.share(n)))
	}
	return answer{Tone: Warning, Short: cannotTell, Detail: "No report admits it, but " + strings.Join(doubts, ", and ") + "."}
}

func (y *custody) share(copies int) string {
	return fmt.Sprintf("%s of %s", Number(copies), Count(y.figures.Storage.Copies, "copy"))
}
