package archive

import (
	"cmp"
	"context"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Impact is what a change to the trust file would cost.
type Impact struct {
	Snapshots int `json:"snapshots"` // all in the archive
	// Falling counts those that stand today, and would not.
	Falling    int `json:"snapshots_falling"`
	Agreements int `json:"agreements"`
	// FallingBack counts the agreements that would count by an older snapshot than today.
	FallingBack int `json:"agreements_falling_back"`
	// Lost counts those that have a snapshot that stands, and would have none.
	Lost int `json:"agreements_falling"`
	// Rising counts the snapshots that would stand again.
	Rising int `json:"snapshots_rising"`
}

// Breaches counts the findings of one kind in one principal's agreements.
type Breaches struct {
	PrincipalID string              `json:"principal_id"`
	Kind        metrics.FindingKind `json:"kind"`
	Count       int                 `json:"count"`
}

// ImpactReport is an [Impact], and which breaches would leave the answers.
type ImpactReport struct {
	Impact
	// BreachesLeaving counts the findings that today's answers have, and those after the
	// change would lack: no snapshot stands, or the one that does shows no such finding.
	BreachesLeaving int `json:"breaches_leaving"`
	// BreachesEntering counts those that only the answers after the change would have.
	BreachesEntering int `json:"breaches_entering"`
	// Leaving has the largest count first.
	Leaving []Breaches `json:"leaving"`
}

// Impact compares what stands under two trust files. It changes nothing.
func (a *Archive) Impact(ctx context.Context, today, proposed *trust.Roots) (Impact, error) {
	report, err := a.ImpactReport(ctx, today, proposed)
	return report.Impact, err
}

// ImpactReport is [Archive.Impact] with the breaches by principal and kind.
func (a *Archive) ImpactReport(ctx context.Context, today, proposed *trust.Roots) (ImpactReport, error) {
	if today == nil || proposed == nil {
		return ImpactReport{}, errNoRoots
	}
	change := trustChange{leaving: map[Breaches]int{}}
	err := a.inquire(ctx, today, func(now *inquiry, f *family) error {
		if change.now == nil {
			anchors := anchorsOf(proposed)
			change.now = now
			change.then = newInquiry(newVerifying(ctx, anchors, false), now.rows, newStampBook(now.rows, anchors))
			change.then.files = now.files
		}
		summaries, err := f.summaries(now.rows)
		if err != nil {
			return err
		}
		for _, agreement := range f.agreements() {
			if err := change.addAgreement(f, f.ofAgreement(agreement, summaries)); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && change.then != nil {
		err = asError(append(change.then.faults, change.then.book.damage()...))
	}
	return change.report(), err
}

// trustChange looks at each snapshot under two trust files.
type trustChange struct {
	now, then *inquiry
	impact    ImpactReport
	leaving   map[Breaches]int // the keys have no Count
}

// addAgreement takes one agreement's summaries, oldest first.
func (c *trustChange) addAgreement(f *family, summaries []*storage.Summary) error {
	var countsNow, countsThen *view // nil if no snapshot stands
	fellBack := false
	for _, summary := range summaries {
		before, err := c.now.view(f.subjectOf(summary), summary)
		if err != nil {
			return err
		}
		after, err := c.then.view(f.subjectOf(summary), summary)
		if err != nil {
			return err
		}
		if before.trust == Trusted {
			countsNow = before
		}
		if after.trust == Trusted {
			countsThen = after
			fellBack = false
		}
		switch {
		case before.trust == after.trust:
		case after.trust == Trusted:
			c.impact.Rising++
		default:
			c.impact.Falling++
			fellBack = true
		}
	}
	c.impact.Snapshots += len(summaries)
	c.impact.Agreements += min(len(summaries), 1)
	if fellBack && countsThen == nil {
		c.impact.Lost++
	} else if fellBack {
		c.impact.FallingBack++
	}
	return c.addBreaches(countsNow, countsThen)
}

func (c *trustChange) addBreaches(countsNow, countsThen *view) error {
	before, err := c.now.breachesIn(countsNow)
	if err != nil {
		return err
	}
	after, err := c.then.breachesIn(countsThen)
	if err != nil {
		return err
	}
	for b := range before {
		if !after[b] {
			c.impact.BreachesLeaving++
			c.leaving[Breaches{PrincipalID: b.principal, Kind: b.kind}]++
		}
	}
	for b := range after {
		if !before[b] {
			c.impact.BreachesEntering++
		}
	}
	return nil
}

// breach identifies a finding across the snapshots of one agreement.
type breach struct {
	principal string
	kind      metrics.FindingKind
	subject   string
}

// breachesIn returns the findings of a snapshot, which may be nil.
func (q *inquiry) breachesIn(v *view) (map[breach]bool, error) {
	if v == nil {
		return nil, nil
	}
	troubles, err := q.troubles(v)
	breaches := map[breach]bool{}
	for _, finding := range troubles.findings {
		breaches[breach{v.subject.PrincipalID, metrics.FindingKind(finding.Kind), finding.About}] = true
	}
	return breaches, err
}

func (c *trustChange) report() ImpactReport {
	report := c.impact
	for breaches, count := range c.leaving {
		breaches.Count = count
		report.Leaving = append(report.Leaving, breaches)
	}
	slices.SortFunc(report.Leaving, func(a, b Breaches) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.PrincipalID, b.PrincipalID), cmp.Compare(a.Kind, b.Kind))
	})
	return report
}
