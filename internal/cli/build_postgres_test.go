package cli

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

func postgresDesk(t *testing.T, tools ...string) (*desk, *pgtest.Database) {
	pgtest.Need(t)
	d := newDesk(t, tools...)
	for name, from := range map[string]string{"store.db": "storage-paid.db", "key.pem": "service-test-key.pem", "trust.json": "trust.json"} {
		d.put(name, readPage(t, "fixtures/format1/stores/"+from))
	}
	return d, pgtest.New(t, filepath.Join(d.dir, "store.db"))
}

func (d *desk) usePGVariables(address *url.URL) {
	password, _ := address.User.Password()
	d.env = append(d.env, "PGHOST="+address.Hostname(), "PGPORT="+address.Port(), "PGDATABASE="+address.Path[1:], "PGUSER="+address.User.Username(), "PGPASSWORD="+password)
}

func TestCommandsReadPostgreSQLAsTheyDoSQLite(t *testing.T) {
	d, database := postgresDesk(t)
	d.usePGVariables(database.URL)
	for _, line := range []string{"build --key key.pem --all --at 2026-03-02 --out outbox --force", "metrics --agreement with-assets --as-of 2026-03-02 --csv copies"} {
		from := func(store string) string { return d.run(0, ".", append(strings.Fields(line), "--store", store)...) }
		want := from("store.db")
		for _, store := range []string{database.URL.String(), "postgres://"} {
			if got := from(store); got != want {
				t.Errorf("%s gave\n%s\nwant\n%s", line, got, want)
			}
		}
	}
	d.run(0, "OK outbox", "verify", "outbox")

	_, err := database.Owner.Exec(t.Context(), `INSERT INTO payments VALUES ('nobody''s', 1, 'x')`)
	d.must(err)
	d.run(0, `no bundle takes 1 row of table payments, whose agreement_id is "nobody's"`, "metrics", "--store", "postgres://", "--agreement", "with-assets")
}

func TestAnExportFromPostgreSQLRunsTwiceThroughPgBouncer(t *testing.T) {
	d, database := postgresDesk(t)
	pooled := database.Pooled(t).String()
	build := func(store string) string {
		return d.run(0, ".", append(strings.Fields("build --key key.pem --all --at 2026-03-02 --out outbox --force --store"), store)...)
	}
	want := build("store.db")
	twice := func(store string) {
		for night := range 2 {
			if got := build(store); got != want {
				t.Errorf("night %d gave\n%s\nwant\n%s", night, got, want)
			}
		}
	}
	twice(pooled)

	_, err := database.Owner.Exec(t.Context(), `ALTER SCHEMA public RENAME TO evidence`)
	d.must(err)
	twice(pooled + "?search_path=evidence&statement_timeout=0")
	// The pooler's next client does not inherit the schema.
	d.run(2, "add search_path=SCHEMA", "metrics", "--store", pooled, "--agreement", "with-assets")
}

func TestNoCommandPrintsAPostgreSQLPassword(t *testing.T) {
	d, database := postgresDesk(t)
	password, _ := database.URL.User.Password()
	right := database.URL.String()
	for line, pattern := range map[string]string{
		"metrics --agreement absent --store " + right:                                        "the store postgres://odexa_\\w+@\\S+ has no agreement",
		"metrics --agreement a --store " + strings.Replace(right, password, password+"x", 1): "password authentication failed",
		"metrics --agreement a --json --store " + right + "_absent":                          "does not exist",
		"build --key key.pem --all --dry-run " + right:                                       "unexpected argument",
		"verify " + right: "cannot be a URL",
	} {
		if output := d.run(2, pattern, strings.Fields(line)...); strings.Contains(output, password) {
			t.Errorf("the password is in %s", output)
		}
	}
}

func TestTheProvidersGuideSetsUpPostgreSQL(t *testing.T) {
	d, database := postgresDesk(t, "bash", "psql")
	owner := database.Owner.Config()
	_, err := database.Owner.Exec(t.Context(), `DROP TABLE `+strings.Join(pgtest.Tables, ", "))
	d.must(err)
	address := *database.URL
	address.User = url.UserPassword(owner.User, owner.Password)
	d.usePGVariables(&address)

	_, rest, _ := strings.Cut(readPage(t, "docs/provider.md"), "```bash\n")
	script, _, _ := strings.Cut(rest, "```")
	d.shell(0, "GRANT", strings.ReplaceAll(script, "exporter", database.URL.User.Username()))
	d.run(2, "has no agreement, so nothing was built", "build", "--store", database.URL.String(), "--key", "key.pem", "--all", "--dry-run")
}
