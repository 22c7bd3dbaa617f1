package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// serverSettings are what a URL sets on the server, such as search_path. They are made in
// each transaction, since a pooler refuses them at the start of a connection, or drops them.
type serverSettings map[string]string

// takeServerSettings leaves in config only what has to be sent at the start.
func takeServerSettings(config *pgx.ConnConfig) serverSettings {
	settings := config.RuntimeParams
	// Text would otherwise arrive in the database's own encoding.
	config.RuntimeParams = map[string]string{"client_encoding": "UTF8"}
	delete(settings, "client_encoding")
	for _, name := range []string{"application_name", "options"} {
		if settings[name] != "" {
			config.RuntimeParams[name] = settings[name]
		}
		delete(settings, name)
	}
	return settings
}

func (s serverSettings) apply(ctx context.Context, tx *sql.Tx) error {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if _, err := tx.ExecContext(ctx, `SELECT set_config($1, $2, true)`, name, s[name]); err != nil {
			return fmt.Errorf("setting the parameter %q: %w", name, err)
		}
	}
	return nil
}

// timeouts has the setting behind each SQLSTATE with which a server ends a sound query.
var timeouts = map[string]string{
	"57014": "statement_timeout",
	"55P03": "lock_timeout",
	"25P03": "idle_in_transaction_session_timeout",
	"25P04": "transaction_timeout",
}

// explainTimeout adds the way round a timeout, and returns any other error as it is.
func explainTimeout(err error) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || timeouts[failure.Code] == "" {
		return err
	}
	return fmt.Errorf("%w; try again, or lift the server's limit with %s=0 in the URL's query", err, timeouts[failure.Code])
}
