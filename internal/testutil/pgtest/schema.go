package pgtest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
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
	name := newName()
	Exec(t, server, "CREATE SCHEMA "+name)
	t.Cleanup(func() { Exec(t, server, "DROP SCHEMA "+name+" CASCADE") })
	return server + "?search_path=" + name
}

// EmptyDatabase returns the URL of a new database, for what a schema cannot confine.
func EmptyDatabase(t testing.TB) string {
	server, name := need(t, ServerVariable, "PostgreSQL"), newName()
	Exec(t, server, "CREATE DATABASE "+name)
	t.Cleanup(func() { Exec(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })
	return server[:strings.LastIndex(server, "/")+1] + name
}

func newName() string { return "odexa_" + strings.ToLower(rand.Text()[:10]) }

var spareInUse sync.Mutex

// Spare returns the URL of a server that no other test of this process uses meanwhile, and its pg_ctl.
func Spare(t testing.TB) (server string, control func(args ...string)) {
	server = need(t, ServerVariable+"_SPARE", "PostgreSQL")
	spareInUse.Lock()
	t.Cleanup(spareInUse.Unlock)
	return server, func(args ...string) {
		t.Helper()
		command := exec.Command("bash", append([]string{os.Getenv(ServerVariable + "_SPARE_CTL")}, args...)...)
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("pg_ctl %v: %v\n%s", args, err, output)
		}
	}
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
