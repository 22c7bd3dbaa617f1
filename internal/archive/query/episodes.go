package query

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// episode is one issue, from the snapshot that first shows it until one that shows
// it settled. A gap that closes and opens again has two.
type episode struct {
	name cases.Name
	last int // the place of the last snapshot that shows it

	// Whether earlier imports show it: any, and any that is not refused.
	known, knownWithTrust bool
	current               bool  // the snapshot that counts shows it
	knownCount            int64 // the most that one of those that is not refused shows
	// item is as the latest new snapshot that is not refused has it, or nil.
	item *storage.Item
	in   *View
}

// newIssues takes an agreement's snapshots by age, and returns the episodes that no earlier import shows.
func (c *changeSearch) newIssues(own []*storage.Summary) (changes []types.Change, err error) {
	episodes, refused, err := c.episodesIn(own)
	if err != nil {
		return nil, err
	}
	var withheld []string
	for _, e := range episodes {
		if e.item == nil && !e.known {
			withheld = append(withheld, e.name.Kind)
		}
		if e.item == nil || e.knownWithTrust && !e.isSignedAgain() || !c.agreement.names(e.in.Row) {
			continue
		}
		change, err := c.changeOf(e)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	slices.SortStableFunc(changes, func(a, b types.Change) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
	})
	if refused != nil {
		change := types.Change{Problem: refusal(refused, withheld), Decided: decided(c.agreement.lostTrust(c.book))}
		change.Count = int64(len(withheld))
		changes = append(changes, change)
	}
	return changes, nil
}

// episodesIn follows each issue through an agreement's snapshots. It also returns the
// latest new snapshot that is refused, or nil.
func (c *changeSearch) episodesIn(own []*storage.Summary) (episodes []*episode, refused *View, err error) {
	a := c.agreement
	latest := map[cases.Name]*episode{}
	settled := map[int]bool{} // by the place of an episode's last snapshot, as seen from the present one
	for place, summary := range own {
		v, err := a.View(summary)
		if err != nil {
			return nil, nil, err
		}
		if c.isNew(summary) && v.Trust == types.Untrusted && a.names(v.Row) {
			refused = v
		}
		found, err := a.q.issues(v)
		if err != nil {
			return nil, nil, err
		}
		clear(settled)
		for _, issue := range found.named() {
			name := issue.Name
			e := latest[name]
			if e != nil {
				if _, asked := settled[e.last]; !asked {
					settled[e.last], err = c.wasSettled(own[e.last : place+1])
				}
				if err != nil {
					return nil, nil, err
				}
			}
			if e == nil || settled[e.last] {
				e = &episode{name: name}
				latest[name] = e
				episodes = append(episodes, e)
			}
			e.last = place
			e.current = e.current || v == a.Current
			e.show(v, issue.Item, c.isNew(summary))
		}
	}
	return episodes, refused, nil
}

func (e *episode) show(v *View, item *storage.Item, isNew bool) {
	switch {
	case !isNew:
		e.known = true
		if v.Trust != types.Untrusted {
			e.knownWithTrust = true
			e.knownCount = max(e.knownCount, item.Count)
		}
	case v.Trust != types.Untrusted:
		e.item, e.in = item, v
	}
}

// isSignedAgain reports whether a withdrawn key has signed more. That is news, since
// the earlier imports may show the finding only under today's trust file.
func (e *episode) isSignedAgain() bool {
	return e.name.Kind == string(metrics.SignedAfterWithdrawal) && e.item.Count > e.knownCount
}

// wasSettled takes snapshots of which only the first and the last show an issue. One that
// lacks it for being on another side of a fork, or rolled back, settles nothing.
func (c *changeSearch) wasSettled(run []*storage.Summary) (bool, error) {
	first, last := run[0], run[len(run)-1]
	for _, between := range run[1 : len(run)-1] {
		settled, err := c.agreement.isOneHistory(first, between)
		if settled {
			settled, err = c.agreement.isOneHistory(between, last)
		}
		if settled || err != nil {
			return settled, err
		}
	}
	return false, nil
}

func (c *changeSearch) changeOf(e *episode) (types.Change, error) {
	in, issue := c.reading(e.in), cases.Issue{Name: e.name, Item: e.item}
	problem, err := in.problem(issue)
	if err != nil {
		return types.Change{}, err
	}
	problem.Superseded = !e.current
	standing, err := c.book.OfIssue(e.in.Row.Agreement, issue, in.log)
	return types.Change{Problem: problem, Repeated: e.known && !e.isSignedAgain(), Decided: decided(standing)}, err
}

// reading returns the same for each change in one snapshot.
func (c *changeSearch) reading(v *View) *reading {
	if c.readings[v] == nil {
		put(&c.readings, v, c.agreement.q.read(v))
	}
	return c.readings[v]
}

// decided is empty for an open case.
func decided(standing types.Standing) types.CaseStatus {
	if standing.IsOpen() {
		return ""
	}
	return standing.Status
}
