package gateway

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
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
	for _, target := range []string{"/q?id=7;page=2", "/q?off=50%", "/q?b=2&a=1&a", "/q?", "/a%2Fb/Tide_%28physics%29.html", "/a;v=2"} {
		for _, base := range []string{"", "/blog"} {
			_, got := throughProxy(t, base, target, func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.RequestURI) })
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
	answer, body := throughProxy(t, "", "/a", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Accel-Redirect", "/files/a") })
	if answer.StatusCode != http.StatusServiceUnavailable || !strings.Contains(body, "X-Accel-Redirect") || answer.Header.Get("X-Accel-Redirect") != "" {
		t.Errorf("got %d %s", answer.StatusCode, body)
	}
}
