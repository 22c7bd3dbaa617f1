package archive

import (
	"cmp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// troubleName is what stays the same while a finding, a gap or an unresolved copy
// grows. Two agents may use one event id, so namesakes are numbered.
type troubleName struct {
	kind, about string
	namesake    int
}

func kindOf(item *storage.Item) string { return cmp.Or(item.Kind, item.Class) }

// spell is one trouble, from the snapshot that first shows it until one that shows
// it settled. A gap that closes and opens again has two.
type spell struct {
	troubleName
	last int // the place of the last snapshot that shows it

	// Whether earlier imports show it: any, and any that is not refused.
	known, knownWithTrust bool
	current               bool  // the snapshot that counts shows it
	knownCount            int64 // the most that one of those that is not refused shows
	// item is as the latest new snapshot that is not refused has it, or nil.
	item *storage.Item
	in   *view
}

// newTroubles returns the spells that no earlier import shows.
func (c *changeSearch) newTroubles() (changes []Change, err error) {
	own := c.family.ofAgreement(c.subject.Agreement, c.summaries)
	spells, refused, err := c.spellsIn(own)
	if err != nil {
		return nil, err
	}
	var withheld []string
	copies := map[*view]map[string]*storage.Item{}
	for _, s := range spells {
		if s.item == nil && !s.known {
			withheld = append(withheld, s.kind)
		}
		if s.item == nil || s.knownWithTrust && !s.isSignedAgain() || !c.names(s.in.subject) {
			continue
		}
		if copies[s.in] == nil {
			copies[s.in], err = c.copiesByEvent(s.in)
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, s.change(copies[s.in]))
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject)) })
	if refused != nil {
		changes = append(changes, refusalChange(refused, withheld))
	}
	return changes, nil
}

// spellsIn takes an agreement's snapshots by age. It also returns the latest new
// one that is refused, or nil.
func (c *changeSearch) spellsIn(own []*storage.Summary) (spells []*spell, refused *view, err error) {
	latest := map[troubleName]*spell{}
	settled := map[int]bool{} // by the place of a spell's last snapshot, as seen from the present one
	for place, summary := range own {
		v, err := c.viewOf(summary)
		if err != nil {
			return nil, nil, err
		}
		if c.isNew(summary) && v.trust == Untrusted && c.names(v.subject) {
			refused = v
		}
		named, err := c.namedTroubles(v)
		if err != nil {
			return nil, nil, err
		}
		clear(settled)
		for name, item := range named {
			s := latest[name]
			if s != nil {
				if _, asked := settled[s.last]; !asked {
					settled[s.last], err = c.wasSettled(own[s.last : place+1])
				}
				if err != nil {
					return nil, nil, err
				}
			}
			if s == nil || settled[s.last] {
				s = &spell{troubleName: name}
				latest[name] = s
				spells = append(spells, s)
			}
			s.last = place
			s.current = s.current || v == c.view
			s.show(v, item, c.isNew(summary))
		}
	}
	return spells, refused, nil
}

func (s *spell) show(v *view, item *storage.Item, isNew bool) {
	switch {
	case !isNew:
		s.known = true
		if v.trust != Untrusted {
			s.knownWithTrust = true
			s.knownCount = max(s.knownCount, item.Count)
		}
	case v.trust != Untrusted:
		s.item, s.in = item, v
	}
}

// isSignedAgain says that a withdrawn key has signed more. That is news, since the
// earlier imports may show the finding only under today's trust file.
func (s *spell) isSignedAgain() bool {
	return s.kind == string(metrics.SignedAfterWithdrawal) && s.item.Count > s.knownCount
}

// wasSettled takes snapshots of which only the first and the last show a trouble.
// One that lacks it for being on another side of a fork, or rolled back, settles nothing.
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

func (c *changeSearch) namedTroubles(v *view) (map[troubleName]*storage.Item, error) {
	t, err := c.q.troubles(v)
	named := map[troubleName]*storage.Item{}
	for _, item := range slices.Concat(t.unresolved, t.findings, t.gaps) {
		name := troubleName{kind: kindOf(item), about: item.About}
		for named[name] != nil {
			name.namesake++
		}
		named[name] = item
	}
	return named, err
}

// copiesByEvent prefers, of namesakes, a copy with no end.
func (c *changeSearch) copiesByEvent(v *view) (map[string]*storage.Item, error) {
	items, err := c.q.items(v)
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
	metrics.RetentionExceeded, metrics.EndMissing, metrics.StartMissing, metrics.CheckpointsMissing, metrics.AcquiredOutsideAccess,
}

func (s *spell) change(copies map[string]*storage.Item) Change {
	change := changeIn(s.in, s.item.Class, s.kind)
	change.Subject, change.CopyID = s.about, s.item.CopyID
	change.Seconds, change.Count = s.item.Seconds, s.item.Count
	change.Superseded = !s.current
	change.Repeated = s.known && !s.isSignedAgain()
	if s.item.Class == storage.FindingItem {
		change.Party = metrics.FindingKind(s.kind).Party()
	}
	if s.item.Class == storage.UnresolvedItem {
		change.Reasons = strings.Split(s.item.Reasons, ",")
	}
	if held := copies[s.about]; held != nil && slices.Contains(findingsOfCopies, metrics.FindingKind(s.kind)) {
		change.CopyID = held.CopyID
		change.AtLeast = change.Seconds > 0 && held.EndedAt == 0
	}
	return change
}

// refusalChange says that there is more, without repeating what refused evidence claims.
func refusalChange(v *view, withheld []string) Change {
	change := changeIn(v, trustClass, string(Untrusted))
	for _, fault := range v.Faults {
		if !slices.Contains(change.Reasons, string(fault.Code)) {
			change.Reasons = append(change.Reasons, string(fault.Code))
		}
	}
	change.Count = int64(len(withheld))
	slices.Sort(withheld)
	change.Withheld = slices.Compact(withheld)
	return change
}
