package derive

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Review says that the summaries of earlier releases were derived anew, and replaced
// where they differed. Replacing them all would double the table.
type Review struct {
	Through int64   // the id of the last summary that it covers
	Except  []int64 // the ids of those that could not be derived
}

// reviews is the table under which a tombstone records a review.
var reviews = storage.Table(fmt.Sprint("derivation.", Version))

// Row returns the review as it is stored.
func (r Review) Row() *storage.Tombstone {
	row := storage.NewTombstone(reviews, r.Through, storage.WasReplaced)
	for _, id := range r.Except {
		row.Salvage = binary.BigEndian.AppendUint64(row.Salvage, uint64(id))
	}
	return row
}

// LastReview returns the zero value if there has been none.
func LastReview(rows storage.Reader) (r Review) {
	for _, row := range rows.Tombstones() {
		if row.Place.Table != reviews {
			continue
		}
		r = Review{Through: row.Place.ID}
		for rest := row.Salvage; len(rest) >= 8; rest = rest[8:] {
			r.Except = append(r.Except, int64(binary.BigEndian.Uint64(rest)))
		}
	}
	return r
}

// leavesOut reports whether an earlier release wrote a summary, and it was not reviewed.
func (r Review) leavesOut(summary *storage.Summary) bool {
	return IsComplete(summary) && summary.Derivation < Version && summary.ID > r.Through
}

// NeedsReview looks at the two ends of the chain. The first is outdated until a
// review is complete, and the last whenever an earlier release has written since.
func NeedsReview(rows storage.Reader) (bool, error) {
	last, err := rows.Last()
	if err != nil {
		return false, err
	}
	reviewed := LastReview(rows)
	for _, number := range []int64{1, last.Number} {
		entries, err := rows.Entries(number, number)
		if err != nil {
			return false, err
		}
		isLeftOut := func(entry storage.Entry) bool { return entry.Summary != nil && reviewed.leavesOut(entry.Summary) }
		if slices.ContainsFunc(entries, isLeftOut) {
			return true, nil
		}
	}
	return false, nil
}

// mayHaveChanged is false where the rows show that version 2 gives what 1 gave.
// Its two gaps need the end of a copy, or a gateway's report.
func mayHaveChanged(summary *storage.Summary, inputs *claims.TrustInputs) bool {
	for _, key := range inputs.Parties {
		if key.Role == wire.RoleGateway && summary.Reports > 0 {
			return true
		}
	}
	return summary.Copies > summary.NotEnded
}
