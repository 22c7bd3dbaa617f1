package archive

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// overviewCases is the length of an overview's lists of cases.
const overviewCases = 20

// Overview is what the page of a portfolio shows, all from one reading of the archive.
type Overview struct {
	Total Group
	// Principals has one group for each, the worst first.
	Principals []Group
	// Months has one for each principal and month, in that order.
	Months []Group
	// Over and Overdue have the worst such copy of each of the worst agreements.
	Over, Overdue []ReportedCopy
	// Stale has the same for the copies whose evidence stops before their deadline.
	Stale []ReportedCopy
	// Doubted has the first agreements that are untrusted, fell back or are forked.
	Doubted []Standing
	// MoreDoubted counts the others.
	MoreDoubted int64
	Coverage    Coverage
	Dating      Dating

	NewestAt time.Time // of the latest snapshot that counts
	Head     string    // "" after damage

	open []openCopy // those that go stale first
}

type openCopy struct {
	ReportedCopy
	open openDeadline
}

// Dating counts agreements by what dates the snapshot that counts. It is all zero
// without a trust file.
type Dating struct {
	// Unstamped counts those with no trusted stamp.
	Unstamped int64
	// OnStamp counts those signed with a compromised key, and stamped before it was lost.
	OnStamp int64
	// OnService counts those where only the service says that such a key signed in time.
	OnService int64
}

func (d *Dating) add(v *view) {
	if v.stamp == nil {
		d.Unstamped++
	}
	onService := slices.ContainsFunc(v.Compromised, func(c rules.Compromise) bool { return c.RestsOn == rules.RestsOnService })
	switch {
	case onService:
		d.OnService++
	case len(v.Compromised) > 0:
		d.OnStamp++
	}
}

// Overview sums a portfolio. Nil roots refuse nothing. After damage it returns
// what it can, with the error.
func (a *Archive) Overview(ctx context.Context, roots *trust.Roots, filter Filter) (*Overview, error) {
	o := new(Overview)
	total, principals, months := newGrouping(), newGrouping(ByPrincipal), newGrouping(ByPrincipal, ByMonth)
	survey := newAnswerSurvey(filter)
	err := survey.run(ctx, a, roots, func(one *surveyed) error {
		copies, err := addTo(one, filter, total, principals, months)
		o.addCases(one, copies)
		if one.named && one.trust == Trusted {
			o.Dating.add(one.view)
		}
		return err
	})
	o.Coverage = survey.coverage
	o.Total, o.Principals, o.Months = total.only(survey), principals.finish(survey), months.finish(survey)
	slices.SortStableFunc(o.Principals, worstFirst)
	for _, c := range o.open {
		if !survey.horizon.passed(c.open).IsZero() {
			o.Stale = append(o.Stale, c.ReportedCopy)
		}
	}
	if err == nil {
		o.Head = survey.last.Head().String()
	}
	return o, err
}

func (o *Overview) addCases(one *surveyed, copies []heldCopy) {
	switch doubted := !one.counts() || one.fellBack() || len(one.divergences) > 0; {
	case doubted && one.named && len(o.Doubted) < overviewCases:
		o.Doubted = append(o.Doubted, newStanding(one.q.agreement(one.standing), one.divergences))
	case doubted:
		o.MoreDoubted++
	}
	if taken := one.SnapshotAt.Std(); one.counts() && taken.After(o.NewestAt) {
		o.NewestAt = taken
	}
	var over, overdue heldCopy
	slices.SortFunc(copies, byEvent)
	for _, c := range copies {
		if c.Seconds > 0 && (over.Item == nil || c.Seconds > over.Seconds) {
			over = c
		}
		if c.secondsOverdue > overdue.secondsOverdue {
			overdue = c
		}
	}
	if first := firstOpenDeadline(copies); first != (openDeadline{}) {
		c := copies[slices.IndexFunc(copies, func(c heldCopy) bool { return c.open == first })]
		o.open = keepWorst(o.open, openCopy{one.describe(c), first}, func(c openCopy) int64 { return -int64(c.open.staleAfter) })
	}
	if over.Item != nil {
		o.Over = keepWorst(o.Over, one.describe(over), func(c ReportedCopy) int64 { return c.SecondsOver })
	}
	if overdue.Item != nil {
		o.Overdue = keepWorst(o.Overdue, one.describe(overdue), func(c ReportedCopy) int64 { return c.SecondsOverdue })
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

// worstFirst ranks companies by what is their own alone.
func worstFirst(a, b Group) int {
	heldByA, heldByB := a.Held(), b.Held()
	return cmp.Or(
		answer.Compare(a.ownAnswer, b.ownAnswer),
		cmp.Compare(heldByB.Over, heldByA.Over),
		cmp.Compare(b.WorstSecondsOver, a.WorstSecondsOver),
		cmp.Compare(heldByB.Overdue, heldByA.Overdue),
		cmp.Compare(b.Findings-b.FindingsOfOthers, a.Findings-a.FindingsOfOthers),
		cmp.Compare(b.Copies, a.Copies),
	)
}
