package collect_test

import (
	"crypto"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// backUp returns a function that has a store restored from now serve in place of the present one.
func (w *world) backUp() (restore func()) {
	s, ctx := w.Service, w.Context()
	backup, path := filepath.Join(w.TempDir(), "backup.db"), filepath.Join(w.TempDir(), "restored.db")
	must(0, s.Store.Backup(ctx, backup))
	return func() {
		config := service.Config{
			Keys: []crypto.Signer{s.Key}, Terms: []byte(loopback.Terms), HTTP: w.HTTP, Clock: w.clock.Now,
		}
		must(0, s.Drain(ctx))
		must(service.Restore(ctx, path, service.Recovery{Backup: backup}, config))
		s.Handler.Close()
		must(0, s.Store.Close())
		s.StorePath, s.Store = path, must(service.Open(ctx, path))
		s.Handler = must(service.New(s.Store, config))
		w.Cleanup(func() { s.Close() })
		w.Provider.Intercept(func(reply http.ResponseWriter, r *http.Request, _ http.Handler) {
			s.Handler.ServeHTTP(reply, r)
		})
		w.letInAgain(&s.Agent)
		w.letInAgain(&s.Gateway)
		must(0, s.Guard.SetCredential(s.Gateway.Credential))
		s.Client = must(s.ClientOf(s.Agent))
		w.config.Client = s.Client
	}
}

func (w *world) letInAgain(party *loopback.Party) {
	old := party.Credential
	client := service.Client{ID: old.ClientID, Role: old.Role, PrincipalID: old.PrincipalID, Key: &party.Key.PublicKey}
	must(0, w.Service.Store.Provision(w.Context(), client, func(issued exchange.Credential) error {
		party.Credential = issued
		return nil
	}))
}

func TestWhatARestoreHasLostIsAgreedAgainOnRequest(t *testing.T) {
	w := newWorld(t, storage)
	w.gives("/articles/write-lost", collect.Collected)
	restore := w.backUp()
	w.release("/articles/write-lost")
	w.gives("/articles/write-lost", collect.Collected)
	w.gives("/articles/agreement-lost", collect.Collected)
	w.gives("/articles/lost-with-an-end", collect.Collected)
	restore()
	// These ends name a write or an agreement that the service will never have.
	w.release("/articles/write-lost")
	w.release("/articles/lost-with-an-end")

	w.config.Refresh = true
	w.edition.Add(1)
	for _, url := range []string{"/articles/write-lost", "/articles/agreement-lost", "/articles/lost-with-an-end"} {
		w.config.AgreeAgain = false
		w.says(w.gives(url, collect.Failed).Err, "--agree-again")
		w.config.AgreeAgain = true
		w.audit(w.gives(url, collect.Collected).Folder)
	}

	before := w.agreements()
	w.gives("/articles/absent", collect.Failed)
	w.gives("/articles/absent", collect.Failed)
	equal(w, "the agreements for a page that the site lacks", w.agreements()-before, 1)
}

func (w *world) release(url string) {
	executor := must(w.keeper().Open(must(custody.Find(w.dir, url))[0]))
	defer executor.Close()
	must(executor.ReleaseAll())
}

func TestALostAgreementHoldsUpNoOtherFlush(t *testing.T) {
	w := newWorld(t, loopback.Options{Delegated: true})
	known := w.gives("/articles/known", collect.Collected)
	restore := w.backUp()
	lost := w.collect("/articles/a", "/articles/b", "/articles/c")
	lost["/articles/known"] = known
	must(0, w.Service.Drain(t.Context()))
	w.Provider.Intercept(func(reply http.ResponseWriter, _ *http.Request, _ http.Handler) {
		reply.WriteHeader(http.StatusBadGateway)
	})
	for _, result := range lost {
		_, err := must(w.Service.Client.Open(result.Folder)).Report(t.Context(), agent.Event{Action: "retrieve"})
		w.says(err, "the report waits")
	}
	restore()
	sent, err := collect.Flush(t.Context(), w.dir, w.Service.Client)
	equal(w, "sent", len(sent), 1)
	for _, url := range []string{"/articles/a", "/articles/b", "/articles/c"} {
		w.says(err, lost[url].Folder)
	}
}
