package exchange_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func (w *world) journal() (entries []gateway.Entry) {
	w.ok(gateway.ReadJournal(w.t.Context(), w.Service.JournalPath, func(entry gateway.Entry) error {
		entries = append(entries, entry)
		return nil
	}))
	return entries
}

func (w *world) get(url string, token wire.ID, headers ...string) ([]byte, error) {
	return w.do(http.MethodGet, url, string(token), nil,
		append([]string{api.PurposesHeader, loopback.Purpose}, headers...)...)
}

func (w *world) gatewayConfig() gateway.Config {
	return gateway.Config{
		Credential: w.Service.Gateway.Credential, Key: w.Service.Gateway.Key, HTTP: w.HTTP, Clock: w.Clock,
	}
}

func TestTheGatewayLetsNothingOutWithoutAnAdmission(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	token := w.introspection(a).Token
	w.Protect(w.Service.Guard,
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request got through") }))
	w.refused("invalid_token", second(w.get(w.Resource, "")))
	w.refused("invalid_token", second(w.get(w.Resource, "made-up")))
	w.refused("method_not_allowed", second(w.do(http.MethodPost, w.Resource, string(token), nil)))
	w.refused("malformed_request", second(w.get(w.Resource, token, api.PurposesHeader, "")))
	w.refused("malformed_request", second(w.get(w.Origin.URL+"/articles/%74ides.txt", token)))
	w.refused("outside_scope", second(w.get(w.Resource, token, api.PurposesHeader, "search, research")))
	w.refused("outside_scope", second(w.get(w.Resource+"?all", token)))

	for _, edit := range []func(*api.Admitted){
		func(r *api.Admitted) { r.Binding.ServiceID = "other" },
		func(r *api.Admitted) { r.AuthorityDigest[0] ^= 1 },
		func(r *api.Admitted) { r.RequestID = "earlier" },
		func(r *api.Admitted) { r.GatewayID = "other" },
		func(r *api.Admitted) { r.ResourceURL += "x" },
		func(r *api.Admitted) { r.Actions = wire.Words{"store"} },
		func(r *api.Admitted) { r.Purposes = wire.Words{"research"} },
		func(r *api.Admitted) { r.AdmittedAt += 61 },
	} {
		w.rewrite("introspect", func(body []byte) []byte {
			return wire.Encode(edited(*decode[api.Admitted](body, nil), edit))
		})
		w.refused("service_unavailable", second(w.get(w.Resource, token)))
	}
	w.rewrite("introspect", lose)
	w.refused("service_unavailable", second(w.get(w.Resource, token)))

	// The origin is asked again after the service's answer, and before it too.
	w.rewrite("introspect", func(body []byte) []byte { w.serveInstead(wire.AuthorityURLPath, nil); return body })
	w.refused("authority_unavailable", second(w.get(w.Resource, token)))
	w.Origin.Intercept(nil)
	w.rewrite("introspect", func(body []byte) []byte { must(w.Site.Withdraw(w.Service.ID)); return body })
	w.refused("not_appointed", second(w.get(w.Resource, token)))
	before := w.Provider.Requests()
	w.refused("not_appointed", second(w.get(w.Resource, token)))
	equal(w, w.Provider.Requests(), before)
	equal(w, slices.ContainsFunc(w.journal(), func(e gateway.Entry) bool { return e.State != "partial" || e.Bytes > 0 }), false)
}

func TestADeliveryBeginsOnlyIfItsAdmissionStillHolds(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	token := w.introspection(a).Token
	for _, slow := range []struct {
		code      string
		meanwhile func()
	}{
		{"service_unavailable", func() { w.clock.Advance(30 * time.Second) }},
		{"authority_unavailable", func() { w.clock.Advance(-31 * time.Second) }},
		{"not_appointed", func() {
			// Another request brings the withdrawal into the gateway's history.
			must(w.Site.Withdraw(w.Service.ID))
			w.refused("not_appointed", second(w.get(w.Resource, token)))
		}},
	} {
		w.clock.Advance(time.Minute)
		w.Protect(w.Service.Guard, http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			slow.meanwhile()
			if _, err := io.WriteString(rw, "protected"); err == nil {
				t.Error("the write was not refused")
			}
		}))
		w.refused(slow.code, second(w.get(w.Resource, token)))
	}
	w.refused("not_appointed", w.Service.Drain(t.Context()))
	equal(w, len(w.journal()), 3)
	equal(w, slices.ContainsFunc(w.journal(), func(e gateway.Entry) bool { return e.State != "partial" || e.Bytes > 0 }), false)
}

