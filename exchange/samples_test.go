package exchange_test

import (
	"bytes"
	"compress/gzip"
	"crypto"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
)

// inProcess answers every request itself, whatever host the samples name.
type inProcess struct{ http.Handler }

func (p *inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	p.ServeHTTP(answer, r)
	response := answer.Result()
	response.Request = r
	return response, nil
}

func TestTheFirstReleasesFilesCarryOn(t *testing.T) {
	carryOn(t, func(dir string) string { return filepath.Join(dir, "store.db") })
}

func TestTheFirstReleasesStoreMovesToPostgreSQL(t *testing.T) {
	store := pgtest.Schema(t)
	carryOn(t, func(dir string) string {
		must(service.Move(t.Context(), filepath.Join(dir, "store.db"), store))
		return store
	})
}

func TestTheFirstStoreInPostgreSQLCarriesOn(t *testing.T) {
	store := pgtest.EmptyDatabase(t)
	carryOn(t, func(dir string) string {
		pgtest.Exec(t, store, string(must(os.ReadFile(filepath.Join(dir, "postgres.sql")))))
		must(service.Move(t.Context(), filepath.Join(dir, "moved.db"), store)) // which finds that it has arrived
		return store
	})
}

// carryOn goes on from the samples, with the store that storeIn makes of their folder.
func carryOn(t *testing.T, storeIn func(dir string) string) {
	t.Parallel()
	w, ctx, dir := &world{t: t}, t.Context(), t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	w.ok(os.CopyFS(dir, os.DirFS("../fixtures/exchange")))
	for _, name := range []string{"store.db", "gateway.db", "backup.db", "moved.db", "postgres.sql"} {
		packed := bytes.NewReader(must(os.ReadFile(path(name + ".gz"))))
		w.ok(os.WriteFile(path(name), must(io.ReadAll(must(gzip.NewReader(packed)))), 0o600))
	}
	w.fails("was moved to", second(service.Open(ctx, path("moved.db"))))
	name := storeIn(dir)
	clock, network := new(loopback.Clock), new(inProcess)
	clock.Advance(time.Minute)
	client, key := &http.Client{Transport: network}, must(keyfile.Private(path("service.pem")))

	site, store := must(origin.Open(path("site"), origin.Options{Clock: clock.Now})), must(service.Open(ctx, name))
	defer store.Close()
	handler := must(service.New(store, service.Config{
		Keys: []crypto.Signer{key}, Terms: []byte("new terms"), HTTP: client, Clock: clock.Now,
	}))
	defer handler.Close()
	network.Handler = site.Host(handler)
	guard := must(gateway.Open(ctx, path("gateway.db"), gateway.Config{
		Credential: must(exchange.LoadCredential(path("gateway.json"))),
		Key:        must(keyfile.Private(path("gateway.pem"))), HTTP: client, Clock: clock.Now,
	}))
	defer guard.Close()
	a := must(must(agent.New(agent.Config{
		Credential: must(exchange.LoadCredential(path("agent.json"))), Key: must(keyfile.Private(path("agent.pem"))),
		HTTP: client, Clock: clock.Now,
	})).Open(path("agent")))

	config := service.Config{Keys: []crypto.Signer{key}, HTTP: client, Clock: clock.Now}
	equal(w, must(service.Restore(ctx, path("restored.db"), service.Recovery{Backup: path("backup.db")},
		config)).Revoked, 1)

	equal(w, must(site.Renew()).Revision, 5)
	equal(w, must(guard.Flush(ctx)), 1)
	// The service had this report already; only its answer was lost.
	equal(w, must(a.Flush(ctx))[0].Sequence, 4)
	equal(w, must(a.Report(ctx, agent.Event{Action: "retrieve"})).Sequence, 6)
	equal(w, must(a.Status(ctx)).PaymentID, "invoice-1")
	equal(w, must(a.Revoke(ctx)).State, "revoked")

	exporter := must(bundle.OpenStore(ctx, name))
	defer exporter.Close()
	w.ok(second(exporter.Build(ctx, io.Discard, a.Details().AgreementID,
		key, bundle.BuildOptions{At: clock.Now(), Profile: "storage-paid-asset"})))
}
