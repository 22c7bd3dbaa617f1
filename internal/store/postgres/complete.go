package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

// A snapshot says that it has every row up to its time. This file refuses the
// sources that can lack rows without an error.

const mayLag = "may lack the latest rows, and a bundle without them is proof against its provider"

// requireAllRows begins each transaction, since a pool may lead to another server at any time.
func requireAllRows(ctx context.Context, tx *sql.Tx) error {
	// With row_security off, the server refuses a query from which a policy could hide
	// rows. For a query within a function, it does so only when that runs.
	const query = `SELECT pg_is_in_recovery() FROM set_config('row_security', 'off', true)`
	var isStandby bool
	if err := tx.QueryRowContext(ctx, query).Scan(&isStandby); err != nil {
		return err
	}
	if isStandby {
		return errors.New("it is a standby, which " + mayLag + "; export from the primary")
	}
	return nil
}

// refuseCopies looks at all that tx has queried. Its locks name those relations, through any view.
func refuseCopies(ctx context.Context, tx *sql.Tx) error {
	const query = `SELECT relname, relkind = 'm' FROM pg_locks JOIN pg_class c ON c.oid = relation
		WHERE pid = pg_backend_pid() AND (relkind = 'm' OR c.oid IN (SELECT srrelid FROM pg_subscription_rel))
		ORDER BY relname LIMIT 1`
	var name string
	var isView bool
	err := tx.QueryRowContext(ctx, query).Scan(&name, &isView)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return err
	case isView:
		return fmt.Errorf("%s is a materialized view, which %s; use a plain view", name, mayLag)
	}
	return fmt.Errorf("table %s is a logical replica, which %s; export from the database that it copies", name, mayLag)
}

func isRowSecurity(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Routine == "check_enable_rls"
}

func rowSecurityError(table string) error {
	const advice = "give the user BYPASSRLS, or choose the rows in a view"
	return fmt.Errorf("row-level security may hide rows of table %s from this user; %s", table, advice)
}
