package query

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Groups sums the agreements by one or more dimensions.
func Groups(q *Query, filter types.Filter, by ...types.Dimension) (*types.Grouped, error) {
	groups, total, scan := newGrouping(by...), newGrouping(), NewScan(filter, ByHolding)
	err := scan.Run(q, func(a *Agreement) error {
		_, err := a.addTo(rangeOf(filter), groups, total)
		return err
	})
	return &types.Grouped{Groups: groups.finish(scan), Total: total.only(scan), Coverage: scan.Coverage}, err
}

// grouping is the groups of some dimensions, while they are summed.
type grouping struct {
	by      []types.Dimension
	tallies map[types.GroupKey]*groupTally
}

func newGrouping(by ...types.Dimension) *grouping {
	return &grouping{types.WithOrigin(by), map[types.GroupKey]*groupTally{}}
}

func (g *grouping) tallyOf(row *storage.AgreementRow, at wire.Time) *groupTally {
	var key types.GroupKey
	for _, dimension := range g.by {
		switch dimension {
		case types.ByPrincipal:
			key.PrincipalID = row.PrincipalID
		case types.ByClient:
			key.ClientID = row.ClientID
		case types.ByResource:
			key.ResourceURL = row.ResourceURL
		case types.ByMonth:
			key.Month = at.Std().Format("2006-01")
		case types.ByQuarter:
			key.Quarter = fmt.Sprintf("%d-Q%d", at.Std().Year(), (at.Std().Month()+2)/3)
		case types.ByOrigin:
			key.Origin = row.Origin
		case types.ByService:
			key.ServiceID = row.ServiceID
		}
	}
	if g.tallies[key] == nil {
		g.tallies[key] = &groupTally{group: types.Group{GroupKey: key}}
	}
	return g.tallies[key]
}

// addTo adds the agreement to each grouping, and returns the copies that their answers cover.
func (a *Agreement) addTo(dates dateRange, groupings ...*grouping) ([]heldCopy, error) {
	v := a.Current
	copies, err := a.copies(dates)
	if err != nil {
		return nil, err
	}
	found, err := a.q.issues(v)
	if err != nil {
		return nil, err
	}
	// A month whose copies are left out for lack of trust, or by a fork, must not read as clean.
	claimed := []period{{v.madeAt(), v.madeAt()}}
	if a.isDoubted() || len(a.others) > 0 {
		held, err := a.claimedPeriods()
		if err != nil {
			return nil, err
		}
		claimed = append(claimed, held...)
	}
	claimed = append(claimed, a.untoldPeriods()...)
	if found.mayHideCopies() {
		claimed = append(claimed, period{v.madeAt(), v.SnapshotAt})
	}
	for _, g := range groupings {
		for _, held := range claimed {
			if !g.covers(dates, held) {
				continue
			}
			for _, other := range a.others {
				g.tallyOf(other, held.from).answer.Doubt(answer.Forks, true)
			}
			if a.named {
				g.tallyOf(v.Row, held.from).addPart(a, found)
			}
		}
		if a.named && dates.spans(v.madeAt()) {
			g.tallyOf(v.Row, v.madeAt()).addAgreement(a, found)
		}
		for _, c := range copies {
			if held := v.heldPeriod(c.Item); g.covers(dates, held) {
				tally := g.tallyOf(v.Row, held.from)
				tally.addPart(a, found)
				tally.addCopy(c)
			}
		}
	}
	return copies, nil
}

// covers reports whether a group's answer takes in what was held then. A month's or a quarter's
// goes by acquisition alone, as its row does.
func (g *grouping) covers(dates dateRange, held period) bool {
	if slices.Contains(g.by, types.ByMonth) || slices.Contains(g.by, types.ByQuarter) {
		return dates.spans(held.from)
	}
	return dates.overlaps(held)
}

// finish returns the groups in the order of their keys.
func (g *grouping) finish(s *Scan) []types.Group {
	groups := make([]types.Group, 0, len(g.tallies))
	for _, tally := range g.tallies {
		groups = append(groups, tally.finish(s))
	}
	slices.SortFunc(groups, func(a, b types.Group) int {
		order := 0
		for _, dimension := range g.by {
			order = cmp.Or(order, cmp.Compare(a.Of(dimension), b.Of(dimension)))
		}
		return order
	})
	return groups
}

// only returns the one group of a grouping without dimensions.
func (g *grouping) only(s *Scan) types.Group {
	isEmpty := len(g.tallies) == 0
	total := g.tallyOf(nil, 0)
	// A filter of verdicts may have kept these agreements from the sums.
	total.answer.Doubt(answer.Untrusted, s.Coverage.Untrusted > 0)
	total.answer.Doubt(answer.Fallbacks, s.Coverage.Fallbacks > 0)
	total.answer.Doubt(answer.Forks, s.Coverage.Forked > 0)
	total.answer.Doubt(answer.Outstanding, s.Coverage.Outstanding > 0)
	total.answer.Doubt(answer.BrokenChain, s.Coverage.BehindBreak > 0)
	total.answer.Doubt(answer.NoMatch, isEmpty)
	return total.finish(s)
}