func TestAnAdmissionThatDeliversNothingIsStillReported(t *testing.T) {
	for name, trouble := range map[string]func(w *world, hangUp func()){
		"the client hangs up": func(w *world, hangUp func()) {
			w.rewrite("introspect", func(body []byte) []byte { hangUp(); return body })
		},
		"the service's answer is lost": func(w *world, _ func()) { w.rewrite("introspect", lose) },
		"the origin goes down": func(w *world, _ func()) {
			w.rewrite("introspect", func(body []byte) []byte { w.serveInstead(wire.AuthorityURLPath, nil); return body })
		},
		"the gateway dies": func(*world, func()) {},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, "free")
			s, a := w.Service, w.agree()
			request := httptest.NewRequest(http.MethodGet, loopback.ResourcePath, nil)
			request.Header.Set("Authorization", "Bearer "+string(w.introspection(a).Token))
			request.Header.Set(api.PurposesHeader, loopback.Purpose)
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			trouble(w, hangUp)
			s.Guard.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				if name == "the gateway dies" {
					w.ok(s.Guard.Close())
					s.Guard = must(gateway.Open(t.Context(), s.JournalPath, w.gatewayConfig()))
				}
			})).ServeHTTP(httptest.NewRecorder(), request.WithContext(ctx))
			w.Provider.Intercept(nil)
			w.Origin.Intercept(nil)
			w.clock.Advance(time.Minute)
			w.ok(s.Drain(t.Context()))
			deliveries := w.audit(a).Deliveries
			equal(w, fmt.Sprint(deliveries.Admitted, deliveries.Unreported, " ", deliveries.Bytes), "1 0 0")
		})
	}
}

func TestContentThatIsTooSlowIsStoppedInTimeToBeReported(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	token := w.introspection(a).Token
	// An admission ends with its token, so this one has 20 ms.
	w.clock.Advance(5*time.Minute - 20*time.Millisecond)
	w.Protect(w.Service.Guard, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		api.WriteProblem(rw, api.ServiceUnavailable.Because("too slow"))
	}))
	equal(w, w.refused("service_unavailable", second(w.get(w.Resource, token))).Detail, "too slow")
	w.ok(w.Service.Drain(t.Context()))
	deliveries := w.audit(a).Deliveries
	equal(w, fmt.Sprint(deliveries.Partial, deliveries.Unreported, " ", deliveries.Bytes), "1 0 0")
}

func TestTheJournalSaysWhatWasReallyWritten(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	token := w.introspection(a).Token
	article := func(rw http.ResponseWriter, r *http.Request) {
		equal(w, r.Header.Get("Authorization"), "")
		rw.Header().Set("Cache-Control", "public, max-age=600")
		rw.Header().Set("ETag", `"1"`)
		http.ServeContent(rw, r, "a.txt", time.Time{}, strings.NewReader("0123456789"))
	}
	for _, c := range []struct {
		content http.HandlerFunc
		headers []string
		want    string
	}{
		{article, nil, "sent 10"},
		{article, []string{"If-None-Match", `"1"`}, "partial 0"},
		{article, []string{"Range", "bytes=0-3"}, "partial 4"},
		{http.NotFound, nil, "partial 0"},
		{func(http.ResponseWriter, *http.Request) {}, nil, "sent 0"},
		{func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Length", "10")
			io.WriteString(rw, "012")
		}, nil, "partial 3"},
		{func(rw http.ResponseWriter, _ *http.Request) {
			io.WriteString(rw, "01")
			equal(w, w.journal()[len(w.journal())-1].State, "in_flight")
			panic(http.ErrAbortHandler)
		}, nil, "partial 2"},
		{func(rw http.ResponseWriter, _ *http.Request) {
			io.WriteString(rw, "0")
			w.clock.Advance(-5 * time.Second) // the end is still not dated before the start
		}, nil, "sent 1"},
	} {
		w.Protect(w.Service.Guard, c.content)
		w.get(w.Resource, token, c.headers...)
		w.clock.Advance(10 * time.Second)
		w.ok(w.Service.Drain(t.Context()))
		last := w.journal()[len(w.journal())-1]
		equal(w, fmt.Sprint(last.State, " ", last.Bytes), c.want)
	}
	w.Protect(w.Service.Guard, http.HandlerFunc(article))
	request := must(http.NewRequest(http.MethodGet, w.Resource, nil))
	request.Header = http.Header{"Authorization": {"Bearer " + string(token)}, api.PurposesHeader: {loopback.Purpose}}
	response := must(w.HTTP.Do(request))
	response.Body.Close()
	equal(w, response.Header.Get("Cache-Control"), "private, no-store, no-transform")
	w.ok(w.Service.Drain(t.Context()))
	deliveries := w.audit(a).Deliveries
	equal(w, fmt.Sprint(deliveries.Admitted, deliveries.Sent, deliveries.Partial, deliveries.Unreported, " ",
		deliveries.Bytes), "9 4 5 0 30")

	journal := slices.Concat(must(os.ReadFile(w.Service.JournalPath)), must(os.ReadFile(w.Service.JournalPath+"-wal")))
	equal(w, bytes.Contains(journal, []byte(idOf(a))), true)
	equal(w, bytes.Contains(journal, []byte(token)) ||
		bytes.Contains(journal, []byte(w.Service.Gateway.Credential.Secret)), false)
}

