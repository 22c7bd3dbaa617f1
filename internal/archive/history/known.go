package history

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Known holds the ids of the snapshots whose trouble has been acknowledged.
type Known map[string]bool

// ParseKnown takes full snapshot ids.
func ParseKnown(ids []string) (Known, error) {
	known := Known{}
	for _, id := range ids {
		if _, err := wire.Parse[wire.Digest](id); err != nil {
			return nil, fmt.Errorf("the known snapshot id %w", err)
		}
		known[id] = true
	}
	return known, nil
}

// Acknowledged returns the splits that the known ids excuse.
func (w *Walk) Acknowledged(known Known) (map[*Split]bool, error) {
	if len(known) == 0 || len(w.Splits) == 0 {
		return nil, nil
	}
	acknowledged := map[*Split]bool{}
	for _, b := range w.branches {
		for _, summary := range b.snapshots {
			if !known[summary.Snapshot.String()] {
				continue
			}
			splits, err := w.excusedBy(summary)
			if err != nil {
				return nil, err
			}
			for _, s := range splits {
				acknowledged[s] = true
			}
		}
	}
	return acknowledged, nil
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
