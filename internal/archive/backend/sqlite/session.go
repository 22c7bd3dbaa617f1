package sqlite

import (
	"context"
	"database/sql"
	"runtime"
	"strings"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/odexaevidence/odexa-evidence/internal/progress"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// database is a pool of connections, or one of them.
type database interface {
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// session runs statements, and prepares each only once. Outside a transaction
// each is a transaction of its own, so that no reader keeps an import waiting.
type session struct {
	db         database
	name       string // for messages
	statements *sqlite.Statements
}

func newSession(db database, name string) *session {
	return &session{db, name, sqlite.NewStatements(db)}
}

// uninterrupted is for a quick statement. Watching a context costs the driver two goroutines for every query.
var uninterrupted = context.Background()

// query returns every row of a statement that is quick. After an error it also
// returns the rows before it.
func (s *session) query(ctx context.Context, statement string, args ...any) (found [][]any, err error) {
	err = s.eachRow(ctx, uninterrupted, func(columns []any) { found = append(found, columns) }, statement, args...)
	return found, err
}

// eachRow is query for a caller who need not hold all the rows. each must not use the session.
// It gives no row twice: a statement has its lock before its first row.
func (s *session) eachRow(
	ctx, interrupt context.Context, each func(columns []any), statement string, args ...any,
) error {
	return s.retryWhileBusy(ctx, func() error {
		prepared, err := s.statements.Prepare(ctx, statement)
		if err != nil {
			return err
		}
		rows, err := prepared.QueryContext(interrupt, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		return scanEach(rows, each)
	})
}

func scanEach(rows *sql.Rows, each func(columns []any)) error {
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	targets := make([]any, len(names))
	for rows.Next() {
		columns := make([]any, len(names))
		for i := range columns {
			targets[i] = &columns[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		each(columns)
	}
	return rows.Err()
}

// numbers returns the one row of a statement. What is no integer counts as 0.
func (s *session) numbers(ctx context.Context, statement string, args ...any) ([]int64, error) {
	rows, err := s.query(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	numbers := make([]int64, len(rows[0]))
	for i, column := range rows[0] {
		numbers[i], _ = column.(int64)
	}
	return numbers, nil
}

// insert adds one row.
func (s *session) insert(ctx context.Context, table string, columns []any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	prepared, err := s.statements.Prepare(ctx, "INSERT INTO "+table+" VALUES (?"+strings.Repeat(", ?", len(columns)-1)+")")
	if err != nil {
		return err
	}
	_, err = prepared.Exec(columns...)
	return err
}

// run runs statements that return nothing. Once begun, none is interrupted, so
// that an error from COMMIT always means that nothing was stored.
func (s *session) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		err := s.retryWhileBusy(ctx, func() error {
			_, err := s.db.ExecContext(context.Background(), statement)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// retryWhileBusy calls try again for as long as another process holds the lock. SQLite's
// own wait is kept short, since no context can end it.
func (s *session) retryWhileBusy(ctx context.Context, try func() error) error {
	for waiting := false; ; waiting = true {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := try()
		if sqlite.Code(err)&0xff != sqlite3.SQLITE_BUSY {
			return err
		}
		if !waiting {
			defer progress.Waiting(ctx, "the archive "+s.name)()
		}
	}
}

// scratch returns a session on a database in memory, which lasts until nothing
// refers to the session.
func scratch() (*session, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	s := newSession(db, "(in memory)")
	runtime.AddCleanup(s, func(db *sql.DB) { db.Close() }, db)
	return s, nil
}
