package archive

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// knownSet holds acknowledged snapshot ids.
type knownSet map[string]bool

func parseKnown(ids []string) (knownSet, error) {
	known := knownSet{}
	for _, id := range ids {
		if _, err := wire.Parse[wire.Digest](id); err != nil {
			return nil, fmt.Errorf("the known snapshot id %w", err)
		}
		known[id] = true
	}
	return known, nil
}

// acknowledged returns the splits that the known ids excuse.
func (w *walk) acknowledged(known knownSet) (map[*split]bool, error) {
	if len(known) == 0 || len(w.splits) == 0 {
		return nil, nil
	}
	acknowledged := map[*split]bool{}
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
func (w *walk) excusedBy(summary *storage.Summary) (excused []*split, err error) {
	var carriedOn []*split
	for _, s := range w.splits {
		shown, err := w.importShowed(s, summary)
		switch {
		case err != nil:
			return nil, err
		case shown || s.later == summary:
			excused = append(excused, s)
		case slices.Contains(s.after, summary):
			carriedOn = append(carriedOn, s)
		}
	}
	if len(excused) > 0 || len(carriedOn) == 0 {
		return excused, nil
	}
	byImport := func(a, b *split) int { return cmp.Compare(a.earlier.Number, b.earlier.Number) }
	return []*split{slices.MinFunc(carriedOn, byImport)}, nil
}

// importShowed reports whether a snapshot shows a split against one imported before it.
func (w *walk) importShowed(s *split, summary *storage.Summary) (bool, error) {
	sides := s.sides()
	own := slices.IndexFunc(sides[:], func(side []*storage.Summary) bool { return slices.Contains(side, summary) })
	if own < 0 {
		return false, nil
	}
	sides[own] = []*storage.Summary{summary}
	sides[1-own] = without(sides[1-own], func(other *storage.Summary) bool { return other.Number > summary.Number })
	return w.isShownBy(s, sides)
}
