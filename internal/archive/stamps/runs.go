package stamps

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// runs says which rows of stamps each import must have. It rests on checked rows
// alone, since an index can hide a row in silence.
//
// A batch is stored in the chain's order. So if two of its rows are as far apart in
// id as in leaf and in import, they vouch for all between, which need not be read.
type runs struct {
	// byBlock has the runs that touch each block of imports.
	byBlock map[int64][]run
	// gaps is as [Gaps] has it, but for the rows that a run vouches for.
	gaps []int64
	// tokens has each that a row names, once.
	tokens []wire.Digest
}

// run is rows whose ids and imports both go up by one.
type run struct{ id, number, length int64 }

const blockImports = 256 // imports

func (s *runs) add(r run) {
	for block := r.number / blockImports; block <= (r.number+r.length-1)/blockImports && r.length > 0; block++ {
		s.byBlock[block] = append(s.byBlock[block], r)
	}
}

// idsOf returns the ids of an import's rows.
func (s *runs) idsOf(number int64) (ids []int64) {
	for _, r := range s.byBlock[number/blockImports] {
		if offset := number - r.number; offset >= 0 && offset < r.length {
			ids = append(ids, r.id+offset)
		}
	}
	return ids
}

func readRuns(rows storage.Reader) (*runs, error) {
	found := &runs{byBlock: map[int64][]run{}}
	if never, err := wasNeverStamped(rows); never || err != nil {
		return found, err
	}
	w, err := newWalk(rows)
	if err != nil {
		return nil, err
	}
	var open run
	named := map[wire.Digest]bool{}
	extend := func(row *storage.Stamp) {
		if !named[row.Token] {
			found.tokens, named[row.Token] = append(found.tokens, row.Token), true
		}
		if row.ID != open.id+open.length || row.Number != open.number+open.length {
			found.add(open)
			open = run{id: row.ID, number: row.Number}
		}
		open.length++
	}
	const window = 64
	for next := int64(1); next <= w.lastID; {
		some, err := rows.StampRange(next, next+window-1)
		if err == nil && len(some) == 0 { // a damaged id may lie any distance away
			some, err = rows.StampRange(next, w.lastID)
		}
		if err != nil {
			return nil, err
		}
		if len(some) == 0 {
			break
		}
		for _, row := range some {
			w.step(row)
			extend(row)
		}
		from := w.last
		if err := w.skipRun(); err != nil {
			return nil, err
		}
		open.length += w.last.ID - from.ID
		next = max(w.last.ID, next) + 1
	}
	found.add(open)
	found.gaps, err = w.finish()
	return found, err
}

// skipRun moves on to the furthest row that the last one vouches for. It doubles
// its step, and then halves it. It stops short of a row that was set aside.
func (w *walk) skipRun() error {
	from, limit := w.last, w.lastID
	if from.Leaf == storage.WholeStamp {
		return nil
	}
	for id := range w.tombstone {
		if id > from.ID {
			limit = min(limit, id-1)
		}
	}
	growing := true
	for step := int64(1); step > 0; {
		var found []*storage.Stamp
		if id := w.last.ID + step; id <= limit {
			var err error
			if found, err = w.rows.StampRange(id, id); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(found, func(row *storage.Stamp) bool { return inOneRun(from, row) }) {
			w.last = found[0]
		} else {
			growing = false
		}
		if growing {
			step *= 2
		} else {
			step /= 2
		}
	}
	return nil
}

func inOneRun(a, b *storage.Stamp) bool {
	distance := b.ID - a.ID
	return a.Proof == b.Proof && a.Token == b.Token && b.Leaf-a.Leaf == distance && b.Number-a.Number == distance
}

// rowsOf returns an import's rows, and the number that it should have and lacks.
// The index is asked too, since a merge may have put a batch in another order.
func (x *Index) rowsOf(number int64) (rows []*storage.Stamp, lost int, err error) {
	known, err := x.knownRuns()
	if err != nil {
		return nil, 0, err
	}
	rows, err = x.rows.Stamps(number)
	if err != nil {
		return nil, 0, err
	}
	for _, id := range known.idsOf(number) {
		if slices.ContainsFunc(rows, func(row *storage.Stamp) bool { return row.ID == id }) {
			continue
		}
		found, err := x.rows.StampRange(id, id)
		switch {
		case err != nil:
			return nil, 0, err
		case len(found) == 0:
			lost++
		case found[0].Number == number:
			rows = append(rows, found[0])
		}
	}
	slices.SortFunc(rows, func(a, b *storage.Stamp) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(rows, func(a, b *storage.Stamp) bool { return a.ID == b.ID }), lost, nil
}

func (x *Index) knownRuns() (_ *runs, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.runs == nil {
		x.runs, err = readRuns(x.rows)
	}
	return x.runs, err
}

// Damage names a lost row or renewal that may have been of any snapshot. It is nil while no stamp was asked for.
func (x *Index) Damage() wire.Faults {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.runs == nil {
		return nil
	}
	return slices.Concat(GapFaults(x.runs.gaps), cmp.Or(x.renewals, new(Renewals)).Damage)
}

// wasNeverStamped reports whether the ledger shows that, which spares a search of the blobs for a lost stamp.
func wasNeverStamped(rows storage.Reader) (bool, error) {
	if last, err := rows.LastID(storage.Stamps); last > 0 || err != nil {
		return false, err
	}
	if stamped, err := rows.Postings(storage.StampsPosting, nil); len(stamped) > 0 || err != nil {
		return false, err
	}
	newest, err := rows.NewestPostings(1)
	return len(newest) > 0, err
}
