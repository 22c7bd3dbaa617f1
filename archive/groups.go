package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Dimension is something to group by.
type Dimension string

// The dimensions, each of which fills one member of a [GroupKey].
const (
	ByPrincipal Dimension = "principal"
	ByClient    Dimension = "client"
	ByResource  Dimension = "resource"
	ByMonth     Dimension = "month"
)

// Dimensions lists them all.
func Dimensions() []Dimension { return []Dimension{ByPrincipal, ByClient, ByResource, ByMonth} }

// Of returns the member of the key that a dimension fills.
func (k GroupKey) Of(dimension Dimension) string {
	switch dimension {
	case ByPrincipal:
		return k.PrincipalID
	case ByClient:
		return k.ClientID
	case ByResource:
		return k.ResourceURL
	}
	return k.Month
}

// Grouped is the result of [Archive.Groups].
type Grouped struct {
	Groups   []Group // by key, in the order of the dimensions
	Total    Group
	Coverage Coverage
}

// Groups sums the agreements by one or more dimensions. Nil roots refuse nothing.
// After damage it returns what it can, with the error.
func (a *Archive) Groups(ctx context.Context, roots *trust.Roots, filter Filter, by ...Dimension) (*Grouped, error) {
	for _, dimension := range by {
		if !slices.Contains(Dimensions(), dimension) {
			return nil, fmt.Errorf("archive: there is no dimension %q", dimension)
		}
	}
	groups, total := newGrouping(by...), newGrouping()
	survey := newAnswerSurvey(filter)
	err := survey.run(ctx, a, roots, func(one *surveyed) error {
		_, err := addTo(one, filter, groups, total)
		return err
	})
	return &Grouped{groups.finish(survey), total.only(survey), survey.coverage}, err
}

// grouping is the groups of some dimensions, while they are summed.
type grouping struct {
	by      []Dimension
	tallies map[GroupKey]*groupTally
}

func newGrouping(by ...Dimension) *grouping { return &grouping{by, map[GroupKey]*groupTally{}} }

func (g *grouping) tallyOf(subject *storage.AgreementRow, at wire.Time) *groupTally {
	var key GroupKey
	for _, dimension := range g.by {
		switch dimension {
		case ByPrincipal:
			key.PrincipalID = subject.PrincipalID
		case ByClient:
			key.ClientID = subject.ClientID
		case ByResource:
			key.ResourceURL = subject.ResourceURL
		case ByMonth:
			key.Month = at.Std().Format("2006-01")
		}
	}
	if g.tallies[key] == nil {
		g.tallies[key] = &groupTally{Group: Group{GroupKey: key}}
	}
	return g.tallies[key]
}

// addTo adds an agreement to each grouping, and returns the copies that their answers cover.
func addTo(one *surveyed, filter Filter, groupings ...*grouping) ([]heldCopy, error) {
	copies, err := one.copies(filter)
	if err != nil {
		return nil, err
	}
	troubles, err := one.q.troubles(one.view)
	if err != nil {
		return nil, err
	}
	// A month whose copies are left out for lack of trust, or by a fork, must not read as clean.
	claimed := []period{instant(one.madeAt())}
	if !one.counts() || one.fellBack() || len(one.divergences) > 0 || len(one.others) > 0 {
		held, err := one.claimedPeriods()
		if err != nil {
			return nil, err
		}
		claimed = append(claimed, held...)
	}
	if troubles.mayHideCopies() {
		claimed = append(claimed, period{one.madeAt(), one.SnapshotAt})
	}
	for _, g := range groupings {
		for _, held := range claimed {
			if !g.covers(filter, held) {
				continue
			}
			for _, other := range one.others {
				g.tallyOf(other, held.from).answer.Doubt(answer.Forks, true)
			}
			if one.named {
				g.tallyOf(one.subject, held.from).addPart(one, troubles)
			}
		}
		if one.named && filter.spans(one.madeAt()) {
			g.tallyOf(one.subject, one.madeAt()).addAgreement(one, troubles)
		}
		for _, c := range copies {
			if held := one.heldPeriod(c.Item); g.covers(filter, held) {
				tally := g.tallyOf(one.subject, held.from)
				tally.addPart(one, troubles)
				tally.addCopy(c)
			}
		}
	}
	return copies, nil
}

// covers reports whether a group's answer takes in what was held then. A month's
// goes by acquisition alone, as its row does.
func (g *grouping) covers(filter Filter, held period) bool {
	if slices.Contains(g.by, ByMonth) {
		return filter.spans(held.from)
	}
	return filter.overlaps(held)
}

func (g *grouping) finish(s *survey) []Group {
	groups := make([]Group, 0, len(g.tallies))
	for _, tally := range g.tallies {
		groups = append(groups, tally.finish(s))
	}
	slices.SortFunc(groups, func(a, b Group) int {
		order := 0
		for _, dimension := range g.by {
			order = cmp.Or(order, cmp.Compare(a.Of(dimension), b.Of(dimension)))
		}
		return order
	})
	return groups
}

// only returns the one group of a grouping without dimensions.
func (g *grouping) only(s *survey) Group {
	isEmpty := len(g.tallies) == 0
	total := g.tallyOf(nil, 0)
	// A filter of verdicts may have kept these agreements from the sums.
	total.answer.Doubt(answer.Untrusted, s.coverage.Untrusted > 0)
	total.answer.Doubt(answer.Fallbacks, s.coverage.Fallbacks > 0)
	total.answer.Doubt(answer.Forks, s.coverage.Forked > 0)
	total.answer.Doubt(answer.NoMatch, isEmpty)
	return total.finish(s)
}
