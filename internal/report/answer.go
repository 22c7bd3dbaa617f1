package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

const question = "Was the content kept too long?"

// answer replies to the question, and says how sure one can be.
type answer struct {
	Tone   Tone
	Short  string
	Detail string
	Others string // the findings that the answer does not speak of, if any
	Caveat string // empty if the agent's key is pinned
}

func answerOf(facts *claims.Facts, figures *metrics.Figures) answer {
	a := retentionAnswer(figures)
	// A timely deletion says little if, say, the content was acquired afresh without access.
	if a.Others = otherTrouble(figures); a.Others != "" && a.Tone != Bad {
		a.Tone = Warning
	}
	if agent := facts.Agreement.Acceptance.Body.ReporterID; !facts.Pinned(agent) {
		a.Caveat = "The agent's key rests on the provider's word, so nothing here rules out that the provider wrote the agent's reports itself."
	}
	return a
}

func otherTrouble(figures *metrics.Figures) string {
	var kinds []string
	exceeded := figures.Storage != nil && figures.Storage.Retention == metrics.Exceeded
	if exceeded && len(figures.Unresolved) > 0 {
		kinds = append(kinds, fmt.Sprintf("unresolved copies (%s)", number(len(figures.Unresolved))))
	}
	for _, group := range groupFindings(figures) {
		if answered := group.Kind == metrics.RetentionExceeded || group.Kind == metrics.EndMissing && !exceeded; !answered {
			kinds = append(kinds, fmt.Sprintf("%s (%s)", strings.ToLower(group.Title), number(len(group.all))))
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

func retentionAnswer(figures *metrics.Figures) answer {
	s := figures.Storage
	if s == nil {
		return answer{Tone: Neutral, Short: "Not covered.", Detail: "This agreement has no storage reporting, so the evidence does not say how long copies were kept."}
	}
	share := func(n int) string { return fmt.Sprintf("%s of %s", number(n), Count(s.Copies, "copy")) }
	switch s.Retention {
	case metrics.Exceeded:
		over := findingsOfKind(figures, metrics.RetentionExceeded)
		return answer{Tone: Bad, Short: "Yes.", Detail: fmt.Sprintf("By the agent's own reports, %s %s kept past the deadline, %s %s.",
			share(len(over)), verb(len(over), "was", "were"), verb(len(over), "by", "the worst by"), duration(slices.MinFunc(over, graverFirst).Seconds))}
	case metrics.Unaccounted:
		var doubts []string
		if n := len(findingsOfKind(figures, metrics.EndMissing)); n > 0 {
			doubts = append(doubts, fmt.Sprintf("%s %s past the deadline with no deletion reported", share(n), verb(n, "is", "are")))
		}
		if s.Unresolved > 0 {
			doubts = append(doubts, fmt.Sprintf("the reports on %s do not add up", share(s.Unresolved)))
		}
		return answer{Tone: Warning, Short: "Cannot tell.", Detail: "No report admits it, but " + strings.Join(doubts, ", and ") + "."}
	case metrics.Pending:
		n := s.Copies - s.Ended
		return answer{Tone: Neutral, Short: "Not so far.", Detail: fmt.Sprintf("%s %s not yet reported as deleted, and no such report is overdue.", share(n), verb(n, "is", "are"))}
	case metrics.Within:
		return answer{Tone: Good, Short: "No.", Detail: fmt.Sprintf("By the agent's own reports, %s %s deleted in time.", share(s.Copies), verb(s.Copies, "was", "were"))}
	}
	return answer{Tone: Neutral, Short: "Nothing reported.", Detail: "The agent reported no copy, which does not show that it kept none."}
}
