package archive

import (
	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
)

// troubles is what is wrong in one snapshot, in no order.
type troubles struct{ unresolved, findings, gaps []*record.Item }

// troubles adds to what was recorded the findings that depend on the trust file.
func (q *inquiry) troubles(v *view) (t troubles, err error) {
	t.findings, err = q.signedAfterWithdrawal(v)
	if err != nil || v.Unresolved+v.Findings+v.Gaps == 0 {
		return t, err
	}
	items, err := q.items(v)
	for _, item := range items {
		switch item.Class {
		case record.UnresolvedItem:
			t.unresolved = append(t.unresolved, item)
		case record.FindingItem:
			t.findings = append(t.findings, item)
		case record.GapItem:
			t.gaps = append(t.gaps, item)
		}
	}
	return t, err
}
