package query

import (
	"math/big"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Summary returns a row for each agreement, and their totals.
func Summary(q *Query, filter types.Filter) (*types.Summary, error) {
	summary := &types.Summary{Verdicts: map[metrics.Retention]int{}, ByteSeconds: new(big.Int)}
	var pending []pendingAnswer
	scan := NewScan(filter, ByReceipt)
	err := scan.Run(q, func(a *Agreement) error {
		if !a.named {
			return nil
		}
		row, rest, err := a.answered()
		if err == nil {
			addRow(summary, row)
			pending = append(pending, rest)
		}
		return err
	})
	for i, rest := range pending {
		row := &summary.Agreements[i]
		row.StopsBefore = scan.Passed(rest.open)
		rest.tally.Doubt(answer.Stale, !row.StopsBefore.IsZero())
		rest.tally.Doubt(answer.Damage, scan.Coverage.Damaged)
		row.Answer = rest.tally.Answer()
	}
	key := func(a *types.Answered) storage.Agreement {
		return storage.Agreement{Origin: a.Origin, ServiceID: a.ServiceID, AgreementID: a.AgreementID}
	}
	slices.SortStableFunc(summary.Agreements, func(a, b types.Answered) int { return key(&a).Compare(key(&b)) })
	summary.Coverage = scan.Coverage
	return summary, err
}

// pendingAnswer is a row's answer, while it waits for the end of the scan.
type pendingAnswer struct {
	tally answer.Tally
	open  OpenDeadline
}

func (a *Agreement) answered() (row types.Answered, rest pendingAnswer, err error) {
	found, err := a.q.issues(a.Current)
	if err != nil {
		return row, rest, err
	}
	row = types.Answered{Agreement: a.describe().Agreement, FindingsOfOthers: found.findingsOfOthers()}
	row.Findings = int64(len(found.findings))
	copies, err := a.copies(dateRange{})
	rest = pendingAnswer{a.tally(found), firstOpenDeadline(copies)}
	for _, c := range copies {
		rest.tally.Copies.Add(c.counts())
	}
	return row, rest, err
}

func addRow(s *types.Summary, row types.Answered) {
	s.Agreements = append(s.Agreements, row)
	s.Verdicts[row.RetentionVerdict()]++
	if row.Trust == types.Untrusted {
		return
	}
	s.Reports += row.Reports
	s.Copies += row.Copies
	s.Unresolved += row.Unresolved
	s.Findings += row.Findings
	if row.Gaps != nil {
		s.Gaps += *row.Gaps
	}
	if term, ok := new(big.Int).SetString(row.ByteSeconds, 10); ok {
		s.ByteSeconds.Add(s.ByteSeconds, term)
	}
}
