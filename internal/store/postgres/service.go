package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A snapshot must have every row that is dated 60 seconds before it. This file makes sure of that in the agreement
// service's store. A row is at most 30 seconds old when its commit begins, and the next two limits fit in the rest.
const (
	// maxAhead is how far this machine's clock may be ahead of the server's, which dates the rows.
	maxAhead = 10 * time.Second
	// settledFor is how long one look at the clock and the commits serves.
	settledFor = 5 * time.Second
	// maxCommitWait outlasts the transaction of a frozen service, which the server ends.
	maxCommitWait = 15 * time.Second
)

// settling is the last result of [settleService], which the readers of a source share.
type settling struct {
	sync.Mutex
	at  time.Time
	err error
}

// awaitService returns once a snapshot dated now would lack no row of the service's.
func (s *source) awaitService(ctx context.Context) error {
	asked, last := time.Now(), &s.settling
	last.Lock()
	defer last.Unlock()
	if asked.Sub(last.at) < settledFor {
		return last.err
	}
	at := time.Now()
	err := s.transact(ctx, func(tx *sql.Tx) error {
		if err := settleService(ctx, tx); err != nil {
			at = time.Now() // so that the readers behind this one do not each wait as long
			return s.unusable(err)
		}
		return nil
	})
	if ctx.Err() == nil {
		last.at, last.err = at, err
	}
	return err
}

// settleService checks the clock and the standby, and waits for the commits under way. It does nothing in another
// program's store.
func settleService(ctx context.Context, tx *sql.Tx) error {
	before := time.Now()
	var server time.Time
	err := tx.QueryRowContext(ctx, `SELECT clock_timestamp() FROM meta WHERE key = 'service_format'`).Scan(&server)
	switch ahead := before.Sub(server); {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return err
	case ahead > maxAhead:
		return fmt.Errorf("this machine's clock is %s ahead of the server's, which dates the rows, so an export %s; "+
			"set both clocks right", ahead.Round(time.Second), mayLag)
	}
	if err := requireStandby(ctx, tx); err != nil {
		return err
	}
	return awaitCommits(ctx, tx)
}

// requireStandby refuses a primary that lacks its synchronous standby. So a former primary looks that has come back
// after a failover. Even the true one may then show rows which a failover would lose.
func requireStandby(ctx context.Context, tx *sql.Tx) error {
	// An ordinary user sees each standby, but not its state.
	const query = `SELECT current_setting('synchronous_standby_names') <> '' AND NOT EXISTS
		(SELECT FROM pg_stat_replication WHERE coalesce(sync_state, 'sync') IN ('sync', 'quorum'))`
	var isAlone bool
	if err := tx.QueryRowContext(ctx, query).Scan(&isAlone); err != nil || !isAlone {
		return err
	}
	return errors.New("no synchronous standby follows it, as after a failover, so it " + mayLag +
		"; export from the new primary, or bring the standby back")
}

// awaitCommits waits for the transactions that are adding to an agreement now. A commit that waits for a standby stays
// unseen for any time, even after its service has died, and is acknowledged later under its first date.
func awaitCommits(ctx context.Context, tx *sql.Tx) error {
	// Each such transaction has changed the table ledgers. Any user may read pg_locks, and no snapshot holds it still.
	const query = `SELECT coalesce(string_agg(virtualtransaction, ','), '') FROM pg_locks
		WHERE relation = to_regclass('ledgers') AND mode = 'RowExclusiveLock'
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		AND ($1 = '' OR virtualtransaction = ANY (string_to_array($1, ',')))`
	var writers string
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		isLast := time.Since(began) > maxCommitWait
		if err := tx.QueryRowContext(ctx, query, writers).Scan(&writers); err != nil || writers == "" {
			return err
		}
		if isLast {
			return fmt.Errorf("a write has not ended in %s, so an export %s; "+
				"if it waits for a synchronous standby, bring that back first", maxCommitWait, mayLag)
		}
	}
}
