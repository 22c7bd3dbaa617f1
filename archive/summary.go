package archive

import (
	"context"
	"math/big"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Summary is some agreements, and their totals.
type Summary struct {
	Agreements []Answered
	// Verdicts counts the agreements by their retention verdict.
	Verdicts map[metrics.Retention]int
	// The sums leave out the agreements that are not trusted.
	Reports, Copies, Unresolved, Findings, Gaps int64
	ByteSeconds                                 *big.Int
	Coverage                                    Coverage
}

// Answered is an agreement with its answer to "was anything kept too long?".
type Answered struct {
	Agreement
	Answer metrics.Answer `json:"answer"`
	// StopsBefore is as in [metrics.Doubts].
	StopsBefore time.Time `json:"stops_before,omitzero"`
	// FindingsOfOthers counts those of the findings that are a gateway's or a service's.
	FindingsOfOthers int64 `json:"findings_of_others"`

	tally answer.Tally
	open  openDeadline
}

// Summary is [Archive.Agreements] under a filter, and with totals. After damage it
// returns what it can, with the error.
func (a *Archive) Summary(ctx context.Context, roots *trust.Roots, filter Filter) (*Summary, error) {
	summary := &Summary{Verdicts: map[metrics.Retention]int{}, ByteSeconds: new(big.Int)}
	survey := newSurvey(filter, false)
	err := survey.run(ctx, a, roots, func(one *surveyed) error {
		if !one.named {
			return nil
		}
		row, err := one.answered()
		if err == nil {
			summary.add(row)
		}
		return err
	})
	for i := range summary.Agreements {
		row := &summary.Agreements[i]
		row.StopsBefore = survey.horizon.passed(row.open)
		row.tally.Doubt(answer.Stale, !row.StopsBefore.IsZero())
		row.tally.Doubt(answer.Damage, survey.coverage.Damaged)
		row.Answer = row.tally.Answer()
	}
	slices.SortStableFunc(summary.Agreements, func(a, b Answered) int { return a.key().Compare(b.key()) })
	summary.Coverage = survey.coverage
	return summary, err
}

// answered returns the agreement's row. Its answer waits for the end of the survey.
func (s *surveyed) answered() (Answered, error) {
	troubles, err := s.q.troubles(s.view)
	if err != nil {
		return Answered{}, err
	}
	copies, err := s.copies(Filter{})
	row := Answered{
		Agreement: s.q.agreement(s.standing), FindingsOfOthers: troubles.findingsOfOthers(),
		tally: s.tally(troubles), open: firstOpenDeadline(copies),
	}
	row.Findings = int64(len(troubles.findings))
	row.Forked = len(s.divergences) > 0
	for _, c := range copies {
		row.tally.Copies.Add(c.counts())
	}
	return row, err
}

func (s *Summary) add(a Answered) {
	s.Agreements = append(s.Agreements, a)
	s.Verdicts[a.RetentionVerdict()]++
	if a.Trust == Untrusted {
		return
	}
	s.Reports += a.Reports
	s.Copies += a.Copies
	s.Unresolved += a.Unresolved
	s.Findings += a.Findings
	if a.Gaps != nil {
		s.Gaps += *a.Gaps
	}
	if term, ok := new(big.Int).SetString(a.ByteSeconds, 10); ok {
		s.ByteSeconds.Add(s.ByteSeconds, term)
	}
}
