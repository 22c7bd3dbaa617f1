package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Impact is what a change to the trust file would cost.
type Impact struct {
	Snapshots int `json:"snapshots"` // all in the archive
	// Falling counts those that are accepted today, and would be refused.
	Falling    int `json:"snapshots_falling"`
	Agreements int `json:"agreements"`
	// FallingBack counts the agreements that would use an older snapshot than today.
	FallingBack int `json:"agreements_falling_back"`
	// Lost counts those that have an accepted snapshot, and would have none.
	Lost int `json:"agreements_falling"`
	// Rising counts the snapshots that would be accepted again.
	Rising int `json:"snapshots_rising"`
	// LosingDate counts those that a trusted stamp dates today, and that would have a later date or none.
	LosingDate int `json:"snapshots_losing_date,omitzero"`
	// BreachesLeaving counts the findings that today's answers have, and those after the
	// change would lack: no snapshot is accepted, or the one that is shows no such finding.
	BreachesLeaving int `json:"breaches_leaving"`
	// BreachesEntering counts those that only the answers after the change would have.
	BreachesEntering int `json:"breaches_entering"`
	// Leaving has the largest count first.
	Leaving []Breaches `json:"leaving"`
}

// Breaches counts the findings of one kind in one principal's agreements.
type Breaches struct {
	PrincipalID string              `json:"principal_id"`
	Kind        metrics.FindingKind `json:"kind"`
	Count       int                 `json:"count"`
}

// ImpactOf compares what two trust files accept. Neither may be nil.
func ImpactOf(
	ctx context.Context, archive storage.Backend, today, proposed *trust.Roots, decisions ...types.Decision,
) (Impact, error) {
	now := Start(ctx, archive, today, decisions...)
	if now.Err != nil {
		return Impact{}, now.Err
	}
	anchors := derive.Anchors(proposed)
	then := New(now.Rows, derive.NewVerifier(ctx, anchors, false), stamps.NewIndex(now.Rows, anchors))
	then.Known = now.Known
	c := trustChange{now: now, then: then, leaving: map[Breaches]int{}}
	err := now.EachRelated(c.addRelated)
	if err == nil {
		err = storage.AsError(then.faults, then.Stamps.Damage())
	}
	for breaches, count := range c.leaving {
		breaches.Count = count
		c.impact.Leaving = append(c.impact.Leaving, breaches)
	}
	slices.SortFunc(c.impact.Leaving, func(a, b Breaches) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.PrincipalID, b.PrincipalID), cmp.Compare(a.Kind, b.Kind))
	})
	return c.impact, err
}

// trustChange looks at each snapshot under two trust files.
type trustChange struct {
	now, then *Query
	impact    Impact
	leaving   map[Breaches]int // the keys have no Count
}

func (c *trustChange) addRelated(related *history.Related) error {
	before, err := c.now.agreements(related)
	if err != nil {
		return err
	}
	after, err := c.then.agreements(related)
	if err != nil {
		return err
	}
	summaries, err := related.Summaries(c.now.Rows)
	if err != nil {
		return err
	}
	for i, a := range before {
		if err := c.addSnapshots(a, after[i], related.OfAgreement(a.Current.Row.Agreement, summaries)); err != nil {
			return err
		}
		if err := c.addAgreement(a.Current, after[i].Current); err != nil {
			return err
		}
	}
	return nil
}

func (c *trustChange) addSnapshots(now, then *Agreement, summaries []*storage.Summary) error {
	for _, summary := range summaries {
		before, err := now.View(summary)
		if err != nil {
			return err
		}
		after, err := then.View(summary)
		if err != nil {
			return err
		}
		c.impact.Snapshots++
		if before.Stamp != nil && (after.Stamp == nil || after.Stamp.At > before.Stamp.At) {
			c.impact.LosingDate++
		}
		switch {
		case before.Trust == after.Trust:
		case after.Trust == types.Trusted:
			c.impact.Rising++
		default:
			c.impact.Falling++
		}
	}
	return nil
}

// addAgreement takes the snapshot that counts under each trust file.
func (c *trustChange) addAgreement(now, then *View) error {
	c.impact.Agreements++
	switch {
	case now.Trust != types.Trusted:
	case then.Trust != types.Trusted:
		c.impact.Lost++
	case storage.ByAge(then.Summary, now.Summary) < 0:
		c.impact.FallingBack++
	}
	before, err := c.now.breachesIn(now)
	if err != nil {
		return err
	}
	after, err := c.then.breachesIn(then)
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
	return err
}

// breach identifies a finding across the snapshots of one agreement.
type breach struct {
	principal string
	kind      metrics.FindingKind
	subject   string
}

// breachesIn returns the findings of a snapshot, if it is trusted.
func (q *Query) breachesIn(v *View) (breaches map[breach]bool, err error) {
	if v.Trust != types.Trusted {
		return nil, nil
	}
	findings, err := q.Findings(v)
	for _, finding := range findings {
		put(&breaches, breach{v.Row.PrincipalID, metrics.FindingKind(finding.Kind), finding.About}, true)
	}
	return breaches, err
}
