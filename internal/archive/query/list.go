package query

import (
	"cmp"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// EachSnapshot calls each for every snapshot that the filter lets through, by agreement
// and then oldest first. Each goes by its own verdict.
func EachSnapshot(q *Query, filter types.Filter, each func(types.Listed) error) (types.Coverage, error) {
	scan, dates := NewScan(filter, ByReceipt), rangeOf(filter)
	// A summary by itself is enough without a trust file, and spares verifying legacy snapshots.
	needsView := q.anchors != nil || dates != dateRange{}
	err := scan.eachRelated(q, func(related *history.Related, named []*storage.AgreementRow) error {
		chosen := history.Related{Rows: named}
		summaries, err := chosen.Summaries(q.Rows)
		if err != nil {
			return err
		}
		slices.SortStableFunc(summaries, func(a, b *storage.Summary) int {
			return chosen.RowOf(a).Compare(chosen.RowOf(b).Agreement)
		})
		for _, summary := range summaries {
			v := &View{Summary: summary, Row: chosen.RowOf(summary), Trust: types.TrustNotChecked}
			if needsView || q.Loader.IsOutdated(summary) {
				if v, err = q.View(v.Row, summary); err != nil {
					return err
				}
			}
			if listed := v.Listed(); dates.spans(v.madeAt()) && filter.HasVerdict(listed.RetentionVerdict()) {
				if err := each(listed); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return scan.Coverage, err
}

// Conflicts calls each for every agreement that has a divergence, an unresolved copy or a finding.
func Conflicts(q *Query, filter types.Filter, each func(types.Conflicts) error) (types.Coverage, error) {
	scan := NewScan(filter, ByAcquisition)
	err := scan.Run(q, func(a *Agreement) error {
		found, err := q.issues(a.Current)
		if err != nil || len(found.unresolved)+len(found.findings)+len(a.Divergences) == 0 {
			return err
		}
		row := a.Current.Row
		conflicts := types.Conflicts{
			Origin: row.Origin, ServiceID: row.ServiceID, AgreementID: row.AgreementID,
			SnapshotID: a.Current.Snapshot.String(), Divergences: a.Divergences,
		}
		for _, issue := range found.named() {
			addConflict(&conflicts, issue)
		}
		return each(conflicts)
	})
	return scan.Coverage, err
}

// addConflict adds an unresolved copy or a finding, as the metrics have it.
func addConflict(to *types.Conflicts, issue cases.Issue) {
	var p types.Problem
	issue.Describe(&p)
	switch p.Class {
	case storage.UnresolvedItem:
		unresolved := metrics.Unresolved{EventID: p.Subject, Reasons: p.Reasons}
		if p.CopyID != "" {
			unresolved.CopyID = &p.CopyID
		}
		to.Unresolved = append(to.Unresolved, unresolved)
	case storage.FindingItem:
		kind := metrics.FindingKind(p.Kind)
		to.Findings = append(to.Findings, metrics.Finding{Kind: kind, Subject: p.Subject, Seconds: p.Seconds, Count: p.Count})
	}
}

// Services lists those that have an agreement in the archive, in order.
func Services(q *Query) ([]types.Service, error) {
	if q.Err != nil {
		return nil, q.Err
	}
	seen := map[types.Service]bool{}
	err := storage.Each(q.Rows, func(row *storage.AgreementRow) error {
		seen[types.Service{Origin: row.Origin, ServiceID: row.ServiceID}] = true
		return nil
	})
	return inOrder(seen), err
}

func inOrder(services map[types.Service]bool) []types.Service {
	return slices.SortedFunc(maps.Keys(services), func(a, b types.Service) int {
		return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(a.ServiceID, b.ServiceID))
	})
}
