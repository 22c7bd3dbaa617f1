package exchange_test

import (
	"crypto"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/exchange/payment"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// ask calls a handler directly, as a party.
func ask(handler http.Handler, party loopback.Party, method, route string, body io.Reader) *http.Response {
	request := httptest.NewRequest(method, party.Credential.BaseURL+route, body)
	request.Header.Set("Authorization", "Bearer "+party.Credential.Secret)
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, request)
	response := recorder.Result()
	response.Request = request
	return response
}

// dateOrigin fixes the Date and Age of the origin's answers. The zero date removes both.
func (w *world) dateOrigin(date time.Time, age string) {
	w.Origin.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		rw.Header()["Date"] = nil
		if !date.IsZero() {
			rw.Header().Set("Date", date.Format(http.TimeFormat))
			rw.Header().Set("Age", age)
		}
		next.ServeHTTP(rw, r)
	})
}

func TestAStalledBodyMayBeSentAgain(t *testing.T) {
	w := start(t, "free")
	stalled := io.MultiReader(strings.NewReader(`{"report_jws":`), iotest.ErrReader(os.ErrDeadlineExceeded))
	problem := w.refused("request_timeout",
		api.ProblemIn(ask(w.Service.Handler, w.Service.Agent, http.MethodPost, "events", stalled)))
	equal(w, problem.Retryable, true)
}

func TestNothingIsSignedWhileTheClockIsFarFromTheOrigins(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	s, a := w.Service, w.agree()
	asked, earlier := w.introspection(a), w.report(a)
	must(w.send(s.Agent, earlier))
	trueTime := w.clock.Now()
	w.dateOrigin(trueTime, "0")
	for _, wrong := range []time.Duration{2 * time.Hour, -2*time.Minute - time.Second} {
		w.clock.Advance(wrong)
		equal(w, w.refused("clock_skewed", second(w.call(s.Agent, routeOf(a, "status"), nil))).Retryable, true)
		w.refused("clock_skewed", second(w.send(s.Agent, w.report(a))))
		w.refused("clock_skewed", second(w.introspect(asked)))
		w.refused("clock_skewed", second(w.call(s.Agent, "offers", w.request())))
		w.refused("clock_skewed", s.Handler.Ready(ctx))
		equal(w, must(s.Handler.Health(ctx)).ClockAhead, wrong)
		must(w.send(s.Agent, earlier))
		w.clock.Advance(-wrong)
	}
	equal(w, must(a.Report(ctx, agent.Event{Action: "retrieve"})).ReceivedAt.Equal(trueTime), true)
	equal(w, len(w.audit(a).Findings), 0)

	// A cache's old date counts with its age, and an origin need not state one.
	w.dateOrigin(trueTime.Add(-time.Hour), "3600")
	w.ok(s.Handler.Ready(ctx))
	w.dateOrigin(time.Time{}, "")
	w.ok(s.Handler.Ready(ctx))

	w.dateOrigin(trueTime.Add(-time.Hour), "0")
	lenient := must(service.New(s.Store, service.Config{
		Keys: []crypto.Signer{s.Key}, Terms: []byte("t"), HTTP: w.HTTP, Clock: w.Clock, MaxSkew: time.Hour,
	}))
	defer lenient.Close()
	w.ok(lenient.Ready(ctx))
}

func TestStatusReadsAreLimitedAndReportsAreNot(t *testing.T) {
	w := start(t, "free")
	s, a, other := w.Service, w.agree(), w.agree()
	read := func(of *agent.Agreement) *http.Response {
		return ask(s.Handler, s.Agent, http.MethodGet, routeOf(of, "status"), nil)
	}
	for range 120 {
		equal(w, read(a).StatusCode, http.StatusOK)
	}
	for range 3 {
		limited := read(a)
		equal(w, limited.Header.Get("Retry-After"), "5")
		equal(w, w.refused("rate_limited", api.ProblemIn(limited)).Retryable, true)
	}
	equal(w, w.rows("status_attestations"), 120)
	equal(w, read(other).StatusCode, http.StatusOK)
	must(w.send(s.Agent, w.report(a)))

	revoke := func(key wire.ID) error {
		return second(w.call(s.Admin, routeOf(a, "revoke"), api.Revoke{IdempotencyKey: key}))
	}
	w.ok(revoke("first"))
	w.ok(revoke("first"))
	w.refused("rate_limited", revoke("second"))
	w.clock.Advance(5 * time.Second)
	equal(w, [2]int{read(a).StatusCode, read(a).StatusCode}, [2]int{200, 429})
}

