package service

import (
	"context"
	"database/sql"
	"sync"
)

// statements runs the service's few queries prepared, since parsing them would
// otherwise cost more than running them.
type statements struct {
	db       *sql.DB
	prepared sync.Map // query → *sql.Stmt
}

func (s *statements) cached(query string) *sql.Stmt {
	known, _ := s.prepared.Load(query)
	statement, _ := known.(*sql.Stmt)
	return statement
}

// prepare takes a connection, so it must not be called under the write lock,
// for which every other connection could be waiting. It returns nil if it fails.
func (s *statements) prepare(ctx context.Context, query string) *sql.Stmt {
	if s.cached(query) == nil {
		if statement, err := s.db.PrepareContext(ctx, query); err == nil {
			if _, raced := s.prepared.LoadOrStore(query, statement); raced {
				statement.Close()
			}
		}
	}
	return s.cached(query)
}

func (s *statements) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if statement := s.prepare(ctx, query); statement != nil {
		return statement.QueryRowContext(ctx, args...)
	}
	return s.db.QueryRowContext(ctx, query, args...)
}

// rowReader is the store's statements, or a step under the write lock.
type rowReader interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// prepared returns nil for a query that is new, and has it prepared after the commit.
func (st *transaction) prepared(query string) *sql.Stmt {
	if statement := st.service.store.statements.cached(query); statement != nil {
		return st.StmtContext(st.ctx, statement)
	}
	if st.reading {
		return nil
	}
	if st.service.unprepared == nil {
		st.service.unprepared = map[string]bool{}
	}
	st.service.unprepared[query] = true
	return nil
}

// prepareNew follows a commit.
func (s *Service) prepareNew() {
	for query := range s.unprepared {
		s.store.statements.prepare(context.Background(), query)
	}
	clear(s.unprepared)
}

func (st *transaction) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if statement := st.prepared(query); statement != nil {
		return statement.QueryRowContext(ctx, args...)
	}
	return st.Tx.QueryRowContext(ctx, query, args...)
}

func (st *transaction) exec(query string, args ...any) (err error) {
	if statement := st.prepared(query); statement != nil {
		_, err = statement.ExecContext(st.ctx, args...)
	} else {
		_, err = st.ExecContext(st.ctx, query, args...)
	}
	return err
}
