package exchange_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// front puts a Front at the origin, for the current service unless config names gateways.
func (w *world) front(config gateway.FrontConfig) *gateway.Front {
	config.Site = w.Site
	if config.Gateways == nil {
		config.Gateways = []*gateway.Gateway{w.Service.Guard}
	}
	front := must(gateway.NewFront(config))
	w.Origin.Intercept(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) { front.ServeHTTP(rw, r) })
	return front
}

// visit returns once the handler has, and so once any delivery is journalled.
func visit(handler http.Handler, method, target string, token wire.ID, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, target, nil)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+string(token))
		request.Header.Set(api.PurposesHeader, loopback.Purpose)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, request)
	return answer
}

var echo = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
	fmt.Fprint(rw, r.Method, " ", r.URL.RequestURI(), " ", r.Header.Get("Authorization"))
})

func TestAFrontGuardsItsPrefixesAndPassesTheRest(t *testing.T) {
	w := start(t, "free")
	front := w.front(gateway.FrontConfig{Prefixes: []string{"/articles/"}, Content: echo})
	token := w.introspection(w.agree()).Token
	equal(w, visit(front, "GET", "/robots.txt", "").Body.String(), "GET /robots.txt ")
	equal(w, visit(front, "POST", "/login?a;b", "", "Authorization", "Basic reader").Body.String(),
		"POST /login?a;b Basic reader")
	equal(w, visit(front, "GET", "/", token).Body.String(), "GET / ")
	for target, want := range map[string]int{
		loopback.ResourcePath: 401, "/Articles/tides.txt": 401, "/%61rticles/tides.txt": 401,
		"/a/../articles/tides.txt": 400,
	} {
		equal(w, visit(front, "GET", target, "").Code, want)
	}
	equal(w, visit(front, "GET", "/", "", "X-Original-URL", loopback.ResourcePath).Code, 400)
	equal(w, len(w.journal()), 0)
	equal(w, visit(front, "GET", loopback.ResourcePath, token).Body.String(), "GET "+loopback.ResourcePath+" ")
	equal(w, len(w.journal()), 1)

	everything := w.front(gateway.FrontConfig{Content: echo})
	equal(w, visit(everything, "GET", "/robots.txt", "").Code, 401)
	equal(w, visit(everything, "GET", wire.PolicyURLPath, "").Code, 200)
}

func TestAFrontNamesThePolicysUnguardedPrefixes(t *testing.T) {
	w := start(t, "free")
	for guarded, want := range map[string]string{
		"/articles/": "", "/art": "", "/articles/2026/": w.Origin.URL + "/articles/",
		"/news/": w.Origin.URL + "/articles/",
	} {
		open := must(w.front(gateway.FrontConfig{Prefixes: []string{guarded}, Content: echo}).Unguarded(t.Context()))
		equal(w, strings.Join(open, " "), want)
	}
}

func TestHeadConditionsAndRangesAreAnsweredAndJournalled(t *testing.T) {
	w := start(t, "free")
	dir := t.TempDir()
	w.ok(os.Mkdir(filepath.Join(dir, "articles"), 0o777))
	w.ok(os.WriteFile(filepath.Join(dir, loopback.ResourcePath), []byte("0123456789"), 0o666))
	front := w.front(gateway.FrontConfig{Content: gateway.Folder{Dir: dir}})
	a := w.agree()
	token := w.introspection(a).Token
	whole := visit(front, "GET", loopback.ResourcePath, token).Header()
	for i, c := range []struct {
		method  string
		headers []string
		want    string
	}{
		{"HEAD", nil, "200 partial 0"},
		{"GET", []string{"If-None-Match", whole.Get("ETag")}, "304 partial 0"},
		{"GET", []string{"If-Modified-Since", whole.Get("Last-Modified")}, "304 partial 0"},
		{"GET", []string{"If-None-Match", `"other"`}, "200 sent 10"},
		{"GET", []string{"If-Match", `"other"`}, "412 partial 0"},
		{"GET", []string{"Range", "bytes=0-"}, "206 sent 10"},
		{"GET", []string{"Range", "bytes=1-"}, "206 partial 9"},
		{"GET", []string{"Range", "bytes=10-"}, "416 partial 0"},
		{"GET", []string{"Range", "bytes=1-", "If-Range", `"other"`}, "200 sent 10"},
	} {
		answer := visit(front, c.method, loopback.ResourcePath, token, c.headers...)
		entry := w.journal()[i+1]
		equal(w, fmt.Sprint(answer.Code, " ", entry.State, " ", entry.Bytes), c.want)
	}
	equal(w, visit(front, "HEAD", loopback.ResourcePath, "").Code, 401)
	equal(w, visit(front, "PUT", loopback.ResourcePath, token).Header().Get("Allow"), "GET, HEAD")
	w.ok(w.Service.Drain(t.Context()))
	deliveries := w.audit(a).Deliveries
	equal(w, fmt.Sprint(deliveries.Sent, deliveries.Partial, deliveries.Unreported, " ", deliveries.Bytes), "4 6 0 49")
}

