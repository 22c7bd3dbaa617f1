package collect_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func (w *world) says(err error, want string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		w.Fatalf("the error is %v, want one that says %q", err, want)
	}
}

func TestEachURLHasOneAgreementAndOneFailureStopsNoOther(t *testing.T) {
	w := newWorld(t, storage)
	const physics = "/articles/Tide_(physics).html"
	want := map[string]collect.Outcome{
		physics: collect.Collected, w.Origin.URL + "/articles/Tide_%28physics%29.html#top": collect.Collected,
		"/articles/Ebbe und Flüt?page=2": collect.Collected, "/articles/moved": collect.Redirected,
		"/articles/absent": collect.Failed, "/articles/large": collect.Failed,
		"/private/a": collect.Failed, "https://other.invalid/articles/a": collect.Failed, "url": collect.Failed,
		"/articles/a\tA title": collect.Failed,
	}
	for range 2 {
		results := w.collect(slices.Collect(maps.Keys(want))...)
		for url, outcome := range want {
			if results[url].Outcome != outcome {
				t.Fatalf("%s: %+v, want %s", url, results[url], outcome)
			}
			if outcome == collect.Collected {
				want[url] = collect.Kept
			}
		}
		equal(w, "the redirect", results["/articles/moved"].RedirectTo, w.Origin.URL+"/articles/a")
		w.says(results["/articles/large"].Err, "custody register")
		equal(w, "agreements", w.agreements(), 5)
		equal(w, "copies", len(w.copyFiles()), 2)
		equal(w, "reports", w.audit(results[physics].Folder).Reports.Client, 3)
	}
	_, content, err := w.keeper().ReadURL(w.dir, w.Origin.URL+physics)
	equal(w, "the page", string(must(content, err)), physics)
}

func TestAPasswordInAURLIsNotRepeated(t *testing.T) {
	w := newWorld(t, storage)
	results := w.collect("https://name:hunter2@news.invalid/a", "name:hunter2@news.invalid/b")
	if text := fmt.Sprint(results); len(results) != 2 || strings.Contains(text, "hunter2") {
		t.Fatal(text)
	}
}

func TestAfterAPolicyChangeItAgreesAfreshUnderTheNamedTermsOnly(t *testing.T) {
	w := newWorld(t, storage)
	first := w.gives("/articles/a", collect.Collected)
	must(0, w.SetPolicy(w.Rule()))
	w.gives("/articles/a", collect.Kept)

	named := w.config.TermsDigest
	w.config.TermsDigest = wire.DigestOf([]byte("other terms")).String()
	w.says(w.gives("/articles/a", collect.Failed).Err, "nothing was signed")
	w.config.TermsDigest = named
	w.gives("/articles/a", collect.Kept)
	equal(w, "agreements", w.agreements(), 1)

	w.config.Refresh = true
	equal(w, "the unchanged page's copy", w.gives("/articles/a", collect.Kept).Copy.ID, first.Copy.ID)
	w.edition.Add(1)
	second := w.gives("/articles/a", collect.Collected)
	equal(w, "agreements", w.agreements(), 2)
	w.audit(first.Folder)
	newest, _, err := w.keeper().ReadURL(w.dir, "/articles/a")
	equal(w, "the copy that is read", must(newest, err).ID, second.Copy.ID)
}

func TestARefreshDoesNotRestartRetention(t *testing.T) {
	w := newWorld(t, storage)
	first := w.gives("/articles/a", collect.Collected)
	w.clock.Advance(time.Minute)
	w.config.Refresh = true
	equal(w, "the copy", w.gives("/articles/a", collect.Kept).Copy.ID, first.Copy.ID)
	equal(w, "reports", w.audit(first.Folder).Reports.Client, 4)
}

func TestARevokedOrVoidAgreementIsReplacedOnlyOnRequest(t *testing.T) {
	w := newWorld(t, storage)
	revoked, void := w.gives("/articles/a", collect.Collected), w.gives("/articles/b", collect.Collected)
	must(must(w.Service.Client.Open(revoked.Folder)).Revoke(t.Context()))
	must(0, os.WriteFile(filepath.Join(void.Folder, "terms.txt"), nil, 0o600))
	w.config.Refresh = true
	w.edition.Add(1)
	for _, url := range []string{"/articles/a", "/articles/b"} {
		w.config.AgreeAgain = false
		w.says(w.gives(url, collect.Failed).Err, "--agree-again")
		w.config.AgreeAgain = true
		w.gives(url, collect.Collected)
	}
	equal(w, "agreements", w.agreements(), 4)
}

func TestALostAnswerCostsNoAgreementAndNoReport(t *testing.T) {
	for _, route := range []string{"agreements", "events"} {
		t.Run(route, func(t *testing.T) {
			w := newWorld(t, storage)
			w.Provider.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
				if !strings.HasSuffix(r.URL.Path, route) {
					next.ServeHTTP(reply, r)
					return
				}
				next.ServeHTTP(httptest.NewRecorder(), r)
				http.Error(reply, `{"code":"GatewayTimeout"}`, http.StatusGatewayTimeout)
			})
			w.gives("/articles/a", collect.Failed)
			w.Provider.Intercept(nil)
			w.clock.Advance(10 * time.Minute) // the offer has expired
			result := w.collect("/articles/a")["/articles/a"]
			equal(w, "the error", result.Err, nil)
			equal(w, "agreements", w.agreements(), 1)
			equal(w, "reports", w.audit(result.Folder).Reports.Client, 3)
		})
	}
}

