package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

func TestAGatewayNamesASlowUpstreamAndAMissingSite(t *testing.T) {
	l := startLiveTest(t)
	s, dir := l.Service, t.TempDir()
	agreement, err := s.Agree(t.Context(), filepath.Join(dir, "deal"))
	l.check(err)
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(upstream.Close)
	proxy, _ := l.startServer("gateway", "run", "--upstream", upstream.URL, "--timeout", "1s",
		"--journal", filepath.Join(dir, "gateway.db"), "--credential", s.Gateway.CredentialFile, "--key", s.Gateway.KeyFile)
	l.Origin.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { l.Site.Host(proxy).ServeHTTP(w, r) })
	if _, err := agreement.Fetch(t.Context(), io.Discard); !api.ServiceUnavailable.Matches(err) {
		t.Errorf("a fetch from a server that never answers gave %v", err)
	}

	answer := httptest.NewRecorder()
	proxy.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, wire.AuthorityURLPath, nil))
	if answer.Code != http.StatusNotFound || !strings.Contains(answer.Body.String(), "run it with --site") {
		t.Errorf("the authority's path gave %d %s", answer.Code, answer.Body)
	}
}