func TestChallengesFollowRFC6750(t *testing.T) {
	w := start(t, "free")
	front := w.front(gateway.FrontConfig{Content: echo})
	token := w.introspection(w.agree()).Token
	challenge := func(target string, token wire.ID, headers ...string) string {
		answer := visit(front, "GET", target, token, headers...)
		return fmt.Sprint(answer.Code, " ", answer.Header().Get("WWW-Authenticate"))
	}
	equal(w, challenge(loopback.ResourcePath, ""), `401 Bearer realm="odexa"`)
	equal(w, challenge(loopback.ResourcePath, "", "Authorization", "Basic reader"), `401 Bearer realm="odexa"`)
	equal(w, challenge(loopback.ResourcePath, "made-up"), `401 Bearer realm="odexa", error="invalid_token"`)
	equal(w, challenge("/articles/other", token), `403 Bearer realm="odexa", error="insufficient_scope"`)
	equal(w, challenge(loopback.ResourcePath, token, api.PurposesHeader, ""),
		`400 Bearer realm="odexa", error="invalid_request"`)
}

func TestNoHeaderLetsACacheKeepGuardedContent(t *testing.T) {
	w := start(t, "free")
	names := []string{
		"Cache-Control", "CDN-Cache-Control", "Cloudflare-CDN-Cache-Control", "Surrogate-Control", "X-Accel-Expires",
		"Edge-Control", "Expires", "X-Accel-Buffering",
	}
	front := w.front(gateway.FrontConfig{Prefixes: []string{"/articles/"},
		Content: http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			for _, name := range names {
				rw.Header().Set(name, "max-age=600")
			}
		})})
	guarded := visit(front, "GET", loopback.ResourcePath, w.introspection(w.agree()).Token).Header()
	equal(w, fmt.Sprint(guarded), "map[Cache-Control:[private, no-store, no-transform] X-Accel-Buffering:[no]]")
	equal(w, len(visit(front, "GET", "/", "").Header()), len(names))
}

func TestOneFrontServesBothSidesOfAHandover(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	early := w.agree()
	must(early.Fetch(ctx, io.Discard))
	old := must(w.HandOver(ctx))
	w.front(gateway.FrontConfig{Gateways: []*gateway.Gateway{old.Guard, w.Service.Guard}, Content: echo})
	late := w.agree()

	// The dismissed service is never shown its successor's token.
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if w.Provider.URL+r.URL.Path == old.BaseURL+"introspect" {
			t.Error("the old service was asked for an admission")
		}
		next.ServeHTTP(rw, r)
	})
	must(late.Fetch(ctx, io.Discard))
	must(w.get(w.Resource, w.introspection(late).Token))
	w.refused("invalid_token", second(w.get(w.Resource, w.introspection(late).Token, api.ServiceHeader, "unknown")))
	w.ok(old.Drain(ctx))
	equal(w, must(old.Audit(ctx, early)).Deliveries.Sent, 1)
	equal(w, w.audit(late).Deliveries.Admitted, 2)

	w.fails("two credentials are for service", second(gateway.NewFront(gateway.FrontConfig{
		Gateways: []*gateway.Gateway{old.Guard, old.Guard}, Content: echo,
	})))
	w.fails("the journal belongs to", old.Guard.SetCredential(w.Service.Gateway.Credential))
}

func TestAJournalThatIsSwappedUnderTheGatewayStopsDeliveries(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows moves no open file")
	}
	w := start(t, "free")
	path, token := w.Service.JournalPath, w.introspection(w.agree()).Token
	w.ok(os.Rename(path, path+".old"))
	w.fails("journal was moved or replaced", second(w.get(w.Resource, token)))
	w.fails("journal was moved or replaced", second(w.Service.Guard.Waiting(t.Context())))
	w.ok(os.Rename(path+".old", path))
	must(w.get(w.Resource, token))
}
