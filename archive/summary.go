package archive

import (
	"context"
	"math/big"
	"slices"

	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Summary is some agreements, and their totals.
type Summary struct {
	Agreements []Agreement
	// Verdicts counts the agreements by their retention verdict.
	Verdicts map[metrics.Retention]int
	// The sums leave out the agreements that are not trusted.
	Reports, Copies, Unresolved, Findings, Gaps int64
	ByteSeconds                                 *big.Int
	Coverage                                    Coverage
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
		withdrawn, err := one.q.signedAfterWithdrawal(one.view)
		if err != nil {
			return err
		}
		agreement := one.q.agreement(one.standing)
		agreement.Findings += int64(len(withdrawn))
		agreement.Forked = len(one.divergences) > 0
		summary.add(agreement)
		return nil
	})
	slices.SortStableFunc(summary.Agreements, func(a, b Agreement) int { return a.key().Compare(b.key()) })
	summary.Coverage = survey.coverage
	return summary, err
}

func (s *Summary) add(a Agreement) {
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
