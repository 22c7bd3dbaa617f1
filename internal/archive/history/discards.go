package history

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// InForce returns the book with those discards suspended that an archive does not bear out. A set of agreements that
// goes on counting must also go on being imported and watched, or its answer would rest on an old snapshot unseen.
// Damage is for the caller's own reading to meet.
func InForce(known *cases.Book, rows storage.Reader) (*cases.Book, error) {
	if !known.HasDiscards() {
		return known, nil
	}
	suspended := map[storage.Agreement]bool{}
	err := EachRelated(rows, func(related *Related) error {
		isDiscarded, err := related.isDiscarded(known, rows)
		for _, row := range related.Rows {
			if !isDiscarded && known.HasDiscard(row.Agreement) {
				suspended[row.Agreement] = true
			}
		}
		return storage.UnlessFault(err)
	})
	return known.Suspending(suspended), storage.UnlessFault(err)
}

// isDiscarded reports whether none of the set is held or in use, and discards list all its snapshots.
func (r *Related) isDiscarded(known *cases.Book, rows storage.Reader) (bool, error) {
	isKept := func(row *storage.AgreementRow) bool { return !known.IsDiscarded(row.Agreement) || row.IsInUse() }
	if slices.ContainsFunc(r.Rows, isKept) {
		return false, nil
	}
	summaries, err := r.Summaries(rows)
	isUnlisted := func(s *storage.Summary) bool { return !known.Lists(r.RowOf(s).Agreement, s.Snapshot) }
	return err == nil && !slices.ContainsFunc(summaries, isUnlisted), err
}
