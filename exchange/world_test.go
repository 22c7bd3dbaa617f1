package exchange_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/scratch"
)

func init() { scratch.UseMemory() }

// world is a delegated deployment on a clock that stands still. Its methods speak raw HTTP, so that they can send what
// the agent package never would.
type world struct {
	*loopback.Deployment
	t     testing.TB
	clock *loopback.Clock
	// onRead, if set, runs before every reading of the clock.
	onRead atomic.Pointer[func()]
}

func start(t *testing.T, profile string) *world {
	t.Parallel()
	return startWith(t, loopback.Options{Profile: must(wire.Parse[wire.Profile](profile)), Delegated: true})
}

// startInFile is start with a store in SQLite, whichever kind the other tests have.
func startInFile(t *testing.T, profile string) *world {
	return startIn(t, profile, filepath.Join(t.TempDir(), "store.db"))
}

func startIn(t *testing.T, profile, store string) *world {
	t.Parallel()
	return startWith(t, loopback.Options{
		Profile: must(wire.Parse[wire.Profile](profile)), Delegated: true, NewStore: func() string { return store },
	})
}

func startWith(t testing.TB, options loopback.Options) *world {
	w := &world{t: t, clock: new(loopback.Clock)}
	options.Date = w.clock.Now
	if options.NewStore == nil {
		options.NewStore = pgtest.Stores(t)
	}
	options.Clock = func() time.Time {
		if hook := w.onRead.Load(); hook != nil {
			(*hook)()
		}
		return w.clock.Now()
	}
	w.Deployment = must(loopback.Start(t.Context(), t.TempDir(), options))
	t.Cleanup(func() { w.ok(w.Close()) })
	return w
}

