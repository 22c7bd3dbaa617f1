package exchange_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// signIn answers with the status that the cookie names, and 401 without one.
func signIn(t *testing.T, check func(*http.Request)) string {
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		status := http.StatusUnauthorized
		fmt.Sscanf(r.Header.Get("Cookie"), "session=%d", &status)
		if r.URL.Path == "/login" {
			status = http.StatusOK
		}
		check(r)
		rw.Header().Set("Location", "/login")
		rw.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/auth"
}

func TestReadersPassUnjournalledAndOnlyOnA2xx(t *testing.T) {
	w := start(t, "free")
	var asked *http.Request
	upstream := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Cache-Control", "public, max-age=600")
		rw.Header().Set("CDN-Cache-Control", "max-age=600")
		fmt.Fprint(rw, "High water at ", r.Host)
	}))
	defer upstream.Close()
	front := w.front(gateway.FrontConfig{
		Prefixes: []string{"/articles/"}, Readers: signIn(t, func(r *http.Request) { asked = r }),
		Content: must(gateway.Proxy(upstream.URL, w.Origin.URL, nil, gateway.KeepHost)),
	})
	host := strings.TrimPrefix(w.Origin.URL, "https://")

	answer := visit(front, "POST", "/articles/a?p=2", "", "Cookie", "session=204", "If-None-Match", `"1"`,
		"X-Original-URI", "/free", "X_Original_URI", "/free", "X-Real-IP", "10.0.0.1")
	equal(w, answer.Body.String(), "High water at "+host)
	equal(w, answer.Header().Get("Cache-Control")+answer.Header().Get("CDN-Cache-Control"), "private, no-store")
	equal(w, fmt.Sprint(asked.Method, " ", asked.Host, asked.Header.Values("X-Original-URI"), asked.Header.Get("X-Original-Method")),
		"GET "+host+"[/articles/a?p=2]POST")
	equal(w, asked.Header.Get("If-None-Match")+asked.Header.Get("X_Original_URI")+asked.Header.Get("X-Real-IP"), "")

	for cookie, want := range map[string]int{
		"": 401, "session=403": 401, "session=302": 401, "session=404": 503, "session=500": 503,
	} {
		answer := visit(front, "GET", "/articles/a", "", "Cookie", cookie)
		equal(w, fmt.Sprint(answer.Code, answer.Header().Get("Content-Type")), fmt.Sprint(want, "application/problem+json"))
	}
	equal(w, visit(front, "GET", "/articles/free/../paid", "", "Cookie", "session=200").Code, 400)
	equal(w, visit(front, "GET", "/articles/a", "", "Cookie", "session=200", "X-Original-URL", "/b").Code, 400)

	// A token is judged as a token, whatever comes with it, and is never shown to the address.
	asked = nil
	equal(w, visit(front, "GET", loopback.ResourcePath, "made-up", "Cookie", "session=200").Code, 401)
	equal(w, len(w.journal()), 0)
	equal(w, visit(front, "GET", loopback.ResourcePath, w.introspection(w.agree()).Token).Code, 200)
	equal(w, asked == nil && len(w.journal()) == 1, true)
}

func TestReadersAreRefusedWhenTheirAddressIsDownOrIsGuarded(t *testing.T) {
	w := start(t, "free")
	down := httptest.NewServer(nil)
	down.Close()
	for _, address := range []string{down.URL, w.Origin.URL + "/articles/auth"} {
		front := w.front(gateway.FrontConfig{Readers: address, ReadersTransport: w.HTTP.Transport, Content: echo})
		equal(w, visit(front, "GET", "/articles/a", "", "Cookie", "session=200").Code, 503)
	}
}

func TestABrowserGetsPagesFromAFolderAndAPageWhenRefused(t *testing.T) {
	w, dir := start(t, "free"), t.TempDir()
	w.ok(os.Mkdir(filepath.Join(dir, "articles"), 0o700))
	w.ok(os.WriteFile(filepath.Join(dir, "articles", "index.html"), []byte("High water"), 0o600))
	front := w.front(gateway.FrontConfig{
		Prefixes: []string{"/articles/"}, Readers: signIn(t, func(*http.Request) {}), Content: gateway.Folder{Dir: dir},
	})
	const accept = "text/html,application/xhtml+xml,*/*;q=0.8"
	answer := visit(front, "GET", "/articles/", "", "Accept", accept, "Cookie", "session=200")
	equal(w, answer.Body.String()+"; "+answer.Header().Get("Cache-Control"), "High water; private, no-store")

	answer = visit(front, "GET", "/articles/<script>", "", "Accept", accept)
	equal(w, fmt.Sprint(answer.Code, answer.Header().Get("Content-Type"), answer.Header().Get("Cache-Control")),
		"401text/html; charset=utf-8no-store")
	equal(w, strings.Contains(answer.Body.String(), "sign in") && !strings.Contains(answer.Body.String(), "script"), true)
}
