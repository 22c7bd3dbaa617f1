package query

import (
	"cmp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// issueName is what stays the same while a finding, a gap or an unresolved copy grows.
// Two agents may use one event id, so those with the same name are numbered.
type issueName struct {
	kind, about string
	ordinal     int
}

// episode is one issue, from the snapshot that first shows it until one that shows
// it settled. A gap that closes and opens again has two.
type episode struct {
	name issueName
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
	copies := map[*View]map[string]*storage.Item{}
	for _, e := range episodes {
		if e.item == nil && !e.known {
			withheld = append(withheld, e.name.kind)
		}
		if e.item == nil || e.knownWithTrust && !e.isSignedAgain() || !c.agreement.names(e.in.Row) {
			continue
		}
		if copies[e.in] == nil {
			if copies[e.in], err = c.agreement.q.copiesByEvent(e.in); err != nil {
				return nil, err
			}
		}
		changes = append(changes, e.change(copies[e.in]))
	}
	slices.SortStableFunc(changes, func(a, b types.Change) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
	})
	if refused != nil {
		changes = append(changes, refusalChange(refused, withheld))
	}
	return changes, nil
}

// episodesIn follows each issue through an agreement's snapshots. It also returns the
// latest new snapshot that is refused, or nil.
func (c *changeSearch) episodesIn(own []*storage.Summary) (episodes []*episode, refused *View, err error) {
	a := c.agreement
	latest := map[issueName]*episode{}
	settled := map[int]bool{} // by the place of an episode's last snapshot, as seen from the present one
	for place, summary := range own {
		v, err := a.View(summary)
		if err != nil {
			return nil, nil, err
		}
		if c.isNew(summary) && v.Trust == types.Untrusted && a.names(v.Row) {
			refused = v
		}
		named, err := a.q.namedIssues(v)
		if err != nil {
			return nil, nil, err
		}
		clear(settled)
		for name, item := range named {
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
			e.show(v, item, c.isNew(summary))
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
	return e.name.kind == string(metrics.SignedAfterWithdrawal) && e.item.Count > e.knownCount
}

// wasSettled takes snapshots of which only the first and the last show an issue. One that
// lacks it for being on another side of a fork, or rolled back, settles nothing.
func (c *changeSearch) wasSettled(run []*storage.Summary) (bool, error) {
	first, last := run[0], run[len(run)-1]
	for _, between := range run[1 : len(run)-1] {
		settled, err := c.isOneHistory(first, between)
		if settled {
			settled, err = c.isOneHistory(between, last)
		}
		if settled || err != nil {
			return settled, err
		}
	}
	return false, nil
}

func (q *Query) namedIssues(v *View) (map[issueName]*storage.Item, error) {
	found, err := q.issues(v)
	named := map[issueName]*storage.Item{}
	for _, item := range slices.Concat(found.unresolved, found.findings, found.gaps) {
		name := issueName{kind: cmp.Or(item.Kind, item.Class), about: item.About}
		for named[name] != nil {
			name.ordinal++
		}
		named[name] = item
	}
	return named, err
}

// copiesByEvent returns a snapshot's copies. Of those with one event id, it prefers one with no end.
func (q *Query) copiesByEvent(v *View) (map[string]*storage.Item, error) {
	items, err := q.items(v)
	copies := map[string]*storage.Item{}
	for _, item := range items {
		if item.Class == storage.CopyItem && (copies[item.About] == nil || item.EndedAt == 0) {
			copies[item.About] = item
		}
	}
	return copies, err
}

// findingsOfCopies are those whose subject is a copy's write.
var findingsOfCopies = []metrics.FindingKind{
	metrics.RetentionExceeded, metrics.EndMissing, metrics.StartMissing,
	metrics.CheckpointsMissing, metrics.AcquiredOutsideAccess,
}

func (e *episode) change(copies map[string]*storage.Item) types.Change {
	change := changeIn(e.in, e.item.Class, e.name.kind)
	change.Subject, change.CopyID = e.name.about, e.item.CopyID
	change.Seconds, change.Count = e.item.Seconds, e.item.Count
	change.Superseded = !e.current
	change.Repeated = e.known && !e.isSignedAgain()
	kind := metrics.FindingKind(e.name.kind)
	switch e.item.Class {
	case storage.FindingItem:
		change.Party = kind.Party()
	case storage.UnresolvedItem:
		change.Reasons = strings.Split(e.item.Reasons, ",")
	}
	if held := copies[e.name.about]; held != nil && slices.Contains(findingsOfCopies, kind) {
		change.CopyID = held.CopyID
		change.AtLeast = change.Seconds > 0 && held.EndedAt == 0
	}
	return change
}

// refusalChange says that there is more, without repeating what refused evidence claims.
func refusalChange(v *View, withheld []string) types.Change {
	change := changeIn(v, types.TrustClass, string(types.Untrusted))
	for _, fault := range v.Refusal {
		if !slices.Contains(change.Reasons, string(fault.Code)) {
			change.Reasons = append(change.Reasons, string(fault.Code))
		}
	}
	change.Count = int64(len(withheld))
	slices.Sort(withheld)
	change.Withheld = slices.Compact(withheld)
	return change
}
