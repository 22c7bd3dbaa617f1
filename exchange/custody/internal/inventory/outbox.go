package inventory

import (
	"iter"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Waiting is a report that has not been acknowledged.
type Waiting struct {
	journal.Report
	Owner *Copy
}

// Outbox yields the waiting reports, oldest first.
func (inv *Inventory) Outbox() iter.Seq[Waiting] {
	return func(yield func(Waiting) bool) {
		for next := inv.outbox.Front(); next != nil && yield(next.Value.(Waiting)); next = next.Next() {
		}
	}
}

// Pending counts the waiting reports.
func (inv *Inventory) Pending() int { return len(inv.pending) }

// IsPending reports whether a report still waits.
func (inv *Inventory) IsPending(event wire.ID) bool { return inv.pending[event] != nil }

// NextReport finds the oldest report that may be sent: it was not just refused, its time has come, and the collector
// has the earlier reports of its copy and the write of its parent.
func (inv *Inventory) NextReport(now wire.Time, refused map[wire.ID]bool) (Waiting, bool) {
	hasEarlier := map[*Copy]bool{}
	for next := range inv.Outbox() {
		parent := next.Owner.ParentCopy
		followsAnother := hasEarlier[next.Owner] || parent != nil && inv.IsPending(parent.Write.EventID)
		if !followsAnother && !refused[next.EventID] && next.OccurredAt <= now {
			return next, true
		}
		hasEarlier[next.Owner] = true
	}
	return Waiting{}, false
}

// Together returns every report that waits, oldest first, if they are few and the time of each has come. In that order,
// each follows those that it names.
func (inv *Inventory) Together(now wire.Time, most int) (reports []Waiting) {
	for next := range inv.Outbox() {
		if next.OccurredAt > now || len(reports) == most {
			return nil
		}
		reports = append(reports, next)
	}
	return reports
}
