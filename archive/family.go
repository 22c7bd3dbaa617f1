package archive

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// family is the subjects that an agreement or an offer joins. Their snapshots must
// all tell one history. Nearly every family is one subject.
type family struct {
	subjects []*storage.AgreementRow // by agreement
}

// families returns them all, in the order of their first agreement.
func families(rows storage.Reader) ([]*family, error) {
	subjects, err := allSubjects(rows)
	slices.SortStableFunc(subjects, func(a, b *storage.AgreementRow) int { return a.Compare(b.Agreement) })
	parent := make([]int, len(subjects))
	root := func(i int) int {
		for parent[i] != i {
			i = parent[i]
		}
		return i
	}
	byOffer := map[wire.Digest]int{}
	for i, subject := range subjects {
		parent[i] = i
		if i > 0 && subjects[i-1].Agreement == subject.Agreement {
			parent[i] = root(i - 1)
		}
		if other, seen := byOffer[subject.Offer]; seen {
			a, b := root(i), root(other)
			parent[max(a, b)] = min(a, b)
		}
		byOffer[subject.Offer] = i
	}
	byRoot := make([]*family, len(subjects))
	for i, subject := range subjects {
		if byRoot[root(i)] == nil {
			byRoot[root(i)] = new(family)
		}
		byRoot[root(i)].subjects = append(byRoot[root(i)].subjects, subject)
	}
	return slices.DeleteFunc(byRoot, func(f *family) bool { return f == nil }), err
}

// allSubjects has them share the texts that repeat. They stay for a whole run, so
// the collector would otherwise mark every copy again and again.
func allSubjects(rows storage.Reader) (subjects []*storage.AgreementRow, err error) {
	texts := map[string]string{}
	err = storage.Each(rows, func(subject *storage.AgreementRow) error {
		for _, text := range []*string{&subject.Origin, &subject.ServiceID, &subject.Profile, &subject.ClientID, &subject.PrincipalID} {
			if _, known := texts[*text]; !known {
				texts[*text] = *text
			}
			*text = texts[*text]
		}
		subjects = append(subjects, subject)
		return nil
	})
	return subjects, err
}

func eachFamily(rows storage.Reader, each func(*family) error) error {
	all, err := families(rows)
	if err != nil {
		return err
	}
	for _, f := range all {
		if err := each(f); err != nil {
			return err
		}
	}
	return nil
}

func (f *family) subjectOf(summary *storage.Summary) *storage.AgreementRow {
	return f.subjects[slices.IndexFunc(f.subjects, func(subject *storage.AgreementRow) bool { return subject.ID == summary.AgreementRow })]
}

// agreements lists the family's agreements in order.
func (f *family) agreements() (agreements []storage.Agreement) {
	for _, subject := range f.subjects {
		agreements = append(agreements, subject.Agreement)
	}
	return slices.Compact(agreements)
}

// summaries returns each snapshot's summary, oldest first.
func (f *family) summaries(rows storage.Reader) ([]*storage.Summary, error) {
	return f.summariesAround(rows, 0)
}

// summariesAround takes a time as [storage.Reader.Summaries] does.
func (f *family) summariesAround(rows storage.Reader, around wire.Time) ([]*storage.Summary, error) {
	stored, err := f.storedSummaries(rows, around)
	return currentByAge(stored), err
}

func (f *family) storedSummaries(rows storage.Reader, around wire.Time) (all []*storage.Summary, err error) {
	for _, subject := range f.subjects {
		summaries, err := rows.Summaries(subject.ID, around)
		if err != nil {
			return nil, err
		}
		// A damaged index may lead to another subject's row.
		all = append(all, slices.DeleteFunc(summaries, func(s *storage.Summary) bool { return s.AgreementRow != subject.ID })...)
	}
	return all, nil
}

// currentByAge keeps the last row of each snapshot.
func currentByAge(stored []*storage.Summary) []*storage.Summary {
	last := make(map[wire.Digest]int64, len(stored))
	for _, summary := range stored {
		last[summary.Snapshot] = max(last[summary.Snapshot], summary.ID)
	}
	current := slices.DeleteFunc(slices.Clone(stored), func(s *storage.Summary) bool { return s.ID != last[s.Snapshot] })
	slices.SortFunc(current, storage.ByAge)
	return current
}

// ofAgreement picks one agreement's from the family's summaries.
func (f *family) ofAgreement(agreement storage.Agreement, summaries []*storage.Summary) []*storage.Summary {
	return slices.DeleteFunc(slices.Clone(summaries), func(s *storage.Summary) bool { return f.subjectOf(s).Agreement != agreement })
}

// newestOfEach takes summaries by age, and returns the newest of each agreement.
func (f *family) newestOfEach(summaries []*storage.Summary) (newest []*storage.Summary) {
	for _, agreement := range f.agreements() {
		if own := f.ofAgreement(agreement, summaries); len(own) > 0 {
			newest = append(newest, own[len(own)-1])
		}
	}
	return newest
}

// mayDepart says whether the snapshots need comparing. If not, each import has
// seen its snapshot to fit between its neighbours. It takes the newest summaries.
func (f *family) mayDepart(rows storage.Reader, newest []*storage.Summary) (bool, error) {
	if len(f.subjects) > 1 || len(newest) > 0 && newest[len(newest)-1].IsLegacy() {
		return true, nil
	}
	tally, err := rows.Tally(f.subjects[0].ID)
	return tally.Diverging > 0, err
}