func TestALatePaymentIsRecordedWithAWarning(t *testing.T) {
	for want, end := range map[string]func(*world, *agent.Agreement){
		"":                  func(*world, *agent.Agreement) {},
		"agreement_expired": func(w *world, _ *agent.Agreement) { w.clock.Advance(25 * time.Hour) },
		"agreement_revoked": func(w *world, a *agent.Agreement) { must(a.Revoke(t.Context())) },
		"policy_changed":    func(w *world, _ *agent.Agreement) { w.ok(w.SetPolicy(w.Rule())) },
		"not_appointed": func(w *world, _ *agent.Agreement) {
			must(w.Site.HandOver(w.Service.ID, origin.Appointment{
				ServiceID: "next", BaseURL: w.Origin.URL, Key: &newKey().PublicKey,
			}))
		},
	} {
		t.Run(want, func(t *testing.T) {
			w, ctx := start(t, "paid"), t.Context()
			a := must(w.Service.Accept(ctx, w.folder(), w.Request()))
			end(w, a)
			var got string
			config := payment.Config{
				Key: w.PaymentKey, Credential: w.Service.Admin.Credential, HTTP: w.HTTP, Clock: w.Clock,
			}
			config.Unusable = func(reason string) { got, _, _ = strings.Cut(reason, ":") }
			must(payment.Record(ctx,
				config, payment.Statement{
					AgreementID: a.Details().AgreementID, PaymentID: "1", Amount: loopback.Amount,
					Currency: loopback.Currency,
				}))
			equal(w, got, want)
			equal(w, w.audit(a).Payment.State, "confirmed")
		})
	}
}

func TestTheLogHasOneLineARequestAndNoSecret(t *testing.T) {
	w, logged := startLogged(t)
	s, a := w.Service, w.agree()
	asked := w.introspection(a)
	secret := s.Agent.Credential.Secret
	for _, route := range []string{
		routeOf(a, "receipt"), secret, "agreements/" + secret + "/status", "contexts/" + secret + "?" + secret,
	} {
		ask(s.Handler, s.Agent, http.MethodGet, route, nil)
	}
	ask(s.Handler, s.Agent, http.MethodPost, "tokens", strings.NewReader(`{"`+secret+`":1}`))
	ask(s.Handler, s.Gateway, http.MethodPost, "introspect", strings.NewReader(string(wire.Encode(asked))))
	equal(w, logged(fmt.Sprintf("status=200 route=introspect client=gateway agreement=%s ", idOf(a))), 1)
	equal(w, logged("status=404 route=agreements/{id}/status result=not_found client=agent bytes="), 1)
	equal(w, logged(secret)+logged(string(asked.Token)), 0)
	equal(w, [2]int{logged("route=none"), logged("result=malformed_request")}, [2]int{1, 1})
}

func TestAStoreThatIsSwappedUnderTheServiceIsNamed(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows moves no open file")
	}
	w, ctx := startInFile(t, "free"), t.Context()
	s, a := w.Service, w.agree()
	w.ok(os.Rename(s.StorePath, s.StorePath+".old"))
	w.ok(os.WriteFile(s.StorePath, nil, 0o600))
	w.fails("was moved, replaced or removed", s.Handler.Ready(ctx))
	equal(w, w.refused("internal_error", second(w.send(s.Agent, w.report(a)))).Retryable, true)
	w.ok(os.Rename(s.StorePath+".old", s.StorePath))
	w.ok(s.Handler.Ready(ctx))
	must(w.send(s.Agent, w.report(a)))
}
