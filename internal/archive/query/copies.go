package query

import (
	"cmp"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// EachCopy calls each for every copy that was acquired in the filter's range, and returns their total.
func EachCopy(q *Query, filter types.Filter, each func(types.ReportedCopy) error) (types.Group, types.Coverage, error) {
	total, scan := newGrouping(), NewScan(filter, ByHolding)
	err := scan.Run(q, func(a *Agreement) error {
		copies, err := a.addTo(rangeOf(filter), total)
		copies = slices.DeleteFunc(copies, func(c heldCopy) bool { return c.fromEarlier })
		slices.SortFunc(copies, byEvent)
		for _, c := range copies {
			described := a.describeCopy(c)
			if !filter.HasCopy(described) {
				continue
			}
			if err := each(described); err != nil {
				return err
			}
		}
		return err
	})
	return total.only(scan), scan.Coverage, err
}

// heldCopy is a copy, with what its agreement's findings add.
type heldCopy struct {
	*storage.Item
	secondsOverdue int64
	open           OpenDeadline
	// fromEarlier says that it was acquired before the filter's range of dates.
	fromEarlier bool
}

// counts returns the counts of this one copy.
func (c heldCopy) counts() metrics.CopyCounts {
	oneIf := func(applies bool) int64 {
		if applies {
			return 1
		}
		return 0
	}
	return metrics.CopyCounts{
		Copies: 1, Over: oneIf(c.Seconds > 0), Overdue: oneIf(c.secondsOverdue > 0),
		Unresolved: oneIf(c.Kind == string(metrics.CopyUnresolved)), NotEnded: oneIf(c.EndedAt == 0),
	}
}

// byEvent orders copies whatever the order of import, even if two agents use one event id.
func byEvent(a, b heldCopy) int {
	return cmp.Or(
		cmp.Compare(a.About, b.About), cmp.Compare(a.CopyID, b.CopyID), cmp.Compare(a.AcquiredAt, b.AcquiredAt),
		cmp.Compare(a.EndedAt, b.EndedAt), cmp.Compare(a.Seconds, b.Seconds), cmp.Compare(a.Kind, b.Kind),
	)
}

// copies returns those that count, and were held in a range of dates.
func (a *Agreement) copies(dates dateRange) (copies []heldCopy, err error) {
	v := a.Current
	if !a.named || !v.counts() || v.Copies == 0 {
		return nil, nil
	}
	items, err := a.q.items(v)
	endMissing := map[string]bool{}
	for _, item := range items {
		if item.Class == storage.FindingItem && item.Kind == string(metrics.EndMissing) {
			endMissing[item.About] = true
		}
	}
	for _, item := range items {
		held := v.heldPeriod(item)
		if item.Class != storage.CopyItem || !dates.overlaps(held) {
			continue
		}
		c := heldCopy{Item: item, open: v.openDeadline(item), fromEarlier: !dates.spans(held.from)}
		// The finding may be of another agent's copy with the same event id.
		owed := item.Deadline != 0 && item.EndedAt == 0 && rules.Overdue(v.SnapshotAt, item.Deadline, v.ReportDeadline)
		if owed && endMissing[item.About] {
			c.secondsOverdue = int64(v.SnapshotAt - item.Deadline)
		}
		copies = append(copies, c)
	}
	return copies, err
}

func (a *Agreement) describeCopy(c heldCopy) types.ReportedCopy {
	v, row := a.Current, a.Current.Row
	described := types.ReportedCopy{
		Origin: row.Origin, ServiceID: row.ServiceID, AgreementID: row.AgreementID,
		PrincipalID: row.PrincipalID, ClientID: row.ClientID, Signer: a.q.signer(v), ResourceURL: row.ResourceURL,
		EventID: c.About, State: metrics.CopyState(c.Kind),
		AcquiredAt: timeOrNil(c.AcquiredAt), Deadline: timeOrNil(c.Deadline), EndedAt: timeOrNil(c.EndedAt),
		SecondsOver: c.Seconds, SecondsOverdue: c.secondsOverdue,
		SnapshotID: v.Snapshot.String(), SnapshotAt: v.SnapshotAt.Std(), Trust: v.Trust,
		FellBack: a.fellBack(), Forked: a.forked(),
	}
	if c.CopyID != "" {
		described.CopyID = new(c.CopyID)
	}
	return described
}

func timeOrNil(t wire.Time) *time.Time {
	if t == 0 {
		return nil
	}
	return new(t.Std())
}
