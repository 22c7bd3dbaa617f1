package query

import (
	"cmp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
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
		return each(types.Conflicts{
			Origin: row.Origin, ServiceID: row.ServiceID, AgreementID: row.AgreementID,
			SnapshotID: a.Current.Snapshot.String(), Divergences: a.Divergences,
			Unresolved: unresolvedOf(found.unresolved), Findings: findingsOf(found.findings),
		})
	})
	return scan.Coverage, err
}

// unresolvedOf returns items as the metrics have them, and in their order.
func unresolvedOf(items []*storage.Item) (all []metrics.Unresolved) {
	for _, item := range items {
		one := metrics.Unresolved{EventID: item.About, Reasons: strings.Split(item.Reasons, ",")}
		if item.CopyID != "" {
			one.CopyID = new(item.CopyID)
		}
		all = append(all, one)
	}
	slices.SortStableFunc(all, func(a, b metrics.Unresolved) int { return cmp.Compare(a.EventID, b.EventID) })
	return all
}

// findingsOf is unresolvedOf for findings.
func findingsOf(items []*storage.Item) (all []metrics.Finding) {
	for _, item := range items {
		kind := metrics.FindingKind(item.Kind)
		all = append(all, metrics.Finding{Kind: kind, Subject: item.About, Seconds: item.Seconds, Count: item.Count})
	}
	slices.SortStableFunc(all, func(a, b metrics.Finding) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
	})
	return all
}
