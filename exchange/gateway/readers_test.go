package gateway

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

func TestAnAddressThatLetsAnyoneThroughIsWarnedOfOnce(t *testing.T) {
	anything := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	address := httptest.NewServer(anything)
	defer address.Close()
	var log strings.Builder
	gateway := &Gateway{log: slog.New(slog.NewTextHandler(&log, nil))}
	gateway.client.Store(&api.Client{Tenant: api.Tenant{Binding: wire.Binding{Origin: "https://news.example"}}})
	front, err := NewFront(FrontConfig{Gateways: []*Gateway{gateway}, Content: anything, Readers: address.URL})
	if err != nil {
		t.Fatal(err)
	}
	for i, visit := range []struct {
		cookie   string
		warnings int
	}{{"session=1", 0}, {"", 1}, {"", 1}} {
		request := httptest.NewRequest(http.MethodGet, "/a", nil)
		request.Header.Set("Cookie", visit.cookie)
		front.ServeHTTP(httptest.NewRecorder(), request)
		if got := strings.Count(log.String(), "check --readers"); got != visit.warnings {
			t.Errorf("after visit %d there are %d warnings, want %d", i, got, visit.warnings)
		}
	}
}
