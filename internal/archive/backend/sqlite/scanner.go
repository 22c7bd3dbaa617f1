package sqlite

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// scanner reads the rows of either format as they are stored. It notes the
// damage that it meets, and carries on. It is safe for concurrent use.
type scanner struct {
	ctx     context.Context
	session *session
	// lastIDs has each table's highest id when the read began. Rows are only ever
	// appended, so short reads up to these see one state while imports go on.
	lastIDs map[storage.Table]int64
	// tombstone has, for each row that was set aside, the fingerprints recorded.
	tombstone map[storage.Place][]wire.Digest

	mu       sync.Mutex
	unsound  map[storage.Place]wire.Digest // with their fingerprints
	failures map[storage.Table]string      // SQLite's first complaint
	// badIndexes has the tables that an index was seen not to match.
	badIndexes map[storage.Table]bool
}

func newScanner(ctx context.Context, s *session) *scanner {
	return &scanner{
		ctx: ctx, session: s, lastIDs: map[storage.Table]int64{}, tombstone: map[storage.Place][]wire.Digest{},
		unsound: map[storage.Place]wire.Digest{}, failures: map[storage.Table]string{},
		badIndexes: map[storage.Table]bool{},
	}
}

// stopAtPresent hides the rows that are appended to these tables from now on.
func (s *scanner) stopAtPresent(tables ...storage.Table) error {
	statement := "SELECT 0"
	for _, table := range tables {
		statement += ", (SELECT max(id) FROM " + string(table) + ")"
	}
	highest, err := s.session.numbers(s.ctx, statement)
	if unreadable(err) { // a scan will name the table
		return nil
	}
	if err != nil {
		return err
	}
	for i, table := range tables {
		s.lastIDs[table] = highest[i+1]
	}
	return nil
}

func (s *scanner) lastID(table storage.Table) int64 {
	if last, stopped := s.lastIDs[table]; stopped {
		return last
	}
	return math.MaxInt64
}

func idOf(columns []any) int64 {
	id, _ := columns[0].(int64)
	return id
}

// The number of rows that one statement of a scan reads.
const (
	smallRows = 2048
	largeRows = 32
)

// scan calls each with some columns of every row that can be read, the id first.
// Its transactions are short, so that an import need not wait.
func (s *scanner) scan(table storage.Table, columns string, batch int, each func([]any) error) error {
	statement := "SELECT " + columns + " FROM " + string(table) +
		" NOT INDEXED WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?"
	last := s.lastID(table)
	for next := int64(math.MinInt64); ; next++ {
		rows, failure := s.session.query(s.ctx, statement, next, last, batch)
		if err := s.tolerate(table, failure); err != nil {
			return err
		}
		for _, row := range rows {
			next = max(next, idOf(row))
			if err := each(row); err != nil {
				return err
			}
		}
		if failure != nil {
			next = lastUnreadable(max(next, 0), func(id int64) bool {
				_, err := s.session.query(s.ctx, statement, id, last, 1)
				return !unreadable(err)
			})
		} else if len(rows) < batch {
			return nil
		}
		if next >= last {
			return nil
		}
	}
}

// lastUnreadable finds where a run of bad pages ends. Ids may lie far apart, so
// it doubles its step and then halves the distance.
func lastUnreadable(bad int64, readable func(id int64) bool) int64 {
	good := bad
	for step := int64(1); ; step = min(step, math.MaxInt64/2) * 2 {
		good += min(step, math.MaxInt64-good)
		if readable(good) {
			break
		}
		bad = good
		if bad == math.MaxInt64 {
			return bad
		}
	}
	for good-bad > 1 {
		middle := bad + (good-bad)/2
		if readable(middle) {
			good = middle
		} else {
			bad = middle
		}
	}
	return bad
}

// byID returns nil for a row that is not there, or cannot be read.
func (s *scanner) byID(table storage.Table, id int64) ([]any, error) {
	rows, err := s.session.query(s.ctx, "SELECT * FROM "+string(table)+" WHERE id = ?", id)
	if len(rows) == 0 {
		return nil, s.tolerate(table, err)
	}
	return rows[0], nil
}

// tolerate notes damage that SQLite met, and returns any other error.
func (s *scanner) tolerate(table storage.Table, err error) error {
	if !unreadable(err) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[table] = cmp.Or(s.failures[table], err.Error())
	return nil
}

func (s *scanner) noteBadIndex(table storage.Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.badIndexes[table] = true
}

// isSound reports whether a row is sound and not set aside. It notes one that is
// damaged, or has changed since it was set aside.
func (s *scanner) isSound(table storage.Table, columns []any, fillRow func() bool) bool {
	at := storage.Place{Table: table, ID: idOf(columns)}
	if len(s.tombstone[at]) == 0 && fillRow() {
		return true
	}
	fingerprint := storage.HashColumns(table, columns)
	if !slices.Contains(s.tombstone[at], fingerprint) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unsound[at] = fingerprint
	}
	return false
}

// readTombstones reads them all. It goes from the newest, since a row can set aside an older one of its own
// table.
func (s *scanner) readTombstones(
	fillRow func(*storage.Tombstone, []any) bool,
) (tombstones []*storage.Tombstone, err error) {
	var rows [][]any
	err = s.scan(storage.Tombstones, "*", smallRows, func(columns []any) error {
		rows = append(rows, columns)
		return nil
	})
	for _, columns := range slices.Backward(rows) {
		tombstone := new(storage.Tombstone)
		if s.isSound(storage.Tombstones, columns, func() bool { return fillRow(tombstone, columns) }) {
			s.tombstone[tombstone.Place] = append(s.tombstone[tombstone.Place], tombstone.Fingerprint)
			tombstones = append(tombstones, tombstone)
		}
	}
	slices.Reverse(tombstones)
	return tombstones, err
}

func (s *scanner) unsoundPlaces() []storage.Place {
	return slices.SortedFunc(maps.Keys(s.unsound), func(a, b storage.Place) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.ID, b.ID))
	})
}

// Damage lists what has been met so far.
func (s *scanner) Damage() (faults wire.Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, table := range slices.Sorted(maps.Keys(s.failures)) {
		faults = append(faults, storage.Damage(storage.HintRebuild, "SQLite cannot read all of the table %s: %s",
			table, s.failures[table])...)
	}
	for _, table := range slices.Sorted(maps.Keys(s.badIndexes)) {
		faults = append(faults, storage.Damage(storage.HintReindex, "an index does not match the table %s", table)...)
	}
	for _, at := range s.unsoundPlaces() {
		faults = append(faults, storage.Damage(storage.HintEachSnapshot, "row %d of the table %s has been changed",
			at.ID, at.Table)...)
	}
	return faults
}
