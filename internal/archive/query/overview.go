package query

import (
	"cmp"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// overviewCases is the length of an overview's lists of cases.
const overviewCases = 20

// Overview is what the page of a portfolio shows, all from one reading of the archive.
type Overview struct {
	Total types.Group
	// Principals has one group for each, the worst first.
	Principals []types.Group
	// Publishers has one for each service, by origin.
	Publishers []types.Group
	// Services has every one in the archive, whatever the filter.
	Services []types.Service
	// Months has one for each principal and month, in that order.
	Months []types.Group
	// Over and Overdue have the worst such copy of each of the worst agreements.
	Over, Overdue []types.ReportedCopy
	// Stale has the same for the copies whose evidence stops before their deadline.
	Stale []types.ReportedCopy
	// Doubted has the first agreements that are untrusted, fell back, are forked or are outstanding.
	Doubted []types.Current
	// MoreDoubted counts the others.
	MoreDoubted int64
	// Cases lists them all, open or not.
	Cases    types.Cases
	Coverage types.Coverage
	Dating   StampCounts

	NewestAt time.Time // of the latest snapshot that counts, or a shipment that vouches for one
	Head     string    // "" after damage

	open []openCopy // those that go stale first
}

type openCopy struct {
	copy types.ReportedCopy
	open OpenDeadline
}

// StampCounts counts agreements by what dates the snapshot that counts. It is all zero
// without a trust file.
type StampCounts struct {
	// Unstamped counts those with no trusted stamp.
	Unstamped int64
	// OnStamp counts those signed with a compromised key, and stamped before it was lost.
	OnStamp int64
	// OnService counts those where only the service says that such a key signed in time.
	OnService int64
}

func (d *StampCounts) add(v *View) {
	if v.Stamp == nil {
		d.Unstamped++
	}
	switch {
	case slices.ContainsFunc(v.compromised, func(c rules.Compromise) bool { return c.RestsOn == rules.RestsOnService }):
		d.OnService++
	case len(v.compromised) > 0:
		d.OnStamp++
	}
}

// OverviewOf sums a portfolio. The options bear on its cases alone. After damage it returns what it can, with the error.
func OverviewOf(q *Query, filter types.Filter, options types.CaseOptions) (*Overview, error) {
	o, scan := new(Overview), NewScan(filter, ByHolding)
	total, principals, months := newGrouping(), newGrouping(types.ByPrincipal),
		newGrouping(types.ByPrincipal, types.ByMonth)
	publishers := newGrouping(types.ByService)
	options.All = true
	search, err := newCaseSearch(q, scan, options)
	if err == nil {
		o.Services, err = Services(q)
	}
	if err == nil {
		_, err = search.finish(scan.Run(q, func(a *Agreement) error {
			copies, err := a.addTo(rangeOf(filter), total, principals, months, publishers)
			if err != nil {
				return err
			}
			o.addAgreement(a)
			o.addCopies(a, copies)
			return search.addAgreement(a)
		}))
		o.Cases = search.found
	}
	o.Publishers = publishers.finish(scan)
	o.Coverage, o.Head = scan.Coverage, scan.Head
	o.Total, o.Principals, o.Months = total.only(scan), principals.finish(scan), months.finish(scan)
	slices.SortStableFunc(o.Principals, principals.worstFirst)
	for _, c := range o.open {
		if !scan.Passed(c.open).IsZero() {
			o.Stale = append(o.Stale, c.copy)
		}
	}
	return o, err
}

func (o *Overview) addAgreement(a *Agreement) {
	switch {
	case a.isDoubted() && a.named && len(o.Doubted) < overviewCases:
		o.Doubted = append(o.Doubted, a.describe())
	case a.isDoubted():
		o.MoreDoubted++
	}
	if taken := a.freshAt.Std(); a.Current.counts() && taken.After(o.NewestAt) {
		o.NewestAt = taken
	}
	if a.named && a.Current.Trust == types.Trusted {
		o.Dating.add(a.Current)
	}
}

// addCopies offers an agreement's worst copy of each sort to the lists of cases.
func (o *Overview) addCopies(a *Agreement, copies []heldCopy) {
	if len(copies) == 0 {
		return
	}
	slices.SortFunc(copies, byEvent)
	over := slices.MaxFunc(copies, func(a, b heldCopy) int { return cmp.Compare(a.Seconds, b.Seconds) })
	if over.Seconds > 0 {
		o.Over = keepWorst(o.Over, a.describeCopy(over), func(c types.ReportedCopy) int64 { return c.SecondsOver })
	}
	late := slices.MaxFunc(copies, func(a, b heldCopy) int { return cmp.Compare(a.secondsOverdue, b.secondsOverdue) })
	if late.secondsOverdue > 0 {
		o.Overdue = keepWorst(o.Overdue, a.describeCopy(late), func(c types.ReportedCopy) int64 { return c.SecondsOverdue })
	}
	if first := firstOpenDeadline(copies); first != (OpenDeadline{}) {
		c := copies[slices.IndexFunc(copies, func(c heldCopy) bool { return c.open == first })]
		soonest := func(c openCopy) int64 { return -int64(c.open.staleAfter) }
		o.open = keepWorst(o.open, openCopy{a.describeCopy(c), first}, soonest)
	}
}

func keepWorst[T any](cases []T, next T, extent func(T) int64) []T {
	if len(cases) == overviewCases && extent(next) <= extent(cases[len(cases)-1]) {
		return cases
	}
	cases = append(cases, next)
	slices.SortStableFunc(cases, func(a, b T) int { return cmp.Compare(extent(b), extent(a)) })
	return cases[:min(len(cases), overviewCases)]
}

// worstFirst ranks companies by what is their own doing alone.
func (g *grouping) worstFirst(a, b types.Group) int {
	own := func(group types.Group) metrics.Answer { return g.tallies[group.GroupKey].answer.Own().Answer() }
	heldByA, heldByB := a.Held(), b.Held()
	return cmp.Or(
		answer.Compare(own(a), own(b)),
		cmp.Compare(heldByB.Over, heldByA.Over),
		cmp.Compare(b.WorstSecondsOver, a.WorstSecondsOver),
		cmp.Compare(heldByB.Overdue, heldByA.Overdue),
		cmp.Compare(b.Findings-b.FindingsOfOthers, a.Findings-a.FindingsOfOthers),
		cmp.Compare(b.Copies, a.Copies),
	)
}
