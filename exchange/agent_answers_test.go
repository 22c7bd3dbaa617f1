package exchange_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

func TestAProxysErrorIsNoRefusal(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	client := w.Service.Client
	for i, answer := range []struct {
		status int
		body   string
	}{
		{504, `{"code":"GatewayTimeout"}`},
		{403, `{"type":"about:blank","status":403,"code":"offer_expired"}`},
		{502, `{"type":"urn:odexa-evidence:problem:offer_stale","status":409,"code":"offer_stale"}`},
	} {
		dir := w.folder()
		must(client.Offer(ctx, dir, w.Request()))
		w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			rw.WriteHeader(answer.status)
			io.WriteString(rw, answer.body)
		})
		w.fails("with no problem document", second(client.Accept(ctx, dir, assent)))
		w.Provider.Intercept(nil)
		equal(w, errors.Is(second(client.Offer(ctx, dir, w.Request())), agent.ErrPending), true)
		must(client.Accept(ctx, dir, assent))
		equal(w, w.rows("agreements"), i+1)
	}
}

func TestTheAgentHonoursRetryAfter(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	a := w.agree()
	var attempts atomic.Int32
	limitOnce := func(retryAfter string) {
		attempts.Store(0)
		w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if attempts.Add(1) > 1 {
				next.ServeHTTP(rw, r)
				return
			}
			rw.Header().Set("Retry-After", retryAfter)
			api.WriteProblem(rw, api.RateLimited.Because("slow down"))
		})
	}
	limitOnce("1")
	began := time.Now()
	must(a.Report(ctx, agent.Event{Action: "retrieve"}))
	equal(w, time.Since(began) >= time.Second, true)
	equal(w, attempts.Load(), 2)

	for _, long := range []string{"3600", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		limitOnce(long)
		_, err := a.Status(ctx)
		equal(w, w.refused("rate_limited", err).Retryable, true)
		equal(w, api.Delay(err).Round(10*time.Minute), time.Hour)
		equal(w, attempts.Load(), 1)
	}
}

func TestOnlySaveWritesACredentialsSecret(t *testing.T) {
	w := start(t, "free")
	credential := w.Service.Agent.Credential
	var printed bytes.Buffer
	for _, value := range []any{
		credential, &credential, []exchange.Credential{credential}, struct{ Held exchange.Credential }{credential},
		*w.Service.Client,
	} {
		for _, verb := range strings.Fields("%v %+v %#v %s %q %d %t") {
			fmt.Fprintf(&printed, verb, value)
		}
		slog.New(slog.NewJSONHandler(&printed, nil)).Info("", "value", value)
		slog.New(slog.NewTextHandler(&printed, nil)).Info("", "value", value)
		w.ok(json.NewEncoder(&printed).Encode(value))
	}
	w.ok(xml.NewEncoder(&printed).Encode(credential))
	if text := printed.String(); strings.Contains(text, credential.Secret) || !strings.Contains(text, `"client_id":"agent"`) {
		t.Fatalf("printed %s", text)
	}

	path := filepath.Join(t.TempDir(), "agent.json")
	w.ok(credential.Save(path))
	equal(w, must(exchange.LoadCredential(path)).Secret, credential.Secret)
	var decoded exchange.Credential
	w.ok(json.Unmarshal(must(json.Marshal(credential)), &decoded))
	w.fails("Credential.Save", second(agent.New(agent.Config{Credential: decoded, Key: w.Service.Agent.Key})))
}
