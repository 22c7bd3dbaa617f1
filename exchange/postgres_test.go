package exchange_test

import (
	"database/sql"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

func TestInPostgreSQLALockedAgreementHoldsUpNoOther(t *testing.T) {
	w, ctx := startIn(t, "free", pgtest.Schema(t)), t.Context()
	locked, other, use := w.agree(), w.agree(), agent.Event{Action: "retrieve"}
	db := pgtest.Open(t, w.Service.StorePath)
	defer db.Close()
	lock := func() (unlock func() error) {
		tx := must(db.Begin())
		must(tx.Exec(`SELECT FROM ledgers WHERE agreement_id = $1 FOR UPDATE`, idOf(locked)))
		return tx.Rollback
	}
	waiting := make(chan []byte, 1)
	var refusal error
	wait := func() {
		go func() {
			var reply []byte
			reply, refusal = w.send(w.Service.Agent, w.report(locked))
			waiting <- reply
		}()
		time.Sleep(200 * time.Millisecond)
		must(other.Report(ctx, use))
		equal(w, len(waiting), 0)
	}

	// The time is read once the lock is had.
	unlock := lock()
	wait()
	w.clock.Advance(10 * time.Second)
	w.ok(unlock())
	reply := <-waiting
	equal(w, decode[api.Acknowledgement](reply, refusal).ReceivedAt, w.now())

	defer lock()()
	wait()
	w.clock.Advance(time.Minute)
	<-waiting
	equal(w, w.refused("service_unavailable", refusal).Retryable, true)
}

func TestInPostgreSQLAFrozenServiceLosesItsLockAndForksNothing(t *testing.T) {
	store := pgtest.Schema(t)
	w := startIn(t, "free", store)
	a, db := w.agree(), pgtest.Open(t, store)
	defer db.Close()
	first, other := w.report(a), w.report(a)
	// It freezes as it reads the clock under the lock, until another instance has taken a report.
	var freeze sync.Once
	var otherErr error
	frozen := w.instance(store, edited(w.serviceConfig(), func(c *service.Config) {
		c.Clock = func() time.Time {
			if db.QueryRow(`SELECT 1 FROM ledgers FOR UPDATE SKIP LOCKED`).Scan(new(int)) == sql.ErrNoRows {
				freeze.Do(func() {
					w.Provider.Intercept(nil)
					otherErr = second(w.send(w.Service.Agent, other))
				})
			}
			return w.clock.Now()
		}
	}))
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) { frozen.ServeHTTP(rw, r) })
	w.refused("service_unavailable", second(w.send(w.Service.Agent, first)))
	w.ok(otherErr)
	must(w.send(w.Service.Agent, first))
	equal(w, w.audit(a).Reports.Total, 2)
}

func TestInPostgreSQLTheServersClockDatesTheRows(t *testing.T) {
	store := pgtest.Schema(t)
	w := startIn(t, "free", store)
	a := w.agree()
	// This machine's clock is months later than the world's, which this function gives to the server.
	serverTime := w.now().Add(30)
	pgtest.Exec(t, store, `CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql
		AS $$SELECT timestamptz '`+serverTime.String()+`' + interval '0.1 s'$$`)
	store += ",pg_catalog"
	instance := w.instance(store, edited(w.serviceConfig(), func(c *service.Config) { c.Clock = nil }))
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) { instance.ServeHTTP(rw, r) })
	received := decode[api.Acknowledgement](w.send(w.Service.Agent, w.report(a))).ReceivedAt
	equal(w, received.Within(serverTime, serverTime.Add(10)), true)

	w.fails("ahead of the server's", second(bundle.OpenStore(t.Context(), store)))
}

func TestInPostgreSQLAServiceThatCannotWriteToItsStoreIsNotReady(t *testing.T) {
	store := pgtest.Schema(t)
	w, ctx := startIn(t, "free", store), t.Context()
	a := w.agree()
	w.fails("read-only", w.instance(store+"&default_transaction_read_only=on", w.serviceConfig()).Ready(ctx))

	// So a store looks that was restored under a service which nobody stopped.
	w.ok(w.Service.Handler.Ready(ctx))
	pgtest.Exec(t, store, `ALTER TABLE meta RENAME TO old_meta; CREATE TABLE meta AS TABLE old_meta;
		UPDATE credentials SET secret_hash = NULL`)
	w.fails("replaced or removed", w.Service.Handler.Ready(ctx))
	w.refused("service_unavailable", second(w.send(w.Service.Agent, w.report(a))))
	w.ok(w.instance(store, w.serviceConfig()).Ready(ctx))
}

func TestInPostgreSQLTheOriginIsNotBlamedForTheStore(t *testing.T) {
	store := pgtest.Schema(t)
	w := startIn(t, "free", store)
	a := w.agree()
	// The next request must store a revision.
	must(w.Site.RotateKey(w.Service.ID, &w.Service.NextKey.PublicKey, time.Hour))
	readOnly := w.instance(store+"&default_transaction_read_only=on", w.serviceConfig())
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) { readOnly.ServeHTTP(rw, r) })
	w.refused("service_unavailable", second(w.send(w.Service.Agent, w.report(a))))
}

