package archive

import (
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

func (d *derivation) addItems(measured *metrics.Measurement) {
	troubles := d.countTroubles(measured.Figures)
	for c := range measured.Copies() {
		if c.EndedAt.IsZero() {
			d.NotEnded++
		}
	}
	d.items = func(yield func(*storage.Item) bool) {
		for _, item := range troubles {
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

// countTroubles returns the unresolved copies, the findings and the gaps.
func (d *derivation) countTroubles(figures *metrics.Figures) (items []*storage.Item) {
	for _, unresolved := range figures.Unresolved {
		item := &storage.Item{Class: storage.UnresolvedItem, About: unresolved.EventID, Reasons: strings.Join(unresolved.Reasons, ",")}
		if unresolved.CopyID != nil {
			item.CopyID = *unresolved.CopyID
		}
		items = append(items, item)
		d.Unresolved++
	}
	for _, finding := range figures.Findings {
		if finding.Kind == metrics.SignedAfterWithdrawal {
			continue
		}
		items = append(items, &storage.Item{Class: storage.FindingItem, Kind: string(finding.Kind), About: finding.Subject, Seconds: finding.Seconds, Count: finding.Count})
		d.Findings++
	}
	for _, gap := range figures.Gaps {
		items = append(items, &storage.Item{Class: storage.GapItem, Kind: string(gap.Kind), Seconds: gap.Seconds, Count: gap.Count})
		d.Gaps++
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
