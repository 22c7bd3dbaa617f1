package archive

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// reader gives out only sound rows: those that match their seal and have not
// been set aside. It notes the damage that it meets, and carries on. Each query
// is a transaction of its own, unless q is one. It is safe for concurrent use.
type reader struct {
	ctx context.Context
	q   sqlite.Querier
	// aside has, for each row that was set aside, the fingerprints recorded.
	aside map[place][]wire.Digest

	mu       sync.Mutex
	unsound  map[place]wire.Digest // with their fingerprints
	failures map[string]string     // by table, SQLite's first complaint
}

func newReader(ctx context.Context, q sqlite.Querier) (*reader, error) {
	r := &reader{ctx: ctx, q: q, aside: map[place][]wire.Digest{}, unsound: map[place]wire.Digest{}, failures: map[string]string{}}
	// Newest first, since a row can set aside an older one of this same table.
	return r, find(r, func(row *asideRow) error {
		r.aside[row.place] = append(r.aside[row.place], row.fingerprint)
		return nil
	}, "ORDER BY id DESC")
}

// read starts a read of an archive that must exist.
func (a *Archive) read(ctx context.Context) (*reader, error) {
	exists, err := a.exists(ctx)
	if err != nil {
		return nil, err
	}
	if !exists {
		return nil, a.errEmpty()
	}
	return newReader(ctx, a.db)
}

// errEnough ends a find early.
var errEnough = errors.New("no more rows are needed")

// find calls each for the sound rows that a clause selects. each runs inside
// the transaction, so it must be quick, and must not query.
func find[T any, P rowOf[T]](r *reader, each func(P) error, clause string, args ...any) error {
	// SQLite would take an indexed column from the index, and so hide a change to
	// the row. The join takes only ids from there; the LIMIT keeps their order.
	table := P(new(T)).table()
	_, _, err := query(r, each, fmt.Sprintf("SELECT %s.* FROM (SELECT id FROM %[1]s %s LIMIT -1) found CROSS JOIN %[1]s USING (id)", table, clause), args...)
	return r.tolerate(table, err)
}

// all returns the sound rows that a clause selects.
func all[T any, P rowOf[T]](r *reader, clause string, args ...any) (rows []P, err error) {
	err = find(r, func(row P) error { rows = append(rows, row); return nil }, clause, args...)
	return rows, err
}

// query also returns the number of rows met, sound or not, and their highest id.
func query[T any, P rowOf[T]](r *reader, each func(P) error, statement string, args ...any) (met int, highest int64, err error) {
	table := P(new(T)).table()
	var columns, targets []any
	highest = math.MinInt64
	err = sqlite.Each(r.ctx, r.q, func(rows *sql.Rows) error {
		if columns == nil {
			names, err := rows.Columns()
			if err != nil {
				return err
			}
			columns = make([]any, len(names))
			for i := range columns {
				targets = append(targets, &columns[i])
			}
		}
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		id, _ := columns[0].(int64)
		met, highest = met+1, max(highest, id)
		row, at := P(new(T)), place{table, id}
		if len(r.aside[at]) == 0 && decode(row, columns) {
			return each(row)
		}
		if fingerprint := hashColumns(table, columns); !slices.Contains(r.aside[at], fingerprint) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.unsound[at] = fingerprint
		}
		return nil
	}, statement, args...)
	return met, highest, err
}

// tolerate notes damage that SQLite met, and returns any other error.
func (r *reader) tolerate(table string, err error) error {
	if unreadable(err) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failures[table] = cmp.Or(r.failures[table], err.Error())
	} else if err != errEnough {
		return err
	}
	return nil
}

// span is the ids from the first to the last.
type span [2]int64

var everyID = span{math.MinInt64, math.MaxInt64}

// scan is find over a span of ids, in transactions short enough that an import
// need not wait.
func scan[T any, P rowOf[T]](r *reader, ids span, each func(P) error) error {
	const mostFailures = 512 // in a row: more than the rows of a few pages
	table, batch := P(new(T)).table(), 2048
	if _, large := any(new(T)).(*blobRow); large {
		batch = 32
	}
	for next, failures := ids[0], 0; failures < mostFailures; next++ {
		met, highest, err := query(r, each, "SELECT * FROM "+table+" WHERE id BETWEEN ? AND ? ORDER BY id LIMIT ?", next, ids[1], batch)
		if met > 0 && highest >= next {
			failures = 0
		}
		if unreadable(err) { // step past the bad page, one id at a time
			failures, highest = failures+1, max(highest, 0)
		} else if err != nil || met < batch {
			return err
		}
		if next = max(next, highest); r.tolerate(table, err) != nil || next >= ids[1] {
			break
		}
	}
	return nil
}

// suspicious reports whether any damage has been met.
func (r *reader) suspicious() bool { return len(r.unsound)+len(r.failures) > 0 }

func (r *reader) unsoundPlaces() []place {
	return slices.SortedFunc(maps.Keys(r.unsound), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.tableName, b.tableName), cmp.Compare(a.row, b.row))
	})
}

// faults lists the damage met so far.
func (r *reader) faults() (faults wire.Faults) {
	for _, table := range slices.Sorted(maps.Keys(r.failures)) {
		faults = append(faults, damage(hintRebuild, "SQLite cannot read all of the table %s: %s", table, r.failures[table])...)
	}
	for _, at := range r.unsoundPlaces() {
		faults = append(faults, damage(hintEachSnapshot, "row %d of the table %s has been changed", at.row, at.tableName)...)
	}
	return faults
}

// asError returns at most as many faults as a verification would, or nil.
func asError(faults wire.Faults) error {
	if len(faults) == 0 {
		return nil
	}
	return capped(faults)
}

func capped(faults wire.Faults) wire.Faults { return faults[:min(len(faults), verifier.MaxFaults)] }
