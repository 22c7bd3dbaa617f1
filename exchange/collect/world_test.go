package collect_test

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/scratch"
)

func init() { scratch.UseMemory() }

// world is a site whose every page holds its own path, on a clock that the test moves.
type world struct {
	*testing.T
	*loopback.Deployment
	clock  *loopback.Clock
	dir    string
	config collect.Config
	// edition is how many marks follow the path in a page.
	edition atomic.Int32
}

func newWorld(t *testing.T, options loopback.Options) *world {
	t.Parallel()
	w := &world{T: t, clock: new(loopback.Clock), dir: filepath.Join(t.TempDir(), "crawl")}
	options.Clock = w.clock.Now
	w.Deployment = must(loopback.Start(t.Context(), t.TempDir(), options))
	t.Cleanup(func() { w.Close() })
	w.Protect(w.Service.Guard, http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/articles/moved":
			http.Redirect(reply, r, "/articles/a", http.StatusMovedPermanently)
		case "/articles/absent":
			http.NotFound(reply, r)
		case "/articles/large":
			reply.Write(make([]byte, custody.MaxCopyBytes+1))
		default:
			io.WriteString(reply, r.URL.Path+strings.Repeat("!", int(w.edition.Load())))
		}
	}))
	w.config = collect.Config{
		Client: w.Service.Client, Request: w.Request(), TermsDigest: wire.DigestOf([]byte(loopback.Terms)).String(),
		Clock: w.clock.Now, Retry: -1,
	}
	return w
}

var storage = loopback.Options{Profile: wire.Profile{Storage: true}, Delegated: true, Retention: time.Hour}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func (w *world) collect(urls ...string) map[string]collect.Result {
	w.Helper()
	results := map[string]collect.Result{}
	if err := collect.Run(w.Context(), w.dir, urls, w.config, func(r collect.Result) { results[r.URL] = r }); err != nil {
		w.Fatal(err)
	}
	return results
}

// gives collects one URL, and requires an outcome.
func (w *world) gives(url string, outcome collect.Outcome) collect.Result {
	w.Helper()
	result := w.collect(url)[url]
	if result.Outcome != outcome {
		w.Fatalf("%s is %s (%v), want %s", url, result.Outcome, result.Err, outcome)
	}
	return result
}

func (w *world) keeper() custody.Keeper {
	return custody.Keeper{
		Client:  func() (*agent.Client, error) { return w.Service.Client, nil },
		Options: custody.Options{Clock: w.clock.Now, TakeTurns: time.Minute},
	}
}

func (w *world) agreements() int {
	count := 0
	if err := w.Service.Store.Agreements(w.Context(), service.AgreementFilter{}, func(service.ListedAgreement) error {
		count++
		return nil
	}); err != nil {
		w.Fatal(err)
	}
	return count
}

// audit allows no finding, no gap and nothing unresolved.
func (w *world) audit(folder string) *loopback.Audit {
	w.Helper()
	must(0, w.Service.Drain(w.Context()))
	audit := must(w.Service.Audit(w.Context(), must(w.Service.Client.Open(folder))))
	if len(audit.Findings)+len(audit.Gaps)+len(audit.Unresolved) > 0 {
		w.Fatalf("findings %+v, gaps %+v, unresolved %+v", audit.Findings, audit.Gaps, audit.Unresolved)
	}
	return audit
}

func (w *world) copyFiles() []string {
	return must(filepath.Glob(filepath.Join(w.dir, "agreements", "*", "custody", "*.copy")))
}

func (w *world) eventually(what string, has func() bool) {
	w.Helper()
	for begun := time.Now(); !has(); time.Sleep(20 * time.Millisecond) {
		if time.Since(begun) > time.Minute {
			w.Fatalf("still waiting for %s", what)
		}
	}
}
