package archive

import (
	"cmp"
	"context"
	"slices"
	"time"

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
	// Doubted has the first agreements that are untrusted, fell back or are forked.
	Doubted []Standing
	// MoreDoubted counts the others.
	MoreDoubted int64
	Coverage    Coverage
	Dating      Dating

	NewestAt time.Time // of the latest snapshot that counts
	Head     string    // "" after damage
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
	survey := newSurvey(filter, true)
	err := survey.run(ctx, a, roots, func(one *surveyed) error {
		copies, err := addTo(one, filter, total, principals, months)
		o.addCases(one, copies)
		if one.named && one.trust == Trusted {
			o.Dating.add(one.view)
		}
		return err
	})
	o.Coverage = survey.coverage
	o.Total, o.Principals, o.Months = total.only(o.Coverage), principals.finish(o.Coverage), months.finish(o.Coverage)
	slices.SortStableFunc(o.Principals, worstFirst)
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
	if over.Item != nil {
		o.Over = keepWorst(o.Over, one.describe(over), func(c ReportedCopy) int64 { return c.SecondsOver })
	}
	if overdue.Item != nil {
		o.Overdue = keepWorst(o.Overdue, one.describe(overdue), func(c ReportedCopy) int64 { return c.SecondsOverdue })
	}
}

func keepWorst(cases []ReportedCopy, next ReportedCopy, extent func(ReportedCopy) int64) []ReportedCopy {
	cases = append(cases, next)
	slices.SortStableFunc(cases, func(a, b ReportedCopy) int { return cmp.Compare(extent(b), extent(a)) })
	return cases[:min(len(cases), overviewCases)]
}

var answersWorstFirst = []Answer{AnswerExceeded, AnswerCannotTell, AnswerOtherFindings, AnswerPending, AnswerNothingReported, AnswerNotCovered, AnswerWithin}

func worstFirst(a, b Group) int {
	return cmp.Or(
		cmp.Compare(slices.Index(answersWorstFirst, a.Answer), slices.Index(answersWorstFirst, b.Answer)),
		cmp.Compare(b.CopiesOver, a.CopiesOver), cmp.Compare(b.WorstSecondsOver, a.WorstSecondsOver),
		cmp.Compare(b.Overdue, a.Overdue), cmp.Compare(b.Findings, a.Findings), cmp.Compare(b.Copies, a.Copies),
	)
}
