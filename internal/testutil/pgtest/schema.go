package pgtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
)

// StoreVariable says where the service's tests keep their stores: in SQLite if it is empty, in PostgreSQL if it is
// "postgres", and in PostgreSQL through PgBouncer if it is "pgbouncer".
const StoreVariable = "ODEXA_TEST_STORE"

// Stores returns a function that gives the URL for a new store, or nil if [StoreVariable] asks for SQLite.
func Stores(t testing.TB) func() string {
	switch kind := os.Getenv(StoreVariable); kind {
	case "":
		return nil
	case "postgres":
		return func() string { return Schema(t) }
	case "pgbouncer":
		return func() string { return Pooled(t, Schema(t)) }
	default:
		t.Fatalf("$%s is %q, and not postgres or pgbouncer", StoreVariable, kind)
		return nil
	}
}

// Schema returns the URL of a new, empty schema, and skips a test if there is no server.
func Schema(t testing.TB) string { return SchemaIn(t, need(t, ServerVariable, "PostgreSQL")) }

// SchemaIn is [Schema] on another server.
func SchemaIn(t testing.TB, server string) string {
	name := "odexa_" + strings.ToLower(rand.Text()[:10])
	Exec(t, server, "CREATE SCHEMA "+name)
	t.Cleanup(func() { Exec(t, server, "DROP SCHEMA "+name+" CASCADE") })
	return server + "?search_path=" + name
}

// Pooled returns a URL as it is through PgBouncer, and skips a test if there is none.
func Pooled(t testing.TB, direct string) string {
	return withHost(t, direct, need(t, ServerVariable+"_POOLER", "PgBouncer"))
}

func withHost(t testing.TB, address, host string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	parsed.Host = host
	return parsed.String()
}

// Open opens a store, a SQLite file or a URL, behind the service's back. It goes round PgBouncer.
func Open(t testing.TB, name string) *sql.DB {
	if !postgres.IsURL(name) {
		db, err := sqlite.Open(name, sqlite.Options{Access: sqlite.ReadWrite})
		if err != nil {
			t.Fatal(err)
		}
		return db
	}
	config, err := pgx.ParseConfig(name)
	if err != nil {
		t.Fatal(err)
	}
	if pooler := os.Getenv(ServerVariable + "_POOLER"); pooler != "" && strings.Contains(name, "@"+pooler+"/") {
		server, _ := url.Parse(os.Getenv(ServerVariable))
		return Open(t, withHost(t, name, server.Host))
	}
	return stdlib.OpenDB(*config)
}

// Exec runs statements on what [Open] opens.
func Exec(t testing.TB, name, statements string, args ...any) {
	t.Helper()
	db := Open(t, name)
	defer db.Close()
	if _, err := db.ExecContext(context.Background(), statements, args...); err != nil {
		t.Fatal(err)
	}
}
