package sqlite

import (
	"context"
	"database/sql"
	"sync"
)

// Preparer is a pool of connections, or one of them.
type Preparer interface {
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// Statements prepares each query once, since parsing a small query costs more than running it. It evicts nothing, so
// it is for a fixed set of queries. It is safe for concurrent use.
type Statements struct {
	db       Preparer
	prepared sync.Map // query → *sql.Stmt
}

// NewStatements returns an empty cache of statements on db.
func NewStatements(db Preparer) *Statements { return &Statements{db: db} }

// Cached returns the statement of a query that was prepared before, or nil.
func (s *Statements) Cached(query string) *sql.Stmt {
	known, _ := s.prepared.Load(query)
	statement, _ := known.(*sql.Stmt)
	return statement
}

// Prepare returns the statement of a query. A new query takes a connection from a pool, so a caller that holds the
// write lock on one of them must use Cached instead: all the others could be waiting for that lock.
func (s *Statements) Prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if statement := s.Cached(query); statement != nil {
		return statement, nil
	}
	statement, err := s.db.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	first, raced := s.prepared.LoadOrStore(query, statement)
	if raced {
		statement.Close()
	}
	return first.(*sql.Stmt), nil
}

// Close closes the statements, and leaves the database open.
func (s *Statements) Close() {
	for _, statement := range s.prepared.Range {
		statement.(*sql.Stmt).Close()
	}
}

// EachPrepared is [Each] for a small prepared query. It looks at the context between rows, since to watch it would cost
// two goroutines for every query.
func EachPrepared(ctx context.Context, statement *sql.Stmt, scan func(*sql.Rows) error, args ...any) error {
	rows, err := statement.QueryContext(context.WithoutCancel(ctx), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
