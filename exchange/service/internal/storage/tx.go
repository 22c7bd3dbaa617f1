package storage

import (
	"context"
	"database/sql"
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// Querier is a [DB], or a [Tx] under the write lock. Both run their queries prepared.
type Querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func (db *DB) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if statement, err := db.statements.Prepare(ctx, query); err == nil {
		return statement.QueryRowContext(ctx, args...)
	}
	return db.DB.QueryRowContext(ctx, query, args...) // only this can return a Row with the error
}

// Tx is one operation's part of a transaction.
type Tx struct {
	*store.Tx
	Ctx   context.Context
	Chain *rules.Chain
	Clash *rules.Clash // of the operation's agreement, if it has one
	// At dates the operation's rows: the clock, but never before an earlier row.
	At wire.Time

	db *DB
	// conditions are checked again, by the clock, just before the commit.
	conditions []func(wire.Time) error
	awaited    func() error
}

// Transact runs work in a transaction, which begin makes: that is db.Read or db.Write. At begins at zero.
func (db *DB) Transact(
	ctx context.Context, begin func(context.Context, func(*store.Tx) error) error, work func(*Tx) error,
) error {
	defer db.prepareNew()
	return begin(ctx, func(tx *store.Tx) error {
		// Another operation or process may have stored a newer revision than the caller saw.
		chain, err := db.History.LoadIn(ctx, tx)
		if err != nil {
			return err
		}
		return work(&Tx{Tx: tx, Ctx: ctx, Chain: chain, db: db})
	})
}

// prepared returns nil for a query that is new, and has it prepared once the transaction has ended.
func (tx *Tx) prepared(query string) *sql.Stmt {
	if statement := tx.db.statements.Cached(query); statement != nil {
		return tx.StmtContext(tx.Ctx, statement)
	}
	tx.db.unprepared.Store(query, true)
	return nil
}

// prepareNew prepares the queries that transactions have met. One that fails goes on running unprepared.
func (db *DB) prepareNew() {
	for query := range db.unprepared.Range {
		db.unprepared.Delete(query)
		db.statements.Prepare(context.Background(), query.(string))
	}
}

func (tx *Tx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if statement := tx.prepared(query); statement != nil {
		return statement.QueryRowContext(ctx, args...)
	}
	return tx.Tx.QueryRowContext(ctx, query, args...)
}

// Exec runs a statement that returns no rows.
func (tx *Tx) Exec(query string, args ...any) (err error) {
	if statement := tx.prepared(query); statement != nil {
		_, err = statement.ExecContext(tx.Ctx, args...)
	} else {
		_, err = tx.ExecContext(tx.Ctx, query, args...)
	}
	return err
}

// Authority returns the origin's current revision.
func (tx *Tx) Authority() *wire.Revision { return tx.Chain.Newest() }

// Found turns the error of a Scan into whether there was a row, and any real failure.
func Found(err error) (bool, error) {
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// Exists reports whether a query that selects 1 has a row.
func Exists(ctx context.Context, q Querier, query string, args ...any) (bool, error) {
	return Found(q.QueryRowContext(ctx, query, args...).Scan(new(int)))
}

// Signed reads the signed record that a query selects, or returns store.ErrAbsent.
func Signed[T wire.Record](ctx context.Context, q Querier, query string, args ...any) (*wire.Signed[T], error) {
	var token string
	if err := q.QueryRowContext(ctx, query, args...).Scan(&token); err != nil {
		return nil, err
	}
	return wire.ParseSigned[T](token)
}

// IDs returns the one column of a query.
func (db *DB) IDs(ctx context.Context, query string, args ...any) (ids []wire.ID, err error) {
	err = sqlite.Each(ctx, db.DB, func(rows *sql.Rows) error {
		var id wire.ID
		if err := rows.Scan(&id); err != nil {
			return err
		}
		ids = append(ids, id)
		return nil
	}, query, args...)
	return ids, err
}
