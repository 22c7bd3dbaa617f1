package stamps

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Gaps returns the last id of each run of stamps that is missing, and has not
// been set aside. No head covers stamps, so only their numbering and their blobs show a loss.
func Gaps(rows storage.Reader) ([]int64, error) {
	w, err := newWalk(rows)
	if err != nil {
		return nil, err
	}
	err = storage.Each(rows, func(row *storage.Stamp) error {
		w.step(row)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return w.finish()
}

// walk follows the rows of stamps by id, and notes the gaps.
type walk struct {
	rows      storage.Reader
	lastID    int64
	tombstone map[int64]bool
	// unclaimed is the newest blob of a stamp, until a row is seen to name it.
	unclaimed wire.Digest
	last      *storage.Stamp
	gaps      []int64
}

func newWalk(rows storage.Reader) (w *walk, err error) {
	w = &walk{rows: rows, tombstone: map[int64]bool{}, last: &storage.Stamp{Leaf: storage.WholeStamp}}
	for _, row := range rows.Tombstones() {
		if row.Place.Table == storage.Stamps {
			w.tombstone[row.Place.ID] = true
		}
	}
	if w.lastID, err = rows.LastID(storage.Stamps); err != nil {
		return nil, err
	}
	w.unclaimed, err = rows.LastStampBlob()
	return w, err
}

func (w *walk) step(row *storage.Stamp) {
	if row.ID != w.last.ID+1 && !w.tombstone[row.ID-1] {
		w.gaps = append(w.gaps, row.ID-1)
	}
	if row.Proof == w.unclaimed || row.Token == w.unclaimed {
		w.unclaimed = wire.Digest{}
	}
	w.last = row
}

// finish returns the gaps. The loss of the last rows leaves none in the ids, but it
// leaves a blob that no row names, or leaves of a batch that have no row.
func (w *walk) finish() ([]int64, error) {
	next := max(w.lastID, w.last.ID+1)
	if w.tombstone[next] {
		return w.gaps, nil
	}
	if w.lastID > w.last.ID || w.unclaimed != (wire.Digest{}) && len(w.tombstone) == 0 {
		return append(w.gaps, next), nil
	}
	cut, err := w.lastBatchIsCut()
	if cut {
		w.gaps = append(w.gaps, next)
	}
	return w.gaps, err
}

// lastBatchIsCut reports whether a later import is among the last row's further
// leaves, and has no row for that. A copy may have left those snapshots behind.
func (w *walk) lastBatchIsCut() (cut bool, err error) {
	if w.last.Leaf < 0 {
		return false, nil
	}
	files := blobs.New(w.rows)
	proof, _, err := files.Get(storage.StampBlob, w.last.Proof)
	const size = int64(leafBytes)
	if err != nil || w.last.Leaf >= int64(len(proof))/size-1 {
		return false, err
	}
	further := map[string]bool{}
	for leaf := range slices.Chunk(proof[(w.last.Leaf+1)*size:], int(size)) {
		further[string(leaf)] = true
	}
	err = history.EachEntry(w.rows, w.last.Number+1, func(entry storage.Entry) error {
		s, err := files.Snapshot(entry.Snapshot)
		if err != nil {
			return storage.UnlessFault(err)
		}
		if leaf := wire.DigestOf([]byte(s.Token)); cut || !further[string(leaf[:])] {
			return nil
		}
		stamps, err := w.rows.Stamps(entry.Number)
		cut = !slices.ContainsFunc(stamps, func(row *storage.Stamp) bool { return row.Token == w.last.Token })
		return err
	})
	return cut, err
}

// GapFaults names the first of the gaps.
func GapFaults(gaps []int64) wire.Faults {
	if len(gaps) == 0 {
		return nil
	}
	const hint = "copy a backup into this archive, or import the bundles with their stamps; " +
		"then `import --repair` records the loss of the rows"
	return storage.Damage(hint, "row %d of stamps is missing or changed", gaps[0])
}
