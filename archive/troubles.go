package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// troubles is what is wrong in one snapshot, in no order.
type troubles struct{ unresolved, findings, gaps []*storage.Item }

// troubles adds to what was recorded the findings that depend on the trust file.
func (q *inquiry) troubles(v *view) (t troubles, err error) {
	t.findings, err = q.signedAfterWithdrawal(v)
	if err != nil || v.Unresolved+v.Findings+v.Gaps == 0 {
		return t, err
	}
	items, err := q.items(v)
	for _, item := range items {
		switch item.Class {
		case storage.UnresolvedItem:
			t.unresolved = append(t.unresolved, item)
		case storage.FindingItem:
			t.findings = append(t.findings, item)
		case storage.GapItem:
			t.gaps = append(t.gaps, item)
		}
	}
	return t, err
}

// findingsOfOthers counts the findings that are not the agent's.
func (t troubles) findingsOfOthers() (count int64) {
	for _, finding := range t.findings {
		if metrics.FindingKind(finding.Kind).Party() != metrics.Agent {
			count++
		}
	}
	return count
}

// mayHideCopies reports whether content may have been held at times that no copy
// shows: it was never reported, or its deletion was dated back.
func (t troubles) mayHideCopies() bool {
	return slices.ContainsFunc(t.gaps, func(gap *storage.Item) bool {
		return metrics.GapKind(gap.Kind) != metrics.RetentionRestarted
	})
}
