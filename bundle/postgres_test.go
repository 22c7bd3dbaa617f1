//go:build !wasm

package bundle_test

import (
	"bytes"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// playInPostgres is [play], with the rows then copied to the server.
func playInPostgres(t *testing.T, profile string, script func(*fixtures.Provider, *fixtures.Agreement)) (provider, server) {
	pgtest.Need(t)
	p := play(t, profile, script)
	return p, server{pgtest.New(t, filepath.Join(p.dir, "store.db")), p}
}

type server struct {
	*pgtest.Database
	provider provider
}

func (s server) sql(statements string) { must(s.Owner.Exec(s.provider.t.Context(), statements)) }

func (s server) buildTo(w io.Writer) (string, error) {
	return s.provider.buildFrom(s.URL.String(), w, noon)
}

func deliverAndRetrieve(_ *fixtures.Provider, a *fixtures.Agreement) {
	for range 6 { // so that there is a row 10
		a.Send(a.Deliver(), a.Retrieve())
	}
}

// Otherwise a second exporter, with a slower clock, could put more rows in an earlier snapshot, which is a rollback.
func TestNoSnapshotIsDatedAheadOfPostgreSQLsClock(t *testing.T) {
	t.Parallel()
	p, s := playInPostgres(t, "free", deliverAndRetrieve)
	s.sql(`CREATE FUNCTION now() RETURNS timestamptz RETURN timestamptz '` + noon.Format(time.RFC3339) + `'`)
	got, err := p.buildFrom(s.URL.String()+"?search_path=public,pg_catalog", io.Discard, time.Time{})
	if want := must(p.buildTo(io.Discard, noon)); got != want {
		t.Errorf("got the snapshot %s (%v), want %s, of the server's time", got, err, want)
	}
}

func TestPostgreSQLGivesTheSnapshotOfSQLiteInEveryProfile(t *testing.T) {
	t.Parallel()
	for _, profile := range wire.Profiles() {
		t.Run(profile.String(), func(t *testing.T) {
			p, s := playInPostgres(t, profile.String(), func(p *fixtures.Provider, a *fixtures.Agreement) {
				deliverAndRetrieve(p, a)
				if profile.Storage {
					write := a.Write("", nil)
					a.Send(write, a.Start(write), a.End(write))
				}
				p.Revise()
				a.Revoke()
				other := p.Agree("A", fixtures.Terms{})
				other.Send(other.Retrieve())
			})
			var packed bytes.Buffer
			must(s.buildTo(&packed))
			if got, want := p.verify(packed.Bytes()).SnapshotID(), must(p.buildTo(io.Discard, noon)); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestPostgreSQLViewsAndOtherFaithfulTypesGiveTheSameSnapshot(t *testing.T) {
	t.Parallel()
	p, s := playInPostgres(t, "paid", deliverAndRetrieve)
	s.sql(`CREATE DOMAIN token AS varchar(9000);
		ALTER TABLE agreements ALTER offer TYPE json USING convert_from(offer, 'UTF8')::json, ALTER request TYPE text USING convert_from(request, 'UTF8'), ALTER receipt TYPE token;
		ALTER TABLE parties ALTER jwk TYPE jsonb USING jwk::jsonb;
		ALTER TABLE admissions ALTER actions TYPE jsonb USING actions::jsonb, ALTER sequence TYPE numeric;
		ALTER TABLE intakes RENAME TO theirs;
		CREATE VIEW intakes AS SELECT intake, convert_to(report, 'UTF8') AS report, sequence::int * 10 AS sequence, agreement_id FROM theirs ORDER BY sequence DESC;
		GRANT SELECT ON intakes TO PUBLIC`)
	if got, want := must(s.buildTo(io.Discard)), must(p.buildTo(io.Discard, noon)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPostgreSQLThatDoesNotFitSaysWhy(t *testing.T) {
	t.Parallel()
	for statement, want := range map[string]string{
		`ALTER TABLE agreements ALTER offer TYPE jsonb USING convert_from(offer, 'UTF8')::jsonb`:   "column agreements.offer has the type jsonb, which does not keep signed bytes",
		`ALTER TABLE intakes ALTER report TYPE char(5000)`:                                         "column intakes.report has the type character,",
		`ALTER TABLE intakes ALTER sequence TYPE text`:                                             "column intakes.sequence has the type text, but must be an integer",
		`ALTER TABLE admissions ALTER admitted_at TYPE timestamptz USING admitted_at::timestamptz`: "admitted_at has the type timestamp with time zone",
		`CREATE DOMAIN doc AS jsonb; ALTER TABLE assets ALTER jws TYPE doc USING NULL`:             "column assets.jws has the type doc",
		`ALTER TABLE payments DROP jws`:                                                            `column "jws" does not exist`,
		`DROP TABLE admissions`:                                                                    "store schema postgres",
		`ALTER TABLE assets RENAME TO theirs; CREATE VIEW assets AS TABLE theirs`:                  "this user needs SELECT on it",
		`ALTER TABLE intakes ENABLE ROW LEVEL SECURITY`:                                            "row-level security may hide rows of table intakes",
		`ALTER TABLE intakes ENABLE ROW LEVEL SECURITY; ALTER TABLE intakes RENAME TO theirs;
		 CREATE VIEW intakes WITH (security_invoker) AS TABLE theirs; GRANT SELECT ON intakes TO PUBLIC`: "row-level security may hide rows of table intakes",
		`DELETE FROM meta`:                       "no meta row",
		`DELETE FROM intakes WHERE sequence = 1`: "bad_sequence",
	} {
		t.Run(statement, func(t *testing.T) {
			_, s := playInPostgres(t, "paid", deliverAndRetrieve)
			s.sql(statement)
			s.wantRefusal(want)
		})
	}
}

func (s server) wantRefusal(want string) {
	s.provider.t.Helper()
	if _, err := s.buildTo(io.Discard); err == nil || !strings.Contains(err.Error(), want) {
		s.provider.t.Errorf("got %v, want %q", err, want)
	}
}

const hideLaterReports = `ALTER TABLE intakes ENABLE ROW LEVEL SECURITY;
	CREATE POLICY early ON intakes USING (sequence < 9);`

func TestPostgreSQLRowSecurityBehindAFunctionIsRefused(t *testing.T) {
	t.Parallel()
	_, s := playInPostgres(t, "free", deliverAndRetrieve)
	s.sql(hideLaterReports + `ALTER TABLE intakes RENAME TO theirs;
		CREATE FUNCTION reports() RETURNS SETOF theirs LANGUAGE plpgsql AS 'BEGIN RETURN QUERY TABLE theirs; END';
		CREATE VIEW intakes AS SELECT * FROM reports(); GRANT SELECT ON intakes TO PUBLIC`)
	s.wantRefusal("row-level security may hide rows of table intakes")
}

func TestPostgreSQLRowSecurityAddedDuringARunIsRefused(t *testing.T) {
	t.Parallel()
	_, s := playInPostgres(t, "free", deliverAndRetrieve)
	store := must(bundle.OpenStore(t.Context(), s.URL.String()))
	defer store.Close()
	must(store.Strays(t.Context()))
	s.sql(hideLaterReports)
	if _, err := store.Strays(t.Context()); err == nil || !strings.Contains(err.Error(), "row-level security may hide") {
		t.Errorf("got %v", err)
	}
}

func TestPostgreSQLStandbyIsRefused(t *testing.T) {
	_, err := bundle.OpenStore(t.Context(), pgtest.Standby(t))
	if err == nil || !strings.Contains(err.Error(), "it is a standby") {
		t.Errorf("got %v", err)
	}
}

func TestPostgreSQLMaterializedViewIsRefused(t *testing.T) {
	t.Parallel()
	_, s := playInPostgres(t, "free", deliverAndRetrieve)
	s.sql(`ALTER TABLE intakes RENAME TO theirs; CREATE MATERIALIZED VIEW nightly AS TABLE theirs;
		CREATE VIEW intakes AS TABLE nightly; GRANT SELECT ON intakes TO PUBLIC`)
	s.wantRefusal("nightly is a materialized view")
}

func TestPostgreSQLLogicalReplicaIsRefused(t *testing.T) {
	t.Parallel()
	_, source := playInPostgres(t, "free", deliverAndRetrieve)
	_, replica := playInPostgres(t, "free", deliverAndRetrieve)
	source.sql(`CREATE PUBLICATION reports FOR TABLE intakes`)
	replica.sql(`CREATE SUBSCRIPTION reports CONNECTION '` + source.Owner.Config().ConnString() + `'
		PUBLICATION reports WITH (enabled = false, create_slot = false, slot_name = NONE)`)
	defer replica.sql(`DROP SUBSCRIPTION reports`)
	replica.wantRefusal("table intakes is a logical replica")
	must(source.buildTo(io.Discard))
}

func TestPostgreSQLIsReadInOneSnapshotBesideAWriter(t *testing.T) {
	t.Parallel()
	p, s := playInPostgres(t, "free", deliverAndRetrieve)
	// A reader of the view waits for a lock, which lets the writer commit between two
	// of its queries: the agreement's row is read before any report.
	s.sql(`CREATE TABLE later AS SELECT * FROM intakes WHERE sequence > 4; DELETE FROM intakes WHERE sequence > 4;
		ALTER TABLE agreements RENAME TO theirs;
		CREATE VIEW agreements AS SELECT * FROM theirs WHERE pg_advisory_xact_lock_shared(1)::text = '';
		GRANT SELECT ON agreements TO PUBLIC; SELECT pg_advisory_lock(1)`)
	var during bytes.Buffer
	var building sync.WaitGroup
	building.Go(func() { must(s.buildTo(&during)) })
	const isWaiting = `SELECT EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database WHERE datname = current_database() AND NOT granted)`
	for waiting := false; !waiting; time.Sleep(time.Millisecond) {
		must(0, s.Owner.QueryRow(t.Context(), isWaiting).Scan(&waiting))
	}
	s.sql(`INSERT INTO intakes TABLE later`)
	s.sql(`SELECT pg_advisory_unlock(1)`)
	building.Wait()

	var after bytes.Buffer
	must(s.buildTo(&after))
	for packed, want := range map[*bytes.Buffer]int{&during: 4, &after: 12} {
		if got := must(metrics.Of(p.verify(packed.Bytes()), time.Time{})).Reports.Total; got != want {
			t.Errorf("%d reports, want %d", got, want)
		}
	}
}

func TestPostgreSQLThatGoesAwayIsNoFault(t *testing.T) {
	t.Parallel()
	_, s := playInPostgres(t, "free", deliverAndRetrieve)
	s.sql(`ALTER TABLE intakes RENAME TO theirs;
		CREATE VIEW intakes AS SELECT * FROM theirs WHERE CASE WHEN sequence = 5 THEN pg_terminate_backend(pg_backend_pid()) ELSE true END;
		GRANT SELECT ON intakes TO PUBLIC`)
	if _, err := s.buildTo(io.Discard); err == nil || !strings.Contains(err.Error(), "cannot read the store postgres://") {
		t.Errorf("got %v", err)
	}
}

func TestPostgreSQLTimeoutDoesNotBlameTheTables(t *testing.T) {
	t.Parallel()
	for statement, query := range map[string]string{
		`ALTER TABLE intakes RENAME TO theirs; GRANT SELECT ON theirs TO PUBLIC;
		 CREATE VIEW intakes AS SELECT * FROM theirs WHERE pg_sleep(600)::text = '';
		 GRANT SELECT ON intakes TO PUBLIC`: "statement_timeout=1000",
		`BEGIN; LOCK intakes`: "lock_timeout=100",
	} {
		_, s := playInPostgres(t, "free", deliverAndRetrieve)
		s.sql(statement)
		s.URL.RawQuery = query
		setting, _, _ := strings.Cut(query, "=")
		_, err := s.buildTo(io.Discard)
		if err == nil || !strings.Contains(err.Error(), setting+"=0") || strings.Contains(err.Error(), "tables") {
			t.Errorf("%s: got %v", query, err)
		}
	}
}

func TestPostgreSQLTakesTheParametersOfPsql(t *testing.T) {
	t.Parallel()
	_, s := playInPostgres(t, "free", deliverAndRetrieve)
	for _, query := range []string{
		"gssencmode=disable", "sslcompression=0", "keepalives=0", "hostaddr=127.0.0.1", "host=&hostaddr=127.0.0.1",
		"keepalives=1&keepalives_idle=30&keepalives_interval=0&keepalives_count=3", "ssl_min_protocol_version=TLSv1.3",
		"fallback_application_name=nightly", "client_encoding=auto", "options=-c%20search_path%3Dpublic",
	} {
		s.URL.RawQuery = query
		if _, err := s.buildTo(io.Discard); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
	// This server has no TLS.
	for query, want := range map[string]string{
		"host=&hostaddr=127.0.0.1&sslmode=require": "refused TLS",
		"channel_binding=require":                  "channel binding",
		"require_auth=md5":                         "require_auth",
		"sslmod=require":                           `parameter "sslmod"`,
	} {
		s.URL.RawQuery = query
		s.wantRefusal(want)
	}
	s.sql(hideLaterReports)
	s.URL.RawQuery = "row_security=on"
	s.wantRefusal("row-level security may hide")
}

func TestBothSchemasHaveTheSameTablesAndColumns(t *testing.T) {
	comment, words := regexp.MustCompile(`--.*`), regexp.MustCompile(`\b[a-z_]+\b`)
	namesIn := func(database string) []string {
		return words.FindAllString(comment.ReplaceAllString(must(bundle.Schema(database)), ""), -1)
	}
	if inSQLite, inPostgres := namesIn("sqlite"), namesIn("postgres"); len(inSQLite) < 40 || !slices.Equal(inSQLite, inPostgres) {
		t.Errorf("got %q and %q", inSQLite, inPostgres)
	}
}

func TestNoErrorOfAStoresNameHoldsItsPassword(t *testing.T) {
	// Each is refused before any connection is tried.
	for _, name := range []string{
		"postgres://u:1/hunter2@127.0.0.1/db", "postgres://u:1?hunter2@127.0.0.1/db", "postgres://u:1#hunter2@127.0.0.1/db",
		"postgres://u:hunter2%zz@127.0.0.1/db", "postgres://u:hunter2@127.0.0.1:port/db", "postgres://u:hunter2@127.0.0.1/db?sslmode=sometimes",
		"postgres://127.0.0.1/db?password=hunter2&sslmode=sometimes", "postgresql+psycopg://u:hunter2@127.0.0.1/db", "host=127.0.0.1 password=hunter2",
	} {
		if _, err := bundle.OpenStore(t.Context(), name); err == nil || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "cannot reach") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
