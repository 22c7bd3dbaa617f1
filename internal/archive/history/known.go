package history

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Standings says where a book leaves each split: by its case, or else by a snapshot that is listed.
func (w *Walk) Standings(book *cases.Book) (map[*Split]types.Standing, error) {
	if len(w.Splits) == 0 {
		return nil, nil
	}
	standings := map[*Split]types.Standing{}
	for _, s := range w.Splits {
		standings[s] = book.Standing(s.CaseID, types.Extent{})
	}
	for _, b := range w.branches {
		for _, summary := range b.snapshots {
			listed := book.OfSnapshot(summary.Snapshot.String())
			if listed == nil {
				continue
			}
			splits, err := w.excusedBy(summary)
			if err != nil {
				return nil, err
			}
			for _, s := range splits {
				if standings[s].IsOpen() {
					standings[s] = cases.Under(listed)
				}
			}
		}
	}
	return standings, nil
}

// caseID names a new split by its later snapshot's agreement, and by where the two part.
// Snapshots are taken by age, so neither a newer one nor the order of import changes that.
func (w *Walk) caseID(later *wire.Manifest, d types.Divergence) string {
	name := cases.Name{Kind: string(d.Relation), Subject: fmt.Sprintf("%s:%d", d.Member, d.Line)}
	for ; ; name.Ordinal++ {
		id := cases.ID(storage.AgreementOf(later.Binding, later.AgreementID), name)
		if !slices.ContainsFunc(w.Splits, func(s *Split) bool { return s.CaseID == id }) {
			return id
		}
	}
}

// excusedBy returns the splits that list a snapshot as their later one, and those
// that its import showed. Failing both, it returns the first that the snapshot was
// found to carry on. So an id does not go on to excuse each rewrite that arrives.
func (w *Walk) excusedBy(summary *storage.Summary) (excused []*Split, err error) {
	var carriedOn []*Split
	for _, s := range w.Splits {
		shown, err := w.importShowed(s, summary)
		switch {
		case err != nil:
			return nil, err
		case shown || s.Later == summary:
			excused = append(excused, s)
		case slices.Contains(s.after, summary):
			carriedOn = append(carriedOn, s)
		}
	}
	if len(excused) > 0 || len(carriedOn) == 0 {
		return excused, nil
	}
	byImport := func(a, b *Split) int { return cmp.Compare(a.Earlier.Number, b.Earlier.Number) }
	return []*Split{slices.MinFunc(carriedOn, byImport)}, nil
}

// importShowed reports whether a snapshot shows a split against one imported before it.
func (w *Walk) importShowed(s *Split, summary *storage.Summary) (bool, error) {
	some := s.sides()
	own := slices.IndexFunc(some[:], func(side []*storage.Summary) bool { return slices.Contains(side, summary) })
	if own < 0 {
		return false, nil
	}
	some[own] = []*storage.Summary{summary}
	some[1-own] = Without(some[1-own], func(other *storage.Summary) bool { return other.Number > summary.Number })
	return w.isShownBy(s, some)
}
