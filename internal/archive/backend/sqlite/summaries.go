package sqlite

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// summaryList is an agreement row's summaries in the order of their index, which is by age.
//
// An agreement row gains a row every night, so reading them all would be slow. But damage
// to an index changes an entry where it lies, and does not move it. So only the
// order is taken from the index, and every time and flag from a checked row.
type summaryList struct {
	agreementRow int64
	ids          []int64
	diverged     bool
	// read has the rows read so far by their place in ids, with nil for a damaged one.
	read map[int]*storage.Summary
}

// listSummaries reads the newest row, and each that comes before one appended earlier.
// Among these is the last one appended, which diverges if any does. So is a row that
// was moved back by a change to its time.
func (r *reader) listSummaries(agreementRow int64) (*summaryList, error) {
	if list := r.listed.Load(); list != nil && list.agreementRow == agreementRow {
		return list, nil
	}
	const statement = `SELECT group_concat(id), max(departs) FROM (
		SELECT id, departs FROM summaries WHERE subject = ? AND +id <= ? ORDER BY snapshot_at)`
	columns, err := r.aggregate(storage.Summaries, statement, agreementRow, r.scanner.lastID(storage.Summaries))
	if err != nil {
		return nil, err
	}
	list := &summaryList{agreementRow: agreementRow, read: map[int]*storage.Summary{}}
	list.ids = r.listedIDs(storage.Summaries, columns[0])
	list.diverged = columns[1] == int64(1)
	for place, id := range list.ids {
		if place+1 < len(list.ids) && id < list.ids[place+1] {
			continue
		}
		row, err := r.listedSummary(list, place)
		if err != nil {
			return nil, err
		}
		list.read[place] = row
		// Format 1 did not record whether snapshots diverge. An upgrade records it in the newest.
		isUnrecorded := row != nil && row.IsLegacy() && place+1 == len(list.ids)
		list.diverged = list.diverged || row != nil && row.Diverged || isUnrecorded
	}
	r.listed.Store(list)
	return list, nil
}

// listedSummary returns nil after damage, and notes that.
func (r *reader) listedSummary(list *summaryList, place int) (*storage.Summary, error) {
	if row, known := list.read[place]; known {
		return row, nil
	}
	columns, err := r.scanner.byID(storage.Summaries, list.ids[place])
	if err != nil {
		return nil, r.explain(err)
	}
	row := new(storage.Summary)
	if columns != nil && !r.fillRow(row, columns) {
		return nil, nil
	}
	if columns == nil || row.AgreementRow != list.agreementRow {
		r.scanner.noteBadIndex(storage.Summaries)
		return nil, nil
	}
	return row, nil
}

func (r *reader) Tally(agreementRow int64) (storage.Tally, error) {
	list, err := r.listSummaries(agreementRow)
	if err != nil {
		return storage.Tally{}, err
	}
	return storage.Tally{IDs: list.ids, MayDiverge: list.diverged}, nil
}

// Summaries reads back from the newest until a checked row shows that it has gone far enough.
func (r *reader) Summaries(agreementRow int64, around wire.Time) (found []*storage.Summary, err error) {
	list, err := r.listSummaries(agreementRow)
	if err != nil {
		return nil, err
	}
	for place := range slices.Backward(list.ids) {
		row, err := r.listedSummary(list, place)
		if err != nil {
			return nil, err
		}
		if row == nil {
			continue
		}
		if len(found) > 0 {
			later := found[len(found)-1].SnapshotAt
			if row.SnapshotAt > later {
				r.scanner.noteBadIndex(storage.Summaries)
			}
			if row.SnapshotAt < later && later < around {
				break
			}
		}
		found = append(found, row)
	}
	slices.SortFunc(found, func(a, b *storage.Summary) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(found, func(a, b *storage.Summary) bool { return a.ID == b.ID }), nil
}
