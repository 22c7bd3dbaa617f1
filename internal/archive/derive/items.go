package derive

import (
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// addItems sets the items, and counts them.
func (d *Rows) addItems(measured *metrics.Measurement) {
	issues := d.countIssues(measured.Figures)
	for c := range measured.Copies() {
		if c.EndedAt.IsZero() {
			d.Figures.NotEnded++
		}
	}
	d.Items = func(yield func(*storage.Item) bool) {
		for _, item := range issues {
			if !yield(item) {
				return
			}
		}
		for c := range measured.Copies() {
			if !yield(copyItem(c)) {
				return
			}
		}
	}
}

// countIssues returns those that are recorded.
func (d *Rows) countIssues(figures *metrics.Figures) []*storage.Item {
	dependsOnTrust := func(item *storage.Item) bool { return item.Kind == string(metrics.SignedAfterWithdrawal) }
	items := slices.DeleteFunc(Issues(figures), dependsOnTrust)
	d.Figures.Unresolved, d.Format2.Gaps = int64(len(figures.Unresolved)), int64(len(figures.Gaps))
	d.Figures.Findings = int64(len(items)) - d.Figures.Unresolved - d.Format2.Gaps
	return items
}

// Issues returns the unresolved copies, the findings and the gaps.
func Issues(figures *metrics.Figures) (items []*storage.Item) {
	for _, unresolved := range figures.Unresolved {
		item := &storage.Item{Class: storage.UnresolvedItem, About: unresolved.EventID}
		item.Reasons = strings.Join(unresolved.Reasons, ",")
		if unresolved.CopyID != nil {
			item.CopyID = *unresolved.CopyID
		}
		items = append(items, item)
	}
	for _, f := range figures.Findings {
		items = append(items, &storage.Item{
			Class: storage.FindingItem, Kind: string(f.Kind), About: f.Subject, Seconds: f.Seconds, Count: f.Count,
		})
	}
	for _, g := range figures.Gaps {
		items = append(items, &storage.Item{
			Class: storage.GapItem, Kind: string(g.Kind), Seconds: g.Seconds, Count: g.Count,
		})
	}
	return items
}

func copyItem(c metrics.Copy) *storage.Item {
	return &storage.Item{
		Class: storage.CopyItem, Kind: string(c.State), About: c.EventID, CopyID: c.CopyID, Seconds: c.SecondsOver,
		AcquiredAt: timeOrZero(c.AcquiredAt), Deadline: timeOrZero(c.Deadline), EndedAt: timeOrZero(c.EndedAt),
	}
}

func timeOrZero(t time.Time) wire.Time {
	if t.IsZero() {
		return 0
	}
	return wire.TimeOf(t)
}
