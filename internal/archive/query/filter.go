package query

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// criterion is one thing that a filter asks of an agreement row.
type criterion struct {
	name, value string
	holds       func(*storage.AgreementRow) bool
}

type criteria []criterion

func criteriaOf(f types.Filter) criteria {
	type row = storage.AgreementRow
	prefix := func(r *row) string { return address.URL(f.ResourcePrefix, wire.Origin(r.Origin)) }
	all := criteria{
		{"origin", f.Origin, func(r *row) bool { return address.Same(wire.Origin(r.Origin), wire.Origin(f.Origin)) }},
		{"service", f.ServiceID, func(r *row) bool { return r.ServiceID == f.ServiceID }},
		{"client", f.ClientID, func(r *row) bool { return r.ClientID == f.ClientID }},
		{"principal", f.PrincipalID, func(r *row) bool { return r.PrincipalID == f.PrincipalID }},
		{"agreement", f.AgreementID, func(r *row) bool { return r.AgreementID == f.AgreementID }},
		{"resource", f.ResourcePrefix, func(r *row) bool { return strings.HasPrefix(r.ResourceURL, prefix(r)) }},
	}
	return slices.DeleteFunc(all, func(c criterion) bool { return c.value == "" })
}

// pick returns the rows that meet every criterion.
func (all criteria) pick(rows []*storage.AgreementRow) (named []*storage.AgreementRow) {
	for _, row := range rows {
		if !slices.ContainsFunc(all, func(c criterion) bool { return !c.holds(row) }) {
			named = append(named, row)
		}
	}
	return named
}

// mayConcern reports whether a filter could let through an agreement of which only the name is
// known. One with no id passes only a filter that names none.
func mayConcern(f types.Filter, of storage.Agreement) bool {
	return (f.Origin == "" || address.Same(wire.Origin(of.Origin), wire.Origin(f.Origin))) &&
		(f.ServiceID == "" || f.ServiceID == of.ServiceID) && (f.AgreementID == "" || f.AgreementID == of.AgreementID)
}

// dateRange is a filter's range of dates. The zero value spans all time.
type dateRange struct{ from, before time.Time }

func rangeOf(f types.Filter) dateRange { return dateRange{f.From, f.Before} }

func (r dateRange) spans(at wire.Time) bool {
	return !at.Std().Before(r.from) && (r.before.IsZero() || at.Std().Before(r.before))
}

// period is a stretch of time, with both its ends.
type period struct{ from, to wire.Time }

// overlaps reports whether a period starts in the range, or lasts into it.
func (r dateRange) overlaps(p period) bool {
	startsEarlier := p.from.Std().Before(r.from)
	return r.spans(p.from) || startsEarlier && p.to >= wire.TimeOf(r.from)
}

// heldPeriod returns the time for which a copy may have been held. One whose write is not
// in view dates from the receipt. One with no end is held for good. An unresolved one's
// end is in doubt up to its latest report.
func (v *View) heldPeriod(c *storage.Item) period {
	held := period{cmp.Or(c.AcquiredAt, v.madeAt()), c.EndedAt}
	switch {
	case c.EndedAt == 0:
		held.to = storage.Newest
	case c.Kind == string(metrics.CopyUnresolved):
		held.to = c.Deadline.Add(wire.Seconds(c.Seconds))
	}
	return held
}

// claimants returns the snapshots that between them show every copy that is claimed:
// also in a newer one that is refused, or in one that a later has dropped.
func (a *Agreement) claimants() (views []*View, err error) {
	if !a.forked() {
		return slices.Compact([]*View{a.Current, a.newest}), nil
	}
	haveSameCopies := func(x, y *storage.Summary) bool {
		return derive.IsComplete(x) && derive.IsComplete(y) && x.AgreementRow == y.AgreementRow &&
			x.LastDetail == y.LastDetail
	}
	for _, summary := range slices.CompactFunc(slices.Clone(a.History), haveSameCopies) {
		v, err := a.View(summary)
		if err != nil {
			return nil, err
		}
		views = append(views, v)
	}
	return views, nil
}

// claimedPeriods returns the time for which each claimed copy was held. Where an
// earlier snapshot has no end for a copy, a later one's end settles it.
func (a *Agreement) claimedPeriods() ([]period, error) {
	claimants, err := a.claimants()
	if err != nil {
		return nil, err
	}
	type copyKey struct {
		event    string
		acquired wire.Time
	}
	ended := map[copyKey]bool{}
	periods := map[period]bool{}
	for _, v := range slices.Backward(claimants) {
		items, err := a.q.items(v)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			key := copyKey{item.About, item.AcquiredAt}
			if item.Class != storage.CopyItem || item.EndedAt == 0 && ended[key] {
				continue
			}
			periods[v.heldPeriod(item)] = true
			ended[key] = item.EndedAt != 0 && v.Trust != types.Untrusted || ended[key]
		}
	}
	return slices.Collect(maps.Keys(periods)), nil
}
