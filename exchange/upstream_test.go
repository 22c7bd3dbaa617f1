package exchange_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func (w *world) proxyTo(upstream http.Handler) http.Handler {
	server := httptest.NewServer(upstream)
	w.t.Cleanup(server.Close)
	return must(gateway.Proxy(server.URL, w.Origin.URL, server.Client().Transport))
}

func TestTheUpstreamTheJournalAndTheAgentHaveTheSameBytes(t *testing.T) {
	w, ctx := start(t, "free"), t.Context()
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(io.WriteString(packer, loopback.Content))
	w.ok(packer.Close())
	digest := wire.Digest(sha256.Sum256(packed.Bytes())).String()
	a := w.agree()
	for _, c := range []struct{ contentType, encoding string }{
		{"text/plain", "gzip"}, {"application/gzip", ""}, {"application/gzip", "gzip"},
	} {
		w.Protect(w.Service.Guard, w.proxyTo(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Type", c.contentType)
			if c.encoding != "" {
				rw.Header().Set("Content-Encoding", c.encoding)
			}
			rw.Write(packed.Bytes())
		})))
		var saved bytes.Buffer
		content := must(a.Fetch(ctx, &saved))
		w.ok(w.Service.Drain(ctx))
		equal(w, saved.String(), packed.String())
		equal(w, content.Digest, digest)
		equal(w, content.ContentEncoding, c.encoding)
		journal := w.journal()
		equal(w, journal[len(journal)-1].Bytes, content.Bytes)
	}
}

func TestTheGuardJudgesThePathThatTheUpstreamGets(t *testing.T) {
	w := start(t, "free")
	upstream := http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { io.WriteString(rw, r.RequestURI) })
	front := w.front(gateway.FrontConfig{Prefixes: []string{"/articles/"}, Content: w.proxyTo(upstream)})
	equal(w, visit(front, "GET", "/a%2Fb|c", "").Body.String(), "/a%2Fb|c")
	for target, want := range map[string]int{"/articles%2Fa|b": 401, `/articles\a|b`: 401, "/;a%2Fb|/articles/c": 400} {
		equal(w, fmt.Sprint(target, visit(front, "GET", target, "").Code), fmt.Sprint(target, want))
	}
}
