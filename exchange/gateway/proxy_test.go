package gateway

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// throughProxy returns the answer to one request, as a client gets it.
func throughProxy(t *testing.T, base, target string, upstream http.HandlerFunc) (*http.Response, string) {
	t.Helper()
	behind := httptest.NewServer(upstream)
	defer behind.Close()
	proxy, err := Proxy(behind.URL+base, "https://news.example", behind.Client().Transport)
	if err != nil {
		t.Fatal(err)
	}
	front := httptest.NewServer(proxy)
	defer front.Close()
	request, err := http.NewRequest(http.MethodGet, front.URL+target, nil)
	if err != nil {
		t.Fatal(err)
	}
	answer, err := (&http.Transport{DisableCompression: true, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer, string(body)
}

func TestTheUpstreamGetsThePathAndQueryAsTheyCame(t *testing.T) {
	for _, target := range []string{
		"/q?id=7;page=2", "/q?off=50%", "/q?b=2&a=1&a", "/q?", "/a%2Fb/Tide_%28physics%29.html", "/a;v=2",
	} {
		for _, base := range []string{"", "/blog"} {
			_, got := throughProxy(t, base, target, func(w http.ResponseWriter, r *http.Request) {
				io.WriteString(w, r.RequestURI)
			})
			if got != base+target {
				t.Errorf("%s arrived as %s", base+target, got)
			}
		}
	}
}

func TestAnAnswerIsNeitherUnpackedNorGivenAType(t *testing.T) {
	answer, body := throughProxy(t, "", "/a", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		io.WriteString(w, "as it was sent")
	})
	if body != "as it was sent" || answer.Header.Get("Content-Encoding") != "gzip" {
		t.Errorf("got %q with %v", body, answer.Header)
	}
	answer, _ = throughProxy(t, "", "/a", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		io.WriteString(w, "<html>")
	})
	if guessed := answer.Header.Get("Content-Type"); guessed != "" {
		t.Errorf("the type became %s", guessed)
	}
}

func TestARedirectNamesThePublicURL(t *testing.T) {
	for _, c := range []struct{ base, sent, want string }{
		{"", "http://UPSTREAM/b/?x=1;y#top", "https://news.example/b/?x=1;y#top"},
		{"", "https://UPSTREAM", "https://news.example/"},
		{"", "http://news.example/b", "https://news.example/b"},
		{"", "/b", "/b"},
		{"", "https://other.example/b", "https://other.example/b"},
		{"/blog", "http://UPSTREAM/blog/a%2Fb", "https://news.example/a%2Fb"},
		{"/blog", "/blog/b", "https://news.example/b"},
		{"/blog", "b", "b"},
	} {
		answer, _ := throughProxy(t, c.base, "/a", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", strings.Replace(c.sent, "UPSTREAM", r.Host, 1))
			w.WriteHeader(http.StatusFound)
		})
		if got := answer.Header.Get("Location"); got != c.want {
			t.Errorf("%s became %s, want %s", c.sent, got, c.want)
		}
	}
}

func TestAnAnswerThatAnotherServerWouldReplaceIsRefusedWithTheCause(t *testing.T) {
	answer, body := throughProxy(t, "", "/a", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Accel-Redirect", "/files/a")
	})
	if answer.StatusCode != http.StatusServiceUnavailable || !strings.Contains(body, "X-Accel-Redirect") ||
		answer.Header.Get("X-Accel-Redirect") != "" {
		t.Errorf("got %d %s", answer.StatusCode, body)
	}
}

// received returns the request that the upstream gets for r.
func received(t *testing.T, base string, r *http.Request) *http.Request {
	t.Helper()
	got := make(chan *http.Request, 1)
	behind := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got <- r }))
	defer behind.Close()
	proxy, err := Proxy(behind.URL+base, "https://news.example", behind.Client().Transport)
	if err != nil {
		t.Fatal(err)
	}
	answer := httptest.NewRecorder()
	proxy.ServeHTTP(answer, r)
	if answer.Code != http.StatusOK {
		t.Fatalf("%s got %d %s", r.RequestURI, answer.Code, answer.Body)
	}
	return <-got
}

func TestAPathWithBareBytesIsNotSpeltAnew(t *testing.T) {
	for _, target := range []string{"/a%2Fb|c", "/a%2fb^{c}?d|e", "/caf\u00e9%2F%41", "/a#b|"} {
		for _, base := range []string{"", "/blog", "/blog/"} {
			want := strings.TrimSuffix(base, "/") + strings.ReplaceAll(target, "#", "%23")
			if got := received(t, base, httptest.NewRequest("GET", target, nil)).RequestURI; got != want {
				t.Errorf("%s arrived as %s", want, got)
			}
		}
	}
	got := received(t, "", httptest.NewRequest("GET", "//a/b%2F|", nil))
	if got.URL.RawPath != "//a/b%2F|" || got.Host == "a" {
		t.Errorf("two slashes arrived as %s", got.RequestURI)
	}
}

func TestAClientCannotChooseItsForwardedAddress(t *testing.T) {
	names := strings.Fields(`X-Forwarded-For X_Forwarded_For X.Forwarded.For Forwarded X-Original-Forwarded-For
		X-Forwarded-Host X_Forwarded_Proto X-Forwarded-Port X-Forwarded-Prefix X-Real-IP X_Real_IP True-Client-IP
		Client-IP CF-Connecting-IP CF-Connecting-IPv6 X-Azure-ClientIP X-Remote-Addr X-Envoy-External-Address
		CloudFront-Viewer-Address X-Original-Host X-Script-Name`)
	for peer, want := range map[string]string{"192.0.2.1:9": "192.0.2.1", "127.0.0.1:9": "chosen, 127.0.0.1"} {
		r := httptest.NewRequest("GET", "/", nil)
		r.RemoteAddr = peer
		for _, name := range names {
			r.Header.Set(name, "chosen")
		}
		r.Header.Set("X-Shipping-Address", "kept")
		got := received(t, "", r).Header
		if got.Get("X-Forwarded-For") != want || got.Get("X-Shipping-Address") != "kept" {
			t.Errorf("from %s: got %v", peer, got)
		}
		for _, name := range names[1:] {
			if slices.Contains(got.Values(name), "chosen") {
				t.Errorf("from %s: %s passed", peer, name)
			}
		}
	}
}

func TestAGatewayThatIsItsOwnUpstreamAnswersAtOnce(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	proxy, err := Proxy("http://"+server.Listener.Addr().String(), "https://news.example", &http.Transport{})
	if err != nil {
		t.Fatal(err)
	}
	var passes atomic.Int32
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if passes.Add(1) < 5 {
			proxy.ServeHTTP(w, r)
		}
	})
	server.Start()
	defer server.Close()
	answer := httptest.NewRecorder()
	proxy.ServeHTTP(answer, httptest.NewRequest("GET", "/", nil))
	if passes.Load() != 1 || answer.Code != http.StatusServiceUnavailable ||
		!strings.Contains(answer.Body.String(), "back to it") {
		t.Errorf("after %d passes: %d %s", passes.Load(), answer.Code, answer.Body)
	}
}
