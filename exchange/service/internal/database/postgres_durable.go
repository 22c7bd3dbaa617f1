package database

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Check commits a row lock. That changes no row, but is logged, and so is durable only after all that came before it.
func (db *serverDB) Check(ctx context.Context) error {
	return db.Transact(ctx, Shared, func(tx Tx) error {
		return tx.Exec(`SELECT FROM meta WHERE key = $1 FOR KEY SHARE`, formatKey)
	})
}

// requireDurable has the next round trip refuse a server that could lose this transaction's commit, and read its clock.
// Each write and each lookup asks, since a setting can change, and an address can come to lead to another store.
func (tx *serverTx) requireDurable() error {
	// Setting synchronous_commit to what it is keeps a reload from changing it before the commit.
	const query = `SELECT pg_is_in_recovery(), current_setting('fsync'),
		set_config('synchronous_commit', current_setting('synchronous_commit'), true),
		coalesce(to_regclass('meta')::oid, 0), clock_timestamp()`
	before := time.Now()
	return tx.Prefetch(func(row Row) error {
		var isStandby bool
		var fsync, synchronousCommit string
		var metaOID uint32
		var now time.Time
		if err := row.Scan(&isStandby, &fsync, &synchronousCommit, &metaOID, &now); err != nil {
			return err
		}
		tx.db.setClock(before, now, time.Now())
		tx.db.metaOID.CompareAndSwap(0, metaOID)
		const loses = " = off, so a crash could lose a record that was acknowledged; turn it on"
		switch {
		case isStandby:
			tx.db.pool.Reset() // a new connection may find the primary
			return tx.db.unsafe("it is a standby; connect to the primary")
		case fsync == "off":
			return tx.db.unsafe("it has fsync" + loses)
		case synchronousCommit == "off":
			return tx.db.unsafe("it has synchronous_commit" + loses)
		case metaOID != tx.db.metaOID.Load():
			// The process remembers the tenant, keys and agreements of the store that it opened.
			return tx.db.unsafe("its tables were replaced or removed while it was open; restart the service")
		}
		return nil
	}, query)
}

// unreplicatedKey marks a connection whose last commit did not wait for the synchronous standby.
const unreplicatedKey = "unreplicated"

// noteUnreplicated marks a connection on the warning that a commit's wait was cancelled. The server calls that commit a
// success.
func noteUnreplicated(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[unreplicatedKey] = true
	}
}

// commit returns nil only if the commit is durable.
func (tx *serverTx) commit() error {
	marks := tx.conn.PgConn().CustomData()
	delete(marks, unreplicatedKey)
	tx.queue(`COMMIT`)
	switch err := tx.Flush(); {
	case IsUnavailable(err):
		return fmt.Errorf("%w; that was in a commit, which also waits for any synchronous standby", err)
	case err != nil:
		return err
	case marks[unreplicatedKey] != nil:
		return tx.db.unsafe("a commit's wait for the synchronous standby was cancelled")
	}
	return nil
}

func (db *serverDB) unsafe(why string) error {
	return fmt.Errorf("%w %s: %s", errUnsafe, db.name, why)
}
