package sqlhome

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
)

// find returns the sound rows that a condition selects, by id. The condition may
// use only [keyColumns], and may end in ORDER BY and LIMIT.
func find[T any, P interface {
	*T
	record.Row
}](r *reader, condition string, args ...any) ([]P, error) {
	table := P(new(T)).Table()
	stored, err := r.findStored(table, condition, args)
	slices.SortFunc(stored, func(a, b []any) int { return cmp.Compare(idOf(a), idOf(b)) })
	var rows []P
	for _, columns := range stored {
		if row := P(new(T)); r.unseal(row, columns) {
			rows = append(rows, row)
		}
	}
	return rows, r.explain(err)
}

func (r *reader) findStored(table record.Table, condition string, args []any) ([][]any, error) {
	// The plus keeps SQLite from walking the table by id, instead of using an index.
	ids := fmt.Sprintf("SELECT id FROM %s WHERE +id <= ? AND %s", table, condition)
	args = append([]any{r.lastID(table)}, args...)
	if !r.spares.inUse(table) {
		// SQLite would take an indexed column from the index, and so hide a change to
		// the row. The join takes only ids from there.
		rows, err := r.query(r.ctx, fmt.Sprintf("SELECT t.* FROM (%s) found CROSS JOIN %s t USING (id)", ids, table), args...)
		if !unreadable(err) || r.spares == nil {
			return rows, err
		}
		r.tolerate(table, err)
	}
	spare, err := r.spares.of(r.scanner, table)
	if err != nil {
		return nil, err
	}
	found, err := spare.query(r.ctx, ids, args...)
	if err != nil {
		return nil, err
	}
	var rows [][]any
	for _, id := range found {
		columns, err := r.byID(table, idOf(id))
		if err != nil {
			return nil, err
		}
		if columns != nil {
			rows = append(rows, columns)
		}
	}
	return rows, nil
}

// count returns the one row of a statement over a table's [keyColumns].
func (r *reader) count(table record.Table, statement string, args ...any) ([]int64, error) {
	if !r.spares.inUse(table) {
		numbers, err := r.numbers(r.ctx, statement, args...)
		if !unreadable(err) || r.spares == nil {
			return numbers, r.explain(err)
		}
		r.tolerate(table, err)
	}
	spare, err := r.spares.of(r.scanner, table)
	if err != nil {
		return nil, r.explain(err)
	}
	return spare.numbers(r.ctx, statement, args...)
}

// keyColumns has the columns that rows are looked up by.
var keyColumns = map[record.Table]string{
	record.Pieces:    "kind, digest",
	record.Subjects:  "agreement_hash, offer",
	record.Details:   "subject, retires",
	record.Imports:   "number, snapshot",
	record.Summaries: "number, snapshot, subject, snapshot_at, departs",
	record.Stamps:    "number",
}

// spares are indexes built in memory from the tables, to stand in for damaged
// ones. An index holds no evidence, so its loss must cost none. A writer has no
// spares, as they would miss its rows.
type spares struct {
	mu      sync.Mutex
	always  bool // SQLite has found damage, so an index may leave out rows in silence
	byTable map[record.Table]*session
}

func (s *spares) distrustIndexes() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.always = true
}

func (s *spares) inUse(table record.Table) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.always || s.byTable[table] != nil
}

func (s *spares) of(from *scanner, table record.Table) (*session, error) {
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
	if err := spare.run(from.ctx, append([]string{create}, format2.creating(string(table)+"_by_")...)...); err != nil {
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