func TestAReportThatWaitsIsFlushedWithoutItsURL(t *testing.T) {
	w := newWorld(t, loopback.Options{Delegated: true, Profile: wire.Profile{Asset: true}})
	w.Protect(w.Service.Guard, http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		w.Provider.Intercept(func(reply http.ResponseWriter, _ *http.Request, _ http.Handler) {
			reply.WriteHeader(http.StatusBadGateway)
		})
		reply.Write([]byte(loopback.Content))
	}))
	w.config.OutDir = filepath.Join(t.TempDir(), "pages")
	result := w.gives(w.Resource, collect.Failed)
	equal(w, "the file", string(must(os.ReadFile(result.File))), loopback.Content)
	w.Provider.Intercept(nil)
	equal(w, "sent", len(must(collect.Flush(t.Context(), w.dir, w.Service.Client))), 1)
	w.gives(w.Resource, collect.Kept)
	equal(w, "reports", w.audit(result.Folder).Reports.Client, 1)
}

func TestALongRetryAfterQuietsEveryJob(t *testing.T) {
	w := newWorld(t, storage)
	var asked atomic.Int32
	w.Provider.Intercept(func(reply http.ResponseWriter, _ *http.Request, _ http.Handler) {
		asked.Add(1)
		reply.Header().Set("Retry-After", "3600")
		api.WriteProblem(reply, api.RateLimited.Because("slow down"))
	})
	w.config.Jobs = 1
	for _, result := range w.collect("/articles/a", "/articles/b", "/articles/c") {
		w.says(result.Err, "try again in 1h")
	}
	equal(w, "requests", asked.Load(), 1)
}

func TestNothingIsSignedForWhatCannotBeKept(t *testing.T) {
	w := newWorld(t, storage)
	rule := w.Rule()
	rule.Allow.RetentionSeconds = 0
	must(0, w.SetPolicy(rule))
	w.says(w.gives("/articles/a", collect.Failed).Err, "retention_seconds is 0")
	equal(w, "agreements", w.agreements(), 0)

	w.config.Client = must(w.Service.ClientOf(must(w.Service.Provision(t.Context(), "other", exchange.Agent))))
	w.says(collect.Run(t.Context(), w.dir, nil, w.config, nil), "a workspace of its own")
}

func TestOneKeeperServesAWorkspaceAsItGrows(t *testing.T) {
	options := storage
	options.Retention = 36 * time.Hour
	w := newWorld(t, options)
	results := w.collect("/articles/a", "/articles/b")
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- w.keeper().RunWorkspace(ctx, w.dir) }()
	defer func() {
		stop()
		equal(w, "the error", <-stopped, nil)
	}()
	maps.Copy(results, w.collect("/articles/c", "/articles/damaged"))
	acknowledged := func(want int) func() bool {
		return func() bool {
			for _, result := range results {
				if strings.Count(string(must(os.ReadFile(filepath.Join(result.Folder, "kept.jsonl")))), "\n") != want {
					return false
				}
			}
			return true
		}
	}
	w.clock.Advance(24 * time.Hour)
	w.eventually("the checkpoints", acknowledged(4))

	journal := must(os.OpenFile(filepath.Join(results["/articles/damaged"].Folder, "custody", "journal"), os.O_WRONLY,
		0))
	must(journal.WriteString("damage"))
	journal.Close()
	delete(results, "/articles/damaged")
	w.clock.Advance(12*time.Hour - 2*time.Second)
	w.eventually("the deletions", func() bool { return len(w.copyFiles()) == 0 })
	w.eventually("the ends", acknowledged(5))
	for _, result := range results {
		equal(w, "retention", w.audit(result.Folder).Storage.Retention, "within")
	}
	_, _, err := w.keeper().ReadURL(w.dir, "/articles/a")
	w.says(err, "has been deleted")
}

func TestAListIsReadAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{
		"/a\n/é\n", "\uFEFF/a\r\n\r\n# a note\r\n  /é\t", "\xff\xfe/\x00a\x00\r\x00/\x00\xe9\x00",
	} {
		if urls, err := collect.ReadList(strings.NewReader(text), "urls"); err != nil ||
			!slices.Equal(urls, []string{"/a", "/é"}) {
			t.Errorf("%q gives %q, %v", text, urls, err)
		}
	}
	for text, want := range map[string]string{
		"/a\n/\xe9": "line 2 of urls is not UTF-8", "/\x00a\x00": "is not UTF-8", "\n# none\n": "names no URL",
		"-----BEGIN PRIVATE KEY-----\nMIGH":           "holds a key",
		`{"origin":"https://a.example","secret":"s"}`: "holds a key",
	} {
		if _, err := collect.ReadList(strings.NewReader(text), "urls"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
