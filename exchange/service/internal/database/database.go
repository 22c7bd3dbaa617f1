// Package database is the agreement service's one interface to SQLite and PostgreSQL: connections, locks, durable
// commits, the tables, and copies of them all. It knows no rule of the protocol. Start with [Open].
//
// Callers write SQL that both take, with placeholders from $1 on, and find the few differences in [Dialect].
package database

import (
	"context"
	"errors"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/store"
	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
)

// DB is an open database. Any number of processes may have it open.
type DB interface {
	Querier
	// Transact runs work in a transaction. If it returns nil, the commit is durable.
	Transact(ctx context.Context, mode Mode, work func(Tx) error) error
	// Now reads the clock that all who share the database agree on.
	Now() time.Time
	// Check says why nothing could be committed now. If it returns nil, all that was read before it is durable.
	Check(ctx context.Context) error
	Dialect() Dialect
	// Name is what a message calls the database. It holds no password.
	Name() string
	Close() error
}

// Mode is what a transaction may do, and beside which others. SQLite has one writer, so there Shared is Exclusive.
type Mode int

const (
	// Snapshot only reads, and sees no later commit.
	Snapshot Mode = iota
	// Shared writes beside other Shared transactions, so it must lock the rows that it changes.
	Shared
	// Exclusive is the only writer. It is for what every other write relies on, such as credentials.
	Exclusive
)

// Querier is a database or a transaction.
type Querier interface {
	// Each calls scan for every row of a query. scan must not use the same transaction.
	Each(ctx context.Context, scan func(Row) error, query string, args ...any) error
}

// Row is one row of a query.
type Row interface{ Scan(targets ...any) error }

// Tx is one transaction.
type Tx interface {
	Querier
	// Exec runs a statement that returns no rows. It may wait for the next query, Flush or commit, and fail there.
	Exec(statement string, args ...any) error
	// Prefetch is Each for a query that may wait as a statement of Exec does. It is not for use within Try.
	Prefetch(scan func(Row) error, query string, args ...any) error
	// Flush runs the statements that wait.
	Flush() error
	// Try undoes what work wrote unless it returns true. An error ends the whole transaction.
	Try(work func() (keep bool)) error
}

// Dialect is the SQL that differs.
type Dialect struct {
	// InList follows a column, to test that it is in the JSON array of strings at $1.
	InList string
	// SkipLocked ends a SELECT, to lock its rows and leave out those that another transaction has locked.
	SkipLocked string
	// Usage selects the number of agreements, and the bytes of all the tables.
	Usage string
}

// IsUnavailable reports whether err says that the server is out of reach, too slow, or not safe to write to. The
// transaction that it ended may have been committed.
func IsUnavailable(err error) bool {
	return errors.Is(err, postgres.ErrUnreachable) || errors.Is(err, errUnsafe)
}

var errUnsafe = errors.New("cannot write to the store")

// ErrRejected marks a statement that the server refused for its values, as when another writer was first with a key.
// Nothing of its transaction was committed.
var ErrRejected = errors.New("the store refused a row")

// Open opens an existing SQLite file, or connects to the database of a postgres:// URL.
func Open(ctx context.Context, name string) (DB, error) {
	if postgres.IsURL(name) {
		return connect(ctx, name)
	}
	return openFile(ctx, name)
}

// Create makes the tables, with meta rows beside that of the kind. It replaces no file and no table.
func Create(ctx context.Context, name string, kind store.Kind, meta map[string]string) (DB, error) {
	if !postgres.IsURL(name) {
		return createFile(ctx, name, kind, meta)
	}
	db, err := connect(ctx, name)
	if err != nil {
		return nil, err
	}
	err = db.create(ctx, func(tx Tx) error {
		errs := []error{setMeta(tx, formatKey, kind.Marker())}
		for key, value := range meta {
			errs = append(errs, setMeta(tx, key, value))
		}
		return errors.Join(errs...)
	})
	if err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// ScanRow scans the one row of a query, or returns store.ErrAbsent.
func ScanRow(ctx context.Context, q Querier, query string, args []any, targets ...any) error {
	found := false
	err := q.Each(ctx, func(row Row) error {
		found = true
		return row.Scan(targets...)
	}, query, args...)
	if err == nil && !found {
		return store.ErrAbsent
	}
	return err
}
