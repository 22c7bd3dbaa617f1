package gateway

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// statusBehind returns the status of a request with no token.
func statusBehind(t *testing.T, content http.Handler, prefix, path string) int {
	t.Helper()
	// Without a token, a request reaches neither the journal nor the service.
	gateway := &Gateway{log: slog.New(slog.DiscardHandler)}
	gateway.client.Store(&api.Client{Tenant: api.Tenant{Binding: wire.Binding{Origin: "https://news.example"}}})
	front, err := NewFront(FrontConfig{Gateways: []*Gateway{gateway}, Prefixes: []string{prefix}, Content: content})
	if err != nil {
		t.Fatal(err)
	}
	answer := httptest.NewRecorder()
	front.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Code
}

func TestAGuardedPageIsGuardedUnderItsOtherNames(t *testing.T) {
	anything := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	for _, c := range []struct{ prefix, guarded, public string }{
		{
			"/docs/index.html", "/docs/ /docs /docs/index /DOCS// /docs/?a=1 /%64ocs/;v",
			"/ /docs/a.html /docs/a/ /docs2",
		},
		{"/docs/index", "/docs/ /docs", "/docs/a"},
		{"/docs/index.cgi", "/docs/", "/"},
		{"/docs/index.txt", "/docs/", "/"},
		{"/index.php", "/ /index", "/docs/"},
		{"/docs/Default.aspx", "/docs/ /docs/default", "/"},
		{"/report.html", "/report /report/ /Report /report;v=1 /report.", "/ /rep /reports /report.css /report/a"},
		{"/v1.2.htm", "/v1.2", "/v1"},
		{"/report.pdf", "/report.pdf", "/report /report/"},
		{"/index.xml", "/index.xml", "/"},
		{"/de", "/de/a", "/"},
	} {
		for want, paths := range map[int]string{http.StatusUnauthorized: c.guarded, http.StatusOK: c.public} {
			for path := range strings.FieldsSeq(paths) {
				if got := statusBehind(t, anything, c.prefix, path); got != want {
					t.Errorf("with %s guarded, %s gives %d, want %d", c.prefix, path, got, want)
				}
			}
		}
	}
}

func TestAFolderKeepsAPublicPageBesideAGuardedFileOfItsName(t *testing.T) {
	folder := Folder{Dir: filesNamed(t, "report.html", "report/index.html")}
	if got := statusBehind(t, folder, "/report.html", "/report/"); got != http.StatusOK {
		t.Errorf("got %d", got)
	}
}

func TestAGuardedFileThatTheUpstreamChoseIsNotPublic(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Location", r.FormValue("chosen"))
		io.WriteString(w, "the report")
	}))
	defer upstream.Close()
	for _, base := range []string{"", "/blog"} {
		proxy, err := Proxy(upstream.URL+base, "https://news.example", upstream.Client().Transport)
		if err != nil {
			t.Fatal(err)
		}
		for chosen, want := range map[string]int{
			"report.pdf": 404, base + "/a/report.pdf": 404, "https://news.example/a/report.pdf": 404,
			"": 200, "report.txt": 200, "https://other.example/a/report.pdf": 200,
		} {
			if got := statusBehind(t, proxy, "/a/report.pdf", "/a/report?chosen="+chosen); got != want {
				t.Errorf("%q under %q gives %d, want %d", chosen, base, got, want)
			}
		}
	}
}