// allTables lists the tables of a SQLite store.
func (w *world) allTables() (names []string) {
	db := pgtest.Open(w.t, w.Service.StorePath)
	defer db.Close()
	var list string
	w.ok(db.QueryRow(`SELECT group_concat(name) FROM sqlite_schema WHERE type = 'table'`).Scan(&list))
	return strings.Split(list, ",")
}

// dumpAll returns the rows of tables, without the marks of a move or a backup.
func (w *world) dumpAll(tables []string) (rows []string) {
	for _, table := range tables {
		for _, row := range w.dump(table) {
			if !strings.HasPrefix(row, "[service_move") && !strings.HasPrefix(row, "[service_backup") {
				rows = append(rows, table+row)
			}
		}
	}
	return rows
}

func TestAStoreMovesToPostgreSQLWhole(t *testing.T) {
	to := pgtest.Schema(t)
	w, ctx := startInFile(t, "storage-paid-asset"), t.Context()
	s, path := w.Service, w.Service.StorePath
	w.ok(w.SetPolicy(w.Rule()))
	ended, a := w.agree(), w.agree()
	must(a.Fetch(ctx, io.Discard))
	w.ok(s.Drain(ctx))
	must(a.Status(ctx))
	must(ended.Revoke(ctx))
	asked, offer, tables := w.introspection(a), w.offer(), w.allTables()
	pgtest.Exec(t, path, `INSERT INTO barred_parties VALUES ('stranger')`)
	for _, table := range tables {
		if w.rows(table) == 0 {
			t.Errorf("table %s is empty, so its move is not tested", table)
		}
	}
	before, exported, listed := w.dumpAll(tables), w.export(a), w.listed(service.AgreementFilter{})

	w.fails("stop the service first", second(service.Move(ctx, path, to)))
	s.Handler.Close()
	w.ok(s.Store.Close())
	moved := must(service.Move(ctx, path, to))
	equal(w, int(moved.Rows), len(before))
	w.serveFrom(to)
	equal(w, slices.Equal(w.dumpAll(tables), before), true)
	equal(w, slices.Equal(w.listed(service.AgreementFilter{}), listed), true)
	equal(w, *w.export(a).SnapshotID, *exported.SnapshotID)

	// A backup is the same rows in SQLite again.
	s.StorePath = w.backup()
	equal(w, slices.Equal(w.dumpAll(tables), before), true)
	s.StorePath = to

	// Credentials, tokens and offers go on.
	must(w.introspect(asked))
	w.refused("payment_gate", second(w.accept(acceptanceOf(offer))))
	equal(w, must(a.Report(ctx, agent.Event{Action: "retrieve"})).Sequence, 2)
	w.audit(w.agree())

	// The file never serves again, nor fills another database, but may be restored from.
	w.fails("was moved to", second(service.Open(ctx, path)))
	w.fails("was moved to", second(bundle.OpenStore(ctx, path)))
	w.fails("knows of nothing since", second(service.Move(ctx, path, pgtest.Schema(t))))
	equal(w, must(service.Move(ctx, path, to)), service.Moved{Store: moved.Store})
	restored := filepath.Join(t.TempDir(), "restored.db")
	equal(w, must(service.Restore(ctx, restored, service.Recovery{Backup: path}, w.serviceConfig())).Revoked, 1)
	w.ok(must(service.Open(ctx, restored)).Close())
}

func TestAMoveToPostgreSQLThatFailsLeavesAtMostOneStore(t *testing.T) {
	to, taken := pgtest.SchemaIn(t, pgtest.EmptyDatabase(t)), pgtest.Schema(t)
	w, ctx := startInFile(t, "free"), t.Context()
	s, path, a, backup := w.Service, w.Service.StorePath, w.agree(), w.backup()
	setup := service.Setup{Authority: w.siteFile(wire.AuthorityURLPath), ServiceID: s.ID}
	w.ok(must(service.Create(ctx, taken, setup)).Close())
	w.fails("never replaced", second(service.Create(ctx, taken, setup)))
	s.Handler.Close()
	w.ok(s.Store.Close())

	w.fails("never replaced", second(service.Move(ctx, path, taken)))
	w.fails("has no schema", second(service.Move(ctx, path, to+"_absent")))
	w.fails("it is a backup", second(service.Move(ctx, backup, to)))
	w.fails("from a SQLite file to a URL", second(service.Move(ctx, path, path+"2")))
	w.ok(must(service.Open(ctx, path)).Close())

	// The server's commit fails after the file was marked: a trigger on each new table of offers sees to that.
	schema := to[strings.LastIndex(to, "=")+1:]
	pgtest.Exec(t, to, `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no commit'; END$$;
		CREATE FUNCTION spoil() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN
			IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = '`+schema+`.offers') THEN
				CREATE CONSTRAINT TRIGGER spoilt AFTER INSERT ON offers INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse();
			END IF;
		END$$;
		CREATE EVENT TRIGGER `+schema+` ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION spoil()`)
	w.fails("run the same command again", second(service.Move(ctx, path, to)))
	pgtest.Exec(t, to, `DROP EVENT TRIGGER `+schema)
	w.fails("was moved to", second(service.Open(ctx, path)))
	w.fails("holds no store", second(service.Open(ctx, to)))
	w.fails("finish that one", second(service.Move(ctx, path, pgtest.Schema(t))))

	must(service.Move(ctx, path, to))
	w.serveFrom(to)
	must(a.Report(ctx, agent.Event{Action: "retrieve"}))
	w.audit(a)
}