// must is for steps that are not what a test is about.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// second keeps only the error.
func second[T any](_ T, err error) error { return err }

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func (w *world) ok(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// refused requires a problem with that code, and returns it.
func (w *world) refused(code string, err error) *exchange.Problem {
	w.t.Helper()
	problem, ok := errors.AsType[*exchange.Problem](err)
	if !ok || problem.Code != code {
		w.t.Fatalf("got %v, want the problem %s", err, code)
	}
	return problem
}

func (w *world) fails(text string, err error) {
	w.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		w.t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func equal[T comparable](w *world, got, want T) {
	w.t.Helper()
	if got != want {
		w.t.Fatalf("got %v, want %v", got, want)
	}
}

func (w *world) now() wire.Time { return wire.TimeOf(w.clock.Now()) }

func (w *world) do(method, url, secret string, body []byte, headers ...string) ([]byte, error) {
	request := must(http.NewRequestWithContext(w.t.Context(), method, url, bytes.NewReader(body)))
	if secret != "" {
		request.Header.Set("Authorization", "Bearer "+secret)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := w.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode >= 300 {
		return nil, api.ProblemIn(response)
	}
	return io.ReadAll(response.Body)
}

// call POSTs body to the party's own service, or GETs if it is nil.
func (w *world) call(party loopback.Party, route string, body any) ([]byte, error) {
	url, secret := party.Credential.BaseURL+route, party.Credential.Secret
	switch body := body.(type) {
	case nil:
		return w.do(http.MethodGet, url, secret, nil)
	case []byte:
		return w.do(http.MethodPost, url, secret, body)
	}
	return w.do(http.MethodPost, url, secret, wire.Encode(body))
}

func decode[T any](body []byte, err error) *T { return must(wire.Decode[T](must(body, err))) }

func (w *world) binding() wire.Binding {
	return must(api.NewClient(w.Service.Agent.Credential, nil, nil, exchange.Agent)).Binding
}

func (w *world) request() wire.Request {
	return wire.Request{
		Binding: w.binding(), ClientID: "agent", PrincipalID: "principal-of-agent", ResourceURL: wire.URL(w.Resource),
		Actions: wire.Words{"retrieve"}, Purposes: wire.Words{loopback.Purpose}, AccessSeconds: 3600, UseSeconds: 7200,
		ReportingProfile: w.Profile.Selector(),
	}
}

func (w *world) offer() *wire.Doc[wire.Offer] {
	return must(wire.ParseDoc[wire.Offer](must(w.call(w.Service.Agent, "offers", w.request()))))
}

func acceptanceOf(offer *wire.Doc[wire.Offer]) wire.Acceptance {
	o := &offer.Body
	return wire.Acceptance{
		Binding: o.Binding, ClientID: o.ClientID, ReporterID: o.ClientID, PrincipalID: o.PrincipalID,
		OfferDigest: offer.Digest, Nonce: o.Nonce, IdempotencyKey: wire.ID(rand.Text()), Intent: wire.Accept,
		ReportingProfile: o.ReportingProfile,
	}
}

func sign[T wire.Record](key *ecdsa.PrivateKey, body T) *wire.Signed[T] {
	return must(wire.Sign(must(api.PartySigner(key)), body))
}

// edited returns a copy of value after edit.
func edited[T any](value T, edit func(*T)) T {
	edit(&value)
	return value
}

func (w *world) accept(acceptance wire.Acceptance) ([]byte, error) {
	return w.call(w.Service.Agent, "agreements", api.Accept{Acceptance: sign(w.Service.Agent.Key, acceptance).Token})
}

func (w *world) folder() string { return filepath.Join(w.t.TempDir(), "agreement") }

func (w *world) agree() *agent.Agreement { return must(w.Service.Agree(w.t.Context(), w.folder())) }

func idOf(a *agent.Agreement) wire.ID { return wire.ID(a.Details().AgreementID) }

func routeOf(a *agent.Agreement, name string) string { return api.AgreementRoute(idOf(a), name) }

func (w *world) token(a *agent.Agreement) ([]byte, error) {
	return w.call(w.Service.Agent, "tokens", api.TokenRequest{AgreementID: idOf(a)})
}

// introspection asks about a new token.
func (w *world) introspection(a *agent.Agreement) api.Introspection {
	return api.Introspection{
		RequestID: wire.ID(rand.Text()), Token: decode[api.Token](w.token(a)).Token, ResourceURL: wire.URL(w.Resource),
		Actions: wire.Words{"retrieve"}, Purposes: wire.Words{loopback.Purpose},
	}
}

func (w *world) introspect(asked api.Introspection) ([]byte, error) {
	return w.call(w.Service.Gateway, "introspect", asked)
}

// report is a sound report of a retrieval, not yet signed.
func (w *world) report(a *agent.Agreement) wire.Report {
	return *must(wire.ParseSigned[wire.Report](must(a.Sign(agent.Event{Action: "retrieve"})).JWS)).Body
}

func (w *world) deliveryReport(a *agent.Agreement, request wire.ID) wire.Report {
	return edited(w.report(a), func(r *wire.Report) {
		r.ReporterID, r.Source, r.EventType, r.EventProfile = "gateway", wire.FromGateway, wire.DeliverySent, nil
		r.Delivery = &wire.Delivery{RequestID: request, StartedAt: r.OccurredAt}
	})
}

func (w *world) send(party loopback.Party, report wire.Report) ([]byte, error) {
	return w.call(party, "events", api.Event{Report: sign(party.Key, report).Token})
}

func (w *world) audit(a *agent.Agreement) *loopback.Audit {
	w.t.Helper()
	audit, err := w.Service.Audit(w.t.Context(), a)
	w.ok(err)
	return audit
}

func (w *world) siteFile(path string) []byte {
	return must(os.ReadFile(filepath.Join(w.SiteDir, path)))
}

// serveInstead makes the origin answer one path with body, or with 503 if it is nil.
func (w *world) serveInstead(path string, body []byte) {
	w.Origin.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case r.URL.Path != path:
			next.ServeHTTP(rw, r)
		case body == nil:
			rw.WriteHeader(http.StatusServiceUnavailable)
		default:
			rw.Write(body)
		}
	})
}

// rewrite has the provider serve a route as usual, and send what edit makes of the answer. If that is nil, the answer
// is lost.
func (w *world) rewrite(route string, edit func([]byte) []byte) {
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.Contains(r.URL.Path, route) {
			next.ServeHTTP(rw, r)
			return
		}
		recorder := httptest.NewRecorder()
		next.ServeHTTP(recorder, r)
		if body := edit(recorder.Body.Bytes()); body != nil {
			rw.WriteHeader(recorder.Code)
			rw.Write(body)
		} else {
			rw.WriteHeader(http.StatusBadGateway)
		}
	})
}

func lose([]byte) []byte { return nil }

// rows counts a table of the service's store.
func (w *world) rows(table string) (count int) {
	db := pgtest.Open(w.t, w.Service.StorePath)
	defer db.Close()
	w.ok(db.QueryRow("SELECT count(*) FROM " + table).Scan(&count))
	return count
}

func (w *world) inPostgreSQL() bool { return postgres.IsURL(w.Service.StorePath) }
