package archive

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// familyNews is what the new imports do to the history of a family that has a fork or a rollback.
type familyNews struct {
	family    *family
	summaries []*storage.Summary // all, by age
	walk      *walk
	splits    []*split // that the earlier imports did not show
}

// newsOf walks a family once, however many agreements it has.
func (n *arrivals) newsOf(q *inquiry, f *family) (*familyNews, error) {
	if n.news != nil && n.news.family == f {
		return n.news, nil
	}
	summaries, err := f.summaries(q.rows)
	if err != nil {
		return nil, err
	}
	w, err := walkHistory(q.files, summaries)
	if err != nil {
		return nil, err
	}
	splits, err := w.newSplits(n.isNew)
	n.news = &familyNews{f, summaries, w, splits}
	return n.news, err
}

// newDepartures returns the agreement's forks and rollbacks that the earlier imports did not show.
func (c *changeSearch) newDepartures() (changes []Change, err error) {
	if c.news == nil {
		return nil, nil
	}
	for _, s := range c.news.splits {
		own := c.family.ofAgreement(c.subject.Agreement, []*storage.Summary{s.earlier, s.later})
		if len(own) == 0 {
			continue
		}
		v, err := c.viewOf(slices.MaxFunc(own, func(a, b *storage.Summary) int { return cmp.Compare(a.Number, b.Number) }))
		if err != nil {
			return nil, err
		}
		change := changeIn(v, historyClass, string(s.Relation))
		change.Divergence = new(s.Divergence)
		changes = append(changes, change)
	}
	return changes, nil
}

// isOneHistory takes two snapshots of the agreement. It is false where damage keeps it from telling.
func (c *changeSearch) isOneHistory(a, b *storage.Summary) (bool, error) {
	if c.news == nil {
		return true, nil
	}
	d, err := c.news.walk.compare(a, b)
	return d == nil && err == nil, c.q.note(err)
}
