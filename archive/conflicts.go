package archive

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Conflicts is what is wrong with one agreement.
type Conflicts struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	// Unresolved and Findings are those of SnapshotID, the newest.
	SnapshotID  string               `json:"snapshot_id"`
	Unresolved  []metrics.Unresolved `json:"unresolved"`
	Findings    []metrics.Finding    `json:"findings"`
	Divergences []Divergence         `json:"divergences"` // among all its snapshots
}

// Conflicts calls each for every agreement that has any, and stops at its error.
// It does not look at trust.
func (a *Archive) Conflicts(ctx context.Context, each func(Conflicts) error) error {
	return a.inquire(ctx, nil, func(q *inquiry, f *family) error {
		divergences, all, err := q.divergences(f)
		if err != nil {
			return err
		}
		latest, err := f.summariesAround(q.rows, storage.Newest)
		if err != nil {
			return err
		}
		for _, newest := range f.newestOfEach(latest) {
			subject := f.subjectOf(newest)
			items, err := q.items(&view{Summary: newest, subject: subject})
			if err != nil {
				return err
			}
			found := Conflicts{Origin: subject.Origin, ServiceID: subject.ServiceID, AgreementID: subject.AgreementID, SnapshotID: newest.Snapshot.String()}
			found.Unresolved, found.Findings = conflictsAmong(items)
			found.Divergences = divergencesOf(divergences, f.ofAgreement(subject.Agreement, all))
			if len(found.Unresolved)+len(found.Findings)+len(found.Divergences) == 0 {
				continue
			}
			if err := each(found); err != nil {
				return err
			}
		}
		return nil
	})
}

// conflictsAmong returns them in the order of the metrics.
func conflictsAmong(items []*storage.Item) (unresolved []metrics.Unresolved, findings []metrics.Finding) {
	for _, item := range items {
		switch item.Class {
		case storage.FindingItem:
			findings = append(findings, metrics.Finding{Kind: metrics.FindingKind(item.Kind), Subject: item.About, Seconds: item.Seconds, Count: item.Count})
		case storage.UnresolvedItem:
			one := metrics.Unresolved{EventID: item.About, Reasons: strings.Split(item.Reasons, ",")}
			if item.CopyID != "" {
				one.CopyID = new(item.CopyID)
			}
			unresolved = append(unresolved, one)
		}
	}
	slices.SortStableFunc(unresolved, func(a, b metrics.Unresolved) int { return cmp.Compare(a.EventID, b.EventID) })
	slices.SortStableFunc(findings, func(a, b metrics.Finding) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
	})
	return unresolved, findings
}
