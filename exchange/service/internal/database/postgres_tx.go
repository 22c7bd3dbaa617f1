package database

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
)

// maxQueued bounds the statements that wait to be sent.
const maxQueued = 1000

// serverTx is a transaction in PostgreSQL. A round trip costs more than most statements, so it sends those that return
// nothing together with the next query.
type serverTx struct {
	ctx     context.Context
	db      *serverDB
	conn    *pgx.Conn
	direct  bool
	timeout time.Duration // of each round trip; none if zero

	queued []*pgx.QueuedQuery
	try    *attempt // the call of Try under way
	failed error    // the first failure, after which nothing is sent
}

// attempt is one call of [serverTx.Try]. It needs a savepoint only once a statement of its own is sent.
type attempt struct {
	first     int // the place in queued of its first statement
	savepoint bool
}

// session runs work on one connection. begin starts a transaction, which is committed unless work fails. If begin is
// empty, work may only queue queries.
func (db *serverDB) session(ctx context.Context, timeout time.Duration, begin string, work func(*serverTx) error) error {
	tx := &serverTx{ctx: ctx, db: db, timeout: timeout}
	waiting, cancel := tx.limited(ctx)
	conn, err := db.pool.Acquire(waiting)
	cancel()
	if err != nil && ctx.Err() == context.Canceled {
		return ctx.Err()
	} else if err != nil {
		return postgres.Unreachable(db.name, err)
	}
	defer conn.Release()
	defer tx.rollBack()
	tx.conn, tx.direct = conn.Conn(), conn.Conn().PgConn().CustomData()[directKey] != nil
	if begin != "" {
		tx.queue(begin)
	}
	if !tx.direct {
		tx.queued = append(tx.queued, db.settingQueries(true)...)
	}
	if err := work(tx); err != nil {
		return err
	}
	// What waits may yet fail on this side, so the commit must not go with it.
	if err := tx.Flush(); err != nil || begin == "" {
		return err
	}
	return tx.commit()
}

// rollBack ends a transaction that is still open. If that fails, the pool closes the connection.
func (tx *serverTx) rollBack() {
	const idle = 'I'
	if tx.conn.IsClosed() || tx.conn.PgConn().TxStatus() == idle {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	tx.conn.PgConn().Exec(ctx, `ROLLBACK`).Close()
}

func (tx *serverTx) limited(ctx context.Context) (context.Context, context.CancelFunc) {
	if tx.timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, tx.timeout)
}

func (tx *serverTx) queue(statement string, args ...any) {
	tx.queued = append(tx.queued, &pgx.QueuedQuery{SQL: statement, Arguments: args})
}

// plainValues turns arguments into the few types that SQLite is given too.
func plainValues(args []any) (values []any, err error) {
	values = make([]any, len(args))
	for i, arg := range args {
		if values[i], err = driver.DefaultParameterConverter.ConvertValue(arg); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (tx *serverTx) Exec(statement string, args ...any) error {
	values, err := plainValues(args)
	if err != nil {
		return err
	}
	tx.queue(statement, values...)
	if len(tx.queued) >= maxQueued {
		return tx.Flush()
	}
	return tx.failed
}

func (tx *serverTx) Flush() error { return tx.send(tx.ctx, tx.takeQueued()) }

// queryOf returns a query that passes its rows to scan, up to the first error, which it leaves in scanErr.
func queryOf(scan func(Row) error, scanErr *error, query string, args []any) (*pgx.QueuedQuery, error) {
	values, err := plainValues(args)
	queued := &pgx.QueuedQuery{SQL: query, Arguments: values}
	queued.Query(func(rows pgx.Rows) error {
		for *scanErr == nil && rows.Next() {
			*scanErr = scan(rows)
		}
		return nil
	})
	return queued, err
}

func (tx *serverTx) Prefetch(scan func(Row) error, query string, args ...any) error {
	queued, err := queryOf(scan, &tx.failed, query, args)
	if err == nil {
		tx.queued = append(tx.queued, queued)
	}
	return err
}

func (tx *serverTx) Each(ctx context.Context, scan func(Row) error, query string, args ...any) error {
	var scanErr error
	last, err := queryOf(scan, &scanErr, query, args)
	if err != nil {
		return err
	}
	err = tx.send(ctx, append(tx.takeQueued(), last))
	return cmp.Or(scanErr, err)
}

// takeQueued returns the statements that wait, with a savepoint before the first one of an attempt.
func (tx *serverTx) takeQueued() []*pgx.QueuedQuery {
	queued := tx.queued
	tx.queued = nil
	if try := tx.try; try != nil {
		if !try.savepoint && try.first < len(queued) {
			queued = slices.Insert(queued, try.first, &pgx.QueuedQuery{SQL: `SAVEPOINT job`})
			try.savepoint = true
		}
		try.first = 0
	}
	return queued
}

func (tx *serverTx) Try(work func() bool) error {
	try := &attempt{first: len(tx.queued)}
	tx.try = try
	keep := work()
	tx.try = nil
	if !keep {
		tx.queued = tx.queued[:try.first]
	}
	if try.savepoint && !keep {
		tx.queue(`ROLLBACK TO job`)
	}
	if try.savepoint {
		tx.queue(`RELEASE job`)
	}
	return tx.failed
}

// send runs statements in one round trip.
func (tx *serverTx) send(ctx context.Context, statements []*pgx.QueuedQuery) error {
	if tx.failed != nil || len(statements) == 0 {
		return tx.failed
	}
	limited, cancel := tx.limited(ctx)
	defer cancel()
	err := tx.prepare(limited, statements)
	if err == nil {
		err = tx.conn.SendBatch(limited, &pgx.Batch{QueuedQueries: statements}).Close()
	}
	if tx.conn.IsClosed() && ctx.Err() == nil {
		tx.db.pool.Reset() // the others are probably lost too, and each would fail one more request
	}
	if err != nil && tx.failed == nil {
		tx.failed = tx.db.explain(ctx, err)
	}
	return tx.failed
}

// prepare has a direct connection parse and plan each statement once.
func (tx *serverTx) prepare(ctx context.Context, statements []*pgx.QueuedQuery) error {
	if !tx.direct {
		return nil
	}
	for _, statement := range statements {
		if _, err := tx.conn.Prepare(ctx, statement.SQL, statement.SQL); err != nil {
			return err
		}
	}
	return nil
}
