package archive

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// stampRuns says which rows of stamps each import must have. It rests on sealed rows
// alone, since an index can hide a row in silence.
//
// A batch is stored in the chain's order. So if two of its rows are as far apart in
// id as in leaf and in import, they vouch for all between, which need not be read.
type stampRuns struct {
	// byBlock has the runs that touch each block of imports.
	byBlock map[int64][]stampRun
	// gaps is as [stampGaps] has it, but for the rows that a run vouches for.
	gaps []int64
}

// stampRun is rows whose ids and imports both go up by one.
type stampRun struct{ id, number, length int64 }

const stampBlock = 256 // imports

func (s *stampRuns) add(run stampRun) {
	for block := run.number / stampBlock; block <= (run.number+run.length-1)/stampBlock && run.length > 0; block++ {
		put(&s.byBlock, block, append(s.byBlock[block], run))
	}
}

// idsOf returns the ids of an import's rows.
func (s *stampRuns) idsOf(number int64) (ids []int64) {
	for _, run := range s.byBlock[number/stampBlock] {
		if offset := number - run.number; offset >= 0 && offset < run.length {
			ids = append(ids, run.id+offset)
		}
	}
	return ids
}

func readStampRuns(rows storage.Reader) (*stampRuns, error) {
	walk, err := newStampWalk(rows)
	if err != nil {
		return nil, err
	}
	runs := new(stampRuns)
	var open stampRun
	extend := func(row *storage.Stamp) {
		if row.ID != open.id+open.length || row.Number != open.number+open.length {
			runs.add(open)
			open = stampRun{id: row.ID, number: row.Number}
		}
		open.length++
	}
	const window = 64
	for next := int64(1); next <= walk.lastID; {
		some, err := rows.StampRange(next, next+window-1)
		if err == nil && len(some) == 0 { // a damaged id may lie any distance away
			some, err = rows.StampRange(next, walk.lastID)
		}
		if err != nil {
			return nil, err
		}
		if len(some) == 0 {
			break
		}
		for _, row := range some {
			walk.step(row)
			extend(row)
		}
		from := walk.last
		if err := walk.skipRun(); err != nil {
			return nil, err
		}
		open.length += walk.last.ID - from.ID
		next = max(walk.last.ID, next) + 1
	}
	runs.add(open)
	runs.gaps, err = walk.finish()
	return runs, err
}

// skipRun moves on to the furthest row that the last one vouches for. It doubles
// its step, and then halves it. It stops short of a row that was set aside.
func (w *stampWalk) skipRun() error {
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
func (b *stampBook) rowsOf(number int64) (rows []*storage.Stamp, lost int, err error) {
	runs, err := b.readRuns()
	if err != nil {
		return nil, 0, err
	}
	rows, err = b.rows.Stamps(number)
	if err != nil {
		return nil, 0, err
	}
	for _, id := range runs.idsOf(number) {
		if slices.ContainsFunc(rows, func(row *storage.Stamp) bool { return row.ID == id }) {
			continue
		}
		found, err := b.rows.StampRange(id, id)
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

func (b *stampBook) readRuns() (_ *stampRuns, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.runs == nil {
		b.runs, err = readStampRuns(b.rows)
	}
	return b.runs, err
}

// damage names a lost row that may have been of any snapshot. It is nil while no stamp was asked for.
func (b *stampBook) damage() wire.Faults {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.runs == nil {
		return nil
	}
	return stampGapFaults(b.runs.gaps)
}
