package sqlite

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// find returns the sound rows that a condition selects, by id. The condition may
// use only [keyColumns], and may end in ORDER BY and LIMIT.
func find[T any, P storage.RowOf[T]](r *reader, condition string, args ...any) ([]P, error) {
	type numbered struct {
		id  int64
		row P
	}
	found, err := findAs(r, func(row P, id int64) numbered { return numbered{id, row} }, condition, args...)
	slices.SortFunc(found, func(a, b numbered) int { return cmp.Compare(a.id, b.id) })
	var rows []P
	for _, next := range found {
		rows = append(rows, next.row)
	}
	return rows, err
}

// findAs is find in no order, for a caller who keeps only a part of each row.
func findAs[T any, P storage.RowOf[T], Part any](
	r *reader, partOf func(row P, id int64) Part, condition string, args ...any,
) ([]Part, error) {
	table := P(new(T)).Table()
	if r.lacks(table) {
		return nil, nil
	}
	var parts []Part
	keep := func(columns []any) {
		if row := P(new(T)); r.fillRow(row, columns) {
			parts = append(parts, partOf(row, idOf(columns)))
		}
	}
	// The plus keeps SQLite from walking the table by id, instead of using an index.
	ids := fmt.Sprintf("SELECT id FROM %s WHERE +id <= ? AND %s", table, condition)
	args = append([]any{r.scanner.lastID(table)}, args...)
	if !r.spares.inUse(table) {
		// SQLite would take an indexed column from the index, and so hide a change to
		// the row. The join takes only ids from there.
		statement := fmt.Sprintf("SELECT t.* FROM (%s) found CROSS JOIN %s t USING (id)", ids, table)
		err := r.session.eachRow(r.ctx, uninterrupted, keep, statement, args...)
		if !unreadable(err) || r.spares == nil {
			return parts, r.explain(err)
		}
		r.scanner.tolerate(table, err)
		parts = nil
	}
	if err := r.eachBySpare(table, keep, ids, args); err != nil {
		return nil, r.explain(err)
	}
	return parts, nil
}

// eachBySpare takes a statement that selects ids.
func (r *reader) eachBySpare(table storage.Table, each func(columns []any), ids string, args []any) error {
	spare, err := r.spares.of(r.scanner, table)
	if err != nil {
		return err
	}
	found, err := spare.query(r.ctx, ids, args...)
	if err != nil {
		return err
	}
	for _, id := range found {
		columns, err := r.scanner.byID(table, idOf(id))
		if err != nil {
			return err
		}
		if columns != nil {
			each(columns)
		}
	}
	return nil
}

// aggregate returns the one row of a statement over a table's [keyColumns].
func (r *reader) aggregate(table storage.Table, statement string, args ...any) ([]any, error) {
	if !r.spares.inUse(table) {
		rows, err := r.session.query(r.ctx, statement, args...)
		if err == nil {
			return rows[0], nil
		}
		if !unreadable(err) || r.spares == nil {
			return nil, r.explain(err)
		}
		r.scanner.tolerate(table, err)
	}
	spare, err := r.spares.of(r.scanner, table)
	if err != nil {
		return nil, r.explain(err)
	}
	rows, err := spare.query(r.ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// listedIDs reads a result of group_concat(id), and drops the rows that were set aside.
func (r *reader) listedIDs(table storage.Table, column any) (ids []int64) {
	text, _ := column.(string)
	for digits := range strings.SplitSeq(text, ",") {
		id, err := strconv.ParseInt(digits, 10, 64)
		if err == nil && len(r.scanner.tombstone[storage.Place{Table: table, ID: id}]) == 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// keyColumns has the columns that rows are looked up by.
var keyColumns = map[storage.Table]string{
	storage.Blobs:         "kind, digest",
	storage.AgreementRows: "agreement_hash, offer",
	storage.Details:       "subject, retires",
	storage.Imports:       "number, snapshot",
	storage.Summaries:     "number, snapshot, subject, snapshot_at, departs",
	storage.Discards:      "number, snapshot",
	storage.Stamps:        "number, token",
	storage.ShippedRows:   "snapshot",
	storage.Ledger:        "kind, digest",
}

// spares are indexes built in memory from the tables, to replace damaged
// ones. An index holds no evidence, so its loss must cost none. A writer has no
// spares, as they would miss its rows.
type spares struct {
	always atomic.Bool // SQLite has found damage, so an index may leave out rows in silence

	mu      sync.Mutex
	byTable map[storage.Table]*session
}

func (s *spares) inUse(table storage.Table) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.always.Load() || s.byTable[table] != nil
}

func (s *spares) of(from *scanner, table storage.Table) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if spare := s.byTable[table]; spare != nil {
		return spare, nil
	}
	spare, err := scratch()
	if err != nil {
		return nil, err
	}
	create := fmt.Sprintf("CREATE TABLE %s (id INTEGER PRIMARY KEY ON CONFLICT IGNORE, %s)", table, keyColumns[table])
	if err := spare.run(from.ctx, append([]string{create}, format3.creating(string(table)+"_by_")...)...); err != nil {
		return nil, err
	}
	err = from.scan(table, "id, "+keyColumns[table], smallRows, func(keys []any) error {
		return spare.insert(from.ctx, string(table), keys)
	})
	if err != nil {
		return nil, err
	}
	s.byTable[table] = spare
	return spare, nil
}