func TestTheOutboxRetriesExactBytesAcrossARestart(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	s, a := w.Service, w.agree()
	must(a.Fetch(ctx, io.Discard))
	var sent []string
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body := must(io.ReadAll(r.Body))
		r.Body, sent = io.NopCloser(bytes.NewReader(body)), append(sent, string(body))
		next.ServeHTTP(httptest.NewRecorder(), r)
		rw.WriteHeader(http.StatusBadGateway)
	})
	w.fails("502", s.Drain(ctx))
	w.ok(s.Guard.Close())
	s.Guard = must(gateway.Open(ctx, s.JournalPath, w.gatewayConfig()))
	w.clock.Advance(time.Minute)
	w.fails("502", s.Drain(ctx))
	equal(w, sent[0], sent[1])

	w.rewrite("events", func(body []byte) []byte {
		intake := must(wire.ParseSigned[wire.Intake](decode[api.Acknowledgement](body, nil).Intake))
		return wire.Encode(api.Acknowledge(sign(newKey(), *intake.Body)))
	})
	w.fails("unauthorized_signer", s.Drain(ctx))
	equal(w, w.journal()[0].IntakeJWS, "")

	w.Provider.Intercept(nil)
	equal(w, must(s.Guard.Flush(ctx)), 1)
	equal(w, must(s.Guard.Flush(ctx)), 0)
	equal(w, must(wire.ParseSigned[wire.Intake](w.journal()[0].IntakeJWS)).Body.ReceivedAt, w.now()-60)
	equal(w, w.audit(a).Reports.Gateway, 1)
}

func TestAReportRefusedForGoodHoldsUpNoOther(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	a := w.agree()
	must(a.Fetch(ctx, io.Discard))
	must(a.Fetch(ctx, io.Discard))
	must(w.send(w.Service.Gateway, w.deliveryReport(a, wire.ID(w.journal()[0].RequestID))))
	w.refused("unbound_delivery", w.Service.Drain(ctx))
	w.ok(w.Service.Drain(ctx))
	entries := w.journal()
	equal(w, strings.HasPrefix(entries[0].Refusal, "unbound_delivery") && entries[1].IntakeJWS != "", true)
}

func TestAJournalBelongsToOneGateway(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	other := must(w.Service.Provision(ctx, "other", exchange.Gateway))
	w.fails(`belongs to gateway "gateway"`,
		second(gateway.Open(ctx, w.Service.JournalPath, gateway.Config{Credential: other.Credential, Key: other.Key})))
	w.fails("not a gateway's journal", second(gateway.Open(ctx, w.backup(), w.gatewayConfig())))
	w.fails("not a database", second(gateway.Open(ctx, w.Service.KeyFile, w.gatewayConfig())))
	w.fails("needs the role", second(gateway.Open(ctx,
		filepath.Join(t.TempDir(), "new.db"), gateway.Config{Credential: w.Service.Agent.Credential, Key: other.Key})))
}

func TestNoSecretIsSentOnceASlowConnectionHasOutlivedTheAuthority(t *testing.T) {
	w := start(t, "free")
	a := w.agree()
	transport := w.HTTP.Transport.(*http.Transport).Clone()
	defer transport.CloseIdleConnections()
	var dialled atomic.Bool
	transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if "https://"+address == w.Provider.URL {
			dialled.Store(true)
			w.clock.Advance(31 * time.Second)
		}
		return (&tls.Dialer{Config: transport.TLSClientConfig}).DialContext(ctx, network, address)
	}
	client := must(agent.New(agent.Config{
		Credential: w.Service.Agent.Credential, Key: w.Service.Agent.Key, HTTP: &http.Client{Transport: transport},
		Clock: w.Clock,
	}))
	before := w.Provider.Requests()
	w.refused("authority_unavailable", second(must(client.Open(filepath.Dir(a.KeptPath()))).Status(t.Context())))
	equal(w, dialled.Load(), true)
	equal(w, w.Provider.Requests(), before)
}
