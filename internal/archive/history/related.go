package history

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Related is the agreement rows that share an agreement id or an offer. Their
// snapshots must all tell one history. Nearly always it is one row.
type Related struct {
	Rows []*storage.AgreementRow // by agreement
}

// AllRelated sorts every agreement row into its set, in the order of the sets' first agreements.
func AllRelated(rows storage.Reader) ([]*Related, error) {
	all, err := allAgreementRows(rows)
	slices.SortStableFunc(all, func(a, b *storage.AgreementRow) int { return a.Compare(b.Agreement) })
	parent := make([]int, len(all))
	root := func(i int) int {
		for parent[i] != i {
			i = parent[i]
		}
		return i
	}
	byOffer := map[wire.Digest]int{}
	for i, row := range all {
		parent[i] = i
		if i > 0 && all[i-1].Agreement == row.Agreement {
			parent[i] = root(i - 1)
		}
		if other, seen := byOffer[row.Offer]; seen {
			a, b := root(i), root(other)
			parent[max(a, b)] = min(a, b)
		}
		byOffer[row.Offer] = i
	}
	byRoot := make([]*Related, len(all))
	for i, row := range all {
		if byRoot[root(i)] == nil {
			byRoot[root(i)] = new(Related)
		}
		byRoot[root(i)].Rows = append(byRoot[root(i)].Rows, row)
	}
	return slices.DeleteFunc(byRoot, func(r *Related) bool { return r == nil }), err
}

// allAgreementRows reads them all, and has them share the texts that repeat. They stay
// for a whole run, so the garbage collector would otherwise mark every copy again and again.
func allAgreementRows(rows storage.Reader) (all []*storage.AgreementRow, err error) {
	texts := map[string]string{}
	err = storage.Each(rows, func(row *storage.AgreementRow) error {
		for _, text := range []*string{&row.Origin, &row.ServiceID, &row.Profile, &row.ClientID, &row.PrincipalID} {
			if _, known := texts[*text]; !known {
				texts[*text] = *text
			}
			*text = texts[*text]
		}
		all = append(all, row)
		return nil
	})
	return all, err
}

// EachRelated calls each for every set, and stops at its error.
func EachRelated(rows storage.Reader, each func(*Related) error) error {
	all, err := AllRelated(rows)
	if err != nil {
		return err
	}
	for _, related := range all {
		if err := each(related); err != nil {
			return err
		}
	}
	return nil
}

// RowOf returns the agreement row of one of the set's summaries.
func (r *Related) RowOf(summary *storage.Summary) *storage.AgreementRow {
	isOwn := func(row *storage.AgreementRow) bool { return row.ID == summary.AgreementRow }
	return r.Rows[slices.IndexFunc(r.Rows, isOwn)]
}

// Summaries returns each snapshot's summary, oldest first.
func (r *Related) Summaries(rows storage.Reader) ([]*storage.Summary, error) {
	return r.SummariesAround(rows, 0)
}

// SummariesAround returns those from the last before a time, as [storage.Reader.Summaries] does.
func (r *Related) SummariesAround(rows storage.Reader, around wire.Time) ([]*storage.Summary, error) {
	stored, err := r.StoredSummaries(rows, around)
	return ByAge(stored), err
}

// StoredSummaries is SummariesAround in no order, and with every row of a snapshot that has several.
func (r *Related) StoredSummaries(rows storage.Reader, around wire.Time) (all []*storage.Summary, err error) {
	for _, row := range r.Rows {
		summaries, err := rows.Summaries(row.ID, around)
		if err != nil {
			return nil, err
		}
		all = append(all, summaries...)
	}
	return all, nil
}

// ByAge returns the last row of each snapshot, oldest snapshot first.
func ByAge(stored []*storage.Summary) []*storage.Summary {
	last := make(map[wire.Digest]int64, len(stored))
	for _, summary := range stored {
		last[summary.Snapshot] = max(last[summary.Snapshot], summary.ID)
	}
	current := Without(stored, func(s *storage.Summary) bool { return s.ID != last[s.Snapshot] })
	slices.SortFunc(current, storage.ByAge)
	return current
}

// Without returns a copy that lacks some summaries.
func Without(summaries []*storage.Summary, drop func(*storage.Summary) bool) []*storage.Summary {
	return slices.DeleteFunc(slices.Clone(summaries), drop)
}

// OfAgreement picks one agreement's summaries from the set's.
func (r *Related) OfAgreement(agreement storage.Agreement, summaries []*storage.Summary) []*storage.Summary {
	return Without(summaries, func(s *storage.Summary) bool { return r.RowOf(s).Agreement != agreement })
}

// NewestOfEach takes summaries by age, and returns the newest of each agreement.
func (r *Related) NewestOfEach(summaries []*storage.Summary) (newest []*storage.Summary) {
	for i, row := range r.Rows {
		if i > 0 && r.Rows[i-1].Agreement == row.Agreement {
			continue
		}
		if own := r.OfAgreement(row.Agreement, summaries); len(own) > 0 {
			newest = append(newest, own[len(own)-1])
		}
	}
	return newest
}

// MayDiverge reports whether the snapshots need comparing. If not, each import has
// seen its snapshot to fit between its neighbours.
func (r *Related) MayDiverge(rows storage.Reader) (bool, error) {
	if len(r.Rows) > 1 {
		return true, nil
	}
	tally, err := rows.Tally(r.Rows[0].ID)
	return tally.MayDiverge, err
}

// NewestOf returns an agreement's newest summary, or nil if the archive has none.
func NewestOf(rows storage.Reader, agreement storage.Agreement) (newest *storage.Summary, err error) {
	related, err := rows.Related(storage.AgreementRow{Agreement: agreement}.Keyed())
	if err != nil {
		return nil, err
	}
	summaries, err := (&Related{Rows: related}).SummariesAround(rows, storage.Newest)
	if len(summaries) > 0 {
		newest = slices.MaxFunc(summaries, storage.ByAge)
	}
	return newest, err
}
