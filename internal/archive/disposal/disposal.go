// Package disposal says which agreements may be discarded. The decision and the copy that carries it out
// both ask, since a hold may be made and a case open again in between.
package disposal

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Find judges the agreements that a filter lets through, by when they were made. start begins a reading
// under the decisions of the options. Damage could hide a case, so it gives no result.
func Find(
	start func() *query.Query, filter types.Filter, options types.CaseOptions,
) (all []types.Disposal, coverage types.Coverage, err error) {
	// Agreements are read first. A snapshot that arrives in between is then not listed, rather than not judged.
	q, scan := start(), query.NewScan(filter, query.ByReceipt)
	scan.WithDiscarded = true
	var sets []*set
	err = scan.Run(q, func(a *query.Agreement) (err error) {
		if len(sets) == 0 || sets[len(sets)-1].Related != a.Related {
			sets = append(sets, &set{Related: a.Related})
		}
		last := sets[len(sets)-1]
		last.chosen = append(last.chosen, a.Current.Row.Agreement)
		last.named = append(last.named, a.NamedRows()...)
		return nil
	})
	if err != nil {
		return nil, scan.Coverage, err
	}
	open, err := openCases(start(), options)
	if err != nil {
		return nil, scan.Coverage, err
	}
	for _, s := range sets {
		judged, err := s.judge(q, open)
		if err != nil {
			return nil, scan.Coverage, err
		}
		all = append(all, judged...)
	}
	return all, scan.Coverage, nil
}

// openCases returns one of each agreement that has any.
func openCases(q *query.Query, options types.CaseOptions) (map[storage.Agreement]*types.Case, error) {
	options = types.CaseOptions{Decisions: options.Decisions, MaxAge: options.MaxAge, Kept: options.Kept}
	found, err := query.Cases(q, types.Filter{}, options)
	if err != nil {
		return nil, err
	}
	open := map[storage.Agreement]*types.Case{}
	for i, c := range slices.Backward(found.Listed) {
		open[storage.Agreement{Origin: c.Origin, ServiceID: c.ServiceID, AgreementID: c.AgreementID}] = &found.Listed[i]
	}
	return open, nil
}

// set is related agreements. They go together or not at all, since each is the proof of the other's fork.
type set struct {
	*history.Related
	chosen []storage.Agreement
	named  []*storage.AgreementRow
}

func (s *set) judge(q *query.Query, open map[storage.Agreement]*types.Case) (all []types.Disposal, err error) {
	summaries, err := s.Summaries(q.Rows)
	if err != nil {
		return nil, err
	}
	isDecided := !slices.ContainsFunc(summaries, func(summary *storage.Summary) bool {
		return !q.Known.Lists(s.RowOf(summary).Agreement, summary.Snapshot)
	})
	for _, of := range s.chosen {
		d := types.Disposal{Origin: of.Origin, ServiceID: of.ServiceID, AgreementID: of.AgreementID, Decided: isDecided}
		for _, summary := range s.OfAgreement(of, summaries) {
			d.SnapshotIDs = append(d.SnapshotIDs, summary.Snapshot.String())
		}
		for _, row := range s.Rows {
			obstacle := s.obstacleOf(row, q.Known, open[row.Agreement])
			if obstacle != "" && row.Agreement != of {
				const message = "it shares its offer with agreement %s, which must stay: %s"
				obstacle = fmt.Sprintf(message, wire.Quote(row.AgreementID), obstacle)
			}
			d.Obstacle = cmp.Or(d.Obstacle, obstacle)
		}
		all = append(all, d)
	}
	return all, nil
}

func (s *set) obstacleOf(row *storage.AgreementRow, known *cases.Book, open *types.Case) string {
	switch hold := known.HoldOn(row.Agreement); {
	case hold != nil:
		return fmt.Sprintf("it is held by %s", wire.Quote(hold.By))
	case row.IsInUse():
		return fmt.Sprintf("its use window is open until %s", row.UseExpiresAt)
	case open != nil:
		return fmt.Sprintf("it has an open case, %s, of the kind %s", open.CaseID, open.Kind)
	case !slices.Contains(s.named, row):
		return "the filters do not choose every side of its fork"
	}
	return ""
}
