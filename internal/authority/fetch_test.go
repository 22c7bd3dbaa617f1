package authority

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// The chain of revisions is tested through the command, in package cli.

func TestDocumentKeepsToItsOriginAndItsLimits(t *testing.T) {
	var strayed atomic.Bool
	elsewhere := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer elsewhere.Close()
	routes := http.NewServeMux()
	server := httptest.NewTLSServer(routes)
	defer server.Close()
	full := strings.Repeat("x", wire.MaxFileBytes)
	routes.HandleFunc("/full", func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte(full)) })
	routes.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			w.Write([]byte(full))
		}
	})
	routes.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "10") })
	for from, to := range map[string]string{"/moved": "/full", "/loop": "/loop", "/away": elsewhere.URL, "/plain": "http://" + server.Listener.Addr().String() + "/full"} {
		routes.Handle(from, http.RedirectHandler(to, http.StatusFound))
	}

	if body, err := Document(t.Context(), server.Client(), server.URL+"/moved"); err != nil || string(body) != full {
		t.Errorf("a redirect within the origin gave %d bytes, %v", len(body), err)
	}
	for path, want := range map[string]string{
		"/endless": "over the limit of 1 MiB", "/cut": "unexpected EOF", "/absent": "404 Not Found", "/loop": "stopped after 5 redirects",
		"/away": "refused a redirect to another origin", "/plain": "refused a redirect to another origin",
	} {
		if _, err := Document(t.Context(), server.Client(), server.URL+path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if strayed.Load() {
		t.Error("the other origin was asked")
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type stalledBody struct{ ctx context.Context }

func (b stalledBody) Close() error { return nil }
func (b stalledBody) Read([]byte) (int, error) {
	<-b.ctx.Done()
	return 0, context.Cause(b.ctx) // as net/http does
}

func TestAStalledBodyEndsAtTheTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: stalledBody{r.Context()}}, nil
		})}
		start := time.Now()
		if _, err := Document(t.Context(), client, "https://news.example/"); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "limit of 20s") || time.Since(start) != Timeout {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
