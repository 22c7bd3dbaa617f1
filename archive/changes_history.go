package archive

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// newDepartures returns the forks and rollbacks that the earlier imports did not show.
func (c *changeSearch) newDepartures() (changes []Change, err error) {
	if len(c.divergences) == 0 {
		return nil, nil
	}
	known, _, err := divergences(c.q.files, slices.DeleteFunc(slices.Clone(c.summaries), c.isNew), nil)
	if err != nil {
		return nil, err
	}
	known = divergencesOf(known, c.family.ofAgreement(c.subject.Agreement, c.summaries))
	for _, d := range c.divergences {
		seen, err := c.isAmong(d, known)
		if err != nil {
			return nil, err
		}
		if seen {
			continue
		}
		known = append(known, d)
		v, err := c.viewOf(c.ownSideOf(d))
		if err != nil {
			return nil, err
		}
		change := changeIn(v, historyClass, string(d.Relation))
		change.Divergence = &d
		changes = append(changes, change)
	}
	return changes, nil
}

func (c *changeSearch) summaryOf(id string) *record.Summary {
	return c.summaries[slices.IndexFunc(c.summaries, func(s *record.Summary) bool { return s.Snapshot.String() == id })]
}

// ownSideOf picks the snapshot that is of this agreement, and if both are, the one imported last.
func (c *changeSearch) ownSideOf(d Divergence) *record.Summary {
	own := c.family.ofAgreement(c.subject.Agreement, []*record.Summary{c.summaryOf(d.Earlier), c.summaryOf(d.Later)})
	return slices.MaxFunc(own, func(a, b *record.Summary) int { return cmp.Compare(a.Number, b.Number) })
}

// isAmong looks past the ids, which change when both sides go on being exported,
// or a snapshot between them arrives late.
func (c *changeSearch) isAmong(d Divergence, known []Divergence) (bool, error) {
	for _, other := range known {
		switch {
		case d.Relation != other.Relation:
		case d.Earlier == other.Earlier && d.Later == other.Later:
			return true, nil
		case d.Member != other.Member || d.Line != other.Line:
		case d.Relation == verify.Rollback:
			if d.Earlier == other.Earlier || d.Later == other.Later {
				return true, nil
			}
		default:
			if same, err := c.haveSameSides(d, other); same || err != nil {
				return same, err
			}
		}
	}
	return false, nil
}

// haveSameSides tells one fork from a third history that parts at the same line.
func (c *changeSearch) haveSameSides(a, b Divergence) (bool, error) {
	for _, sides := range [][2]string{{b.Earlier, b.Later}, {b.Later, b.Earlier}} {
		same, err := c.isOneHistory(c.summaryOf(a.Earlier), c.summaryOf(sides[0]))
		if same {
			same, err = c.isOneHistory(c.summaryOf(a.Later), c.summaryOf(sides[1]))
		}
		if same || err != nil {
			return same, err
		}
	}
	return false, nil
}

// isOneHistory is false where damage keeps it from telling.
func (c *changeSearch) isOneHistory(a, b *record.Summary) (bool, error) {
	if len(c.divergences) == 0 || a == b {
		return true, nil
	}
	if record.ByAge(a, b) > 0 {
		a, b = b, a
	}
	earlier, err := c.q.files.Snapshot(a.Snapshot)
	if err != nil {
		return false, c.q.note(err)
	}
	later, err := c.q.files.Snapshot(b.Snapshot)
	if err != nil || !history.Related(earlier.Body, later.Body) {
		return false, c.q.note(err)
	}
	d, err := diverge(newTrail(earlier), newTrail(later))
	return d == nil && err == nil, c.q.note(err)
}
