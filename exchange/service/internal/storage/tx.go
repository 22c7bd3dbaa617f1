package storage

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// Tx is one operation's part of a transaction.
type Tx struct {
	Reader
	store.Writer
	Chain *rules.Chain
	Clash *rules.Clash // of the operation's agreement, if it has one
	// At dates the operation's rows: the clock, but never before an earlier row.
	At wire.Time

	db       *DB
	database database.Tx
	// conditions are checked again, by the clock, just before the commit.
	conditions []func(wire.Time) error
	awaited    []func() error
}

// Transact runs work in a transaction. At begins at zero.
func (db *DB) Transact(ctx context.Context, mode database.Mode, work func(*Tx) error) error {
	return db.transact(ctx, mode, nil, work)
}

// transact first locks the agreements of a batch, if there is one.
func (db *DB) transact(ctx context.Context, mode database.Mode, batch []*Job, work func(*Tx) error) error {
	return db.DB.Transact(ctx, mode, func(rows database.Tx) (err error) {
		tx := &Tx{Reader: Reader{Ctx: ctx, q: rows}, Writer: rows.Exec, db: db, database: rows}
		if batch != nil {
			if err := tx.lockBatch(batch); err != nil {
				return err
			}
		}
		// Another operation or process may have stored a newer revision than the caller saw.
		if tx.Chain, err = db.History.load(tx.Reader); err != nil {
			return err
		}
		return work(tx)
	})
}

func (tx *Tx) exec(statement string, args ...any) error { return tx.database.Exec(statement, args...) }

// Authority returns the origin's current revision.
func (tx *Tx) Authority() *wire.Revision { return tx.Chain.Newest() }

// Require checks a condition now, and again before the commit.
func (tx *Tx) Require(condition func(at wire.Time) error) error {
	tx.conditions = append(tx.conditions, condition)
	return condition(tx.At)
}

// Await has slow work done outside the write lock, and the job run again after it. Nothing of this run is committed, so
// the job goes on with a stand-in for the result, and must not end in a [Recorded]. If work fails, so does the job.
func (tx *Tx) Await(work func() error) { tx.awaited = append(tx.awaited, work) }
