// Package pgtest gives tests and benchmarks a store in PostgreSQL: an empty schema, or
// a copy of a SQLite store. scripts/with-postgres starts a server for them.
package pgtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
)

// ServerVariable holds the URL of a superuser on a server that may be written to.
const ServerVariable = "ODEXA_TEST_POSTGRES"

// Tables are the evidence tables.
var Tables = []string{"meta", "documents", "parties", "assets", "agreements", "payments", "status_attestations", "admissions", "intakes"}

// Database is a store in PostgreSQL.
type Database struct {
	// Owner is a superuser's connection to it.
	Owner *pgx.Conn
	// URL logs in, with a password, as a user who has only SELECT on the tables.
	// The user is called like the database.
	URL *url.URL

	server *pgx.Conn
	name   string
}

// New is [Copy] for a test, which it skips if there is no server.
func New(t *testing.T, sqlitePath string) *Database {
	t.Helper()
	Need(t)
	d, err := Copy(t.Context(), sqlitePath)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Drop(); err != nil {
			t.Error(err)
		}
	})
	return d
}

// need returns a variable that scripts/with-postgres sets, and skips a test without it.
func need(t testing.TB, variable, what string) string {
	value := os.Getenv(variable)
	if value == "" {
		t.Skipf("needs %s: install it, and run this under scripts/with-postgres", what)
	}
	return value
}

// Need skips a test if there is no server.
func Need(t *testing.T) { need(t, ServerVariable, "PostgreSQL") }

// Standby returns the URL of a server in recovery, and skips a test if there is none.
func Standby(t *testing.T) string { return need(t, ServerVariable+"_STANDBY", "PostgreSQL") }

// Pooled returns [Database.URL] as it is through PgBouncer, and skips a test if there is none.
func (d *Database) Pooled(t *testing.T) *url.URL {
	address := *d.URL
	address.Host = need(t, ServerVariable+"_POOLER", "PgBouncer")
	return &address
}

// Copy makes a database with the evidence rows of a SQLite store.
func Copy(ctx context.Context, sqlitePath string) (*Database, error) {
	address, err := url.Parse(os.Getenv(ServerVariable))
	if err != nil {
		return nil, err
	}
	d := &Database{URL: address, name: newName()}
	d.server, err = pgx.Connect(ctx, address.String())
	if err != nil {
		return nil, err
	}
	if _, err := d.server.Exec(ctx, "CREATE DATABASE "+d.name); err != nil {
		return nil, err
	}
	address.Path = "/" + d.name
	d.Owner, err = pgx.Connect(ctx, address.String())
	if err != nil {
		return nil, err
	}
	password := "pw-" + rand.Text()[:8]
	address.User = url.UserPassword(d.name, password)
	grant := "CREATE USER " + d.name + " PASSWORD '" + password + "'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO " + d.name
	if _, err := d.Owner.Exec(ctx, postgres.Schema+grant); err != nil {
		return nil, err
	}
	return d, d.fill(ctx, sqlitePath)
}

func (d *Database) fill(ctx context.Context, sqlitePath string) error {
	from, err := sqlite.Open(sqlitePath, sqlite.Options{Access: sqlite.ReadOnly})
	if err != nil {
		return err
	}
	defer from.Close()
	for _, table := range Tables {
		if err := d.copyTable(ctx, from, table); err != nil {
			return err
		}
	}
	_, err = d.Owner.Exec(ctx, "ANALYZE")
	return err
}

func (d *Database) copyTable(ctx context.Context, from *sql.DB, table string) error {
	rows, err := from.QueryContext(ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	_, err = d.Owner.CopyFrom(ctx, pgx.Identifier{table}, columns, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		values := make([]any, len(columns))
		targets := make([]any, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		return values, rows.Scan(targets...)
	}))
	return err
}

// Drop removes the database and its user.
func (d *Database) Drop() error {
	ctx := context.Background()
	_, databaseErr := d.server.Exec(ctx, "DROP DATABASE "+d.name+" WITH (FORCE)")
	_, userErr := d.server.Exec(ctx, "DROP USER "+d.name)
	d.Owner.Close(ctx) // the server has ended it
	return errors.Join(databaseErr, userErr, d.server.Close(ctx))
}
