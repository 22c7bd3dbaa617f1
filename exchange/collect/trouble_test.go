package collect_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// auditLater is audit once every report is overdue.
func (w *world) auditLater(folder string) *loopback.Audit {
	w.Helper()
	must(0, w.Service.Drain(w.Context()))
	w.clock.Advance(2 * time.Hour)
	return w.audit(folder)
}

// onPage has the origin answer the first request for a page through trouble.
func (w *world) onPage(trouble loopback.Interceptor) {
	var done atomic.Bool
	w.Origin.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/articles/") && !done.Swap(true) {
			trouble(reply, r, next)
		} else {
			next.ServeHTTP(reply, r)
		}
	})
}

func (w *world) runKeeper() {
	ctx, stop := context.WithCancel(w.Context())
	stopped := make(chan error)
	go func() { stopped <- w.keeper().RunWorkspace(ctx, w.dir) }()
	w.Cleanup(func() {
		stop()
		<-stopped
	})
}

func unavailable(reply http.ResponseWriter, _ *http.Request, _ http.Handler) {
	reply.WriteHeader(http.StatusBadGateway)
}

var forAMonth = loopback.Options{Profile: storage.Profile, Delegated: true}

func TestADeliveryThatNeverArrivedIsReportedAndTriedAgain(t *testing.T) {
	for name, lose := range map[string]func(http.ResponseWriter){
		"a dropped connection": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"a proxy's error":      func(reply http.ResponseWriter) { reply.WriteHeader(http.StatusBadGateway) },
		"half a body": func(reply http.ResponseWriter) {
			reply.Header().Set("Content-Length", "99")
			io.WriteString(reply, "half")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, forAMonth)
			w.config.Retry = time.Minute
			w.onPage(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
				next.ServeHTTP(httptest.NewRecorder(), r)
				lose(reply)
			})
			audit := w.auditLater(w.gives("/articles/a", collect.Collected).Folder)
			equal(w, "deliveries and the client's reports", [2]int{audit.Deliveries.Sent, audit.Reports.Client}, [2]int{2, 4})
		})
	}
}

func TestAPageThatTheSiteLacksIsNeitherReportedNorTriedAgain(t *testing.T) {
	w := newWorld(t, forAMonth)
	w.config.Retry = time.Minute
	audit := w.auditLater(w.gives("/articles/absent", collect.Failed).Folder)
	equal(w, "admissions and the client's reports", [2]int{audit.Deliveries.Admitted, audit.Reports.Client}, [2]int{1, 0})
}

func TestAnOutageIsWaitedOutOnceAndNotForEachURL(t *testing.T) {
	w := newWorld(t, forAMonth)
	w.config.Retry, w.config.Jobs = 50*time.Millisecond, 1
	w.Provider.Intercept(unavailable)
	w.collect("/articles/a", "/articles/b", "/articles/c")
	// On a busy machine the time may be up before the first URL's second attempt.
	if asked := w.Provider.Requests(); asked > 4 {
		t.Errorf("the service was asked %d times, want at most twice for the first URL and once for each other", asked)
	}
}

func TestAPageThatIsTooLargeIsReportedAndNotDownloadedAgain(t *testing.T) {
	w := newWorld(t, forAMonth)
	var result collect.Result
	for range 2 {
		result = w.gives("/articles/large", collect.Failed)
		w.says(result.Err, "at most 16 MiB")
		equal(w, "admissions", w.auditLater(result.Folder).Deliveries.Admitted, 1)
		w.clock.Advance(24 * time.Hour)
	}
	equal(w, "agreements", w.agreements(), 1)
}

func TestAWaitingRetrievalIsCountedAndSentByEitherProcess(t *testing.T) {
	drainers := map[string]func(*world){
		"custody run": (*world).runKeeper,
		"collect":     func(w *world) { w.gives("/articles/other", collect.Collected) },
		"agent flush": func(w *world) { must(collect.Flush(w.Context(), w.dir, w.Service.Client)) },
	}
	for name, drain := range drainers {
		for _, stores := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " ", stores), func(t *testing.T) {
				options := forAMonth
				options.Profile.Storage = stores
				w := newWorld(t, options)
				w.onPage(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
					answer := httptest.NewRecorder()
					next.ServeHTTP(answer, r)
					w.Provider.Intercept(unavailable)
					reply.Write(answer.Body.Bytes())
				})
				folder := w.gives("/articles/a", collect.Failed).Folder
				place := custody.Place{Agreement: folder}
				pending := func() int { return must(custody.CountOutbox(folder, w.clock.Now())).Pending }
				if stores {
					executor := must(w.keeper().Open(place))
					equal(w, "pending", must(executor.Status()).Reports.Pending, 3)
					executor.Close()
				}
				equal(w, "the outbox", pending(), 1)
				w.Provider.Intercept(nil)
				drain(w)
				w.eventually("the reports", func() bool { return pending() == 0 && !place.HasUnsent() })
				w.auditLater(folder)
			})
		}
	}
}

// dying is a transport whose caller stops for good once a page has been delivered.
type dying struct{ next http.RoundTripper }

func (d dying) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(r)
	if err == nil && strings.HasPrefix(r.URL.Path, "/articles/") {
		response.Body.Close()
		runtime.Goexit()
	}
	return response, err
}

func TestAFetchThatAKillCutOffIsReportedButNeverLate(t *testing.T) {
	for wait, reports := range map[time.Duration]int{time.Minute: 1, 2 * time.Hour: 0} {
		t.Run(wait.String(), func(t *testing.T) {
			w := newWorld(t, forAMonth)
			w.config.Client = must(agent.New(agent.Config{
				Credential: w.Service.Agent.Credential, Key: w.Service.Agent.Key, Clock: w.clock.Now,
				HTTP: &http.Client{Transport: dying{w.HTTP.Transport}},
			}))
			equal(w, "results", len(w.collect("/articles/a")), 0)
			folder := must(filepath.Glob(filepath.Join(w.dir, "agreements", "*")))[0]
			w.clock.Advance(wait)
			w.runKeeper()
			w.eventually("the outbox", func() bool { return len(must(agent.Outbox(folder))) == 0 })
			audit := must(w.Service.Audit(t.Context(), must(w.Service.Client.Open(folder))))
			equal(w, "the client's reports", audit.Reports.Client, reports)
		})
	}
}

func TestAnUnchangedPageKeepsItsCopyAcrossAgreements(t *testing.T) {
	for _, etag := range []string{"", `"1"`} {
		t.Run("etag "+etag, func(t *testing.T) {
			w := newWorld(t, forAMonth)
			var bodies atomic.Int32
			w.Protect(w.Service.Guard, http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
				if etag != "" && r.Header.Get("If-None-Match") == etag {
					reply.WriteHeader(http.StatusNotModified)
					return
				}
				reply.Header().Set("ETag", etag)
				bodies.Add(1)
				io.WriteString(reply, r.UserAgent())
			}))
			w.config.Request.Access = time.Hour
			first := w.gives("/articles/a", collect.Collected)
			for _, w.config.Refresh = range []bool{true, true, false} {
				w.auditLater(first.Folder)
				again := w.gives("/articles/a", collect.Kept)
				equal(w, "the copy and its folder", again.Copy.ID+again.Folder, first.Copy.ID+first.Folder)
			}
			equal(w, "agreements and copies", [2]int{w.agreements(), len(w.copyFiles())}, [2]int{3, 1})
			equal(w, "bodies", bodies.Load(), map[string]int32{"": 3, `"1"`: 1}[etag])
			equal(w, "the user agent", w.read("/articles/a"), "odexa-evidence")

			for _, place := range must(custody.Find(w.dir, "/articles/a")) {
				executor := must(w.keeper().Open(place))
				must(executor.ReleaseAll())
				executor.Close()
			}
			w.gives("/articles/a", collect.Collected)
		})
	}
}

func TestWhatAnEarlierAgreementNoLongerAllowsIsNotKept(t *testing.T) {
	// The copy's retention ends, and no keeper deletes it; or the time for using a page that was not stored ends.
	for name, options := range map[string]loopback.Options{"a copy": storage, "a page": {Delegated: true}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, options)
			w.Protect(w.Service.Guard, http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
				reply.Header().Set("ETag", `"1"`)
				http.ServeContent(reply, r, "", time.Time{}, strings.NewReader("High water"))
			}))
			w.config.Refresh, w.config.Request.Access, w.config.Request.Use = true, time.Minute, time.Hour
			if options.Profile.Storage {
				w.config.Request.Use = 24 * time.Hour
			}
			first := w.gives("/articles/a", collect.Collected)
			w.clock.Advance(10 * time.Minute)
			equal(w, "the folder", w.gives("/articles/a", collect.Kept).Folder, first.Folder)
			w.clock.Advance(time.Hour)
			w.gives("/articles/a", collect.Collected)
		})
	}
}

func TestAPageThatChangesBackKeepsItsFirstDeadline(t *testing.T) {
	w := newWorld(t, storage)
	w.config.Refresh = true
	first := w.gives("/articles/a", collect.Collected)
	var last collect.Result
	for _, edition := range []int32{1, 0} {
		w.clock.Advance(time.Minute)
		w.edition.Store(edition)
		last = w.gives("/articles/a", collect.Collected)
	}
	equal(w, "the deadline", last.Copy.Deadline, first.Copy.Deadline)
}

func TestTheOriginsHistoryIsKeptOnceAWorkspace(t *testing.T) {
	w := newWorld(t, storage)
	w.config.Jobs = 1
	collectAnew := func(url string) {
		w.config.Client = must(w.Service.ClientOf(w.Service.Agent))
		w.audit(w.gives(url, collect.Collected).Folder)
	}
	collectAnew("/articles/a")
	for range 10 {
		must(w.Site.Renew())
	}
	collectAnew("/articles/b")
	var current, numbered atomic.Int32
	w.Origin.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.UserAgent() == "odexa-evidence" && r.URL.Path == "/odexa-service.json" {
			current.Add(1)
		} else if r.UserAgent() == "odexa-evidence" && strings.HasPrefix(r.URL.Path, "/odexa-service/") {
			numbered.Add(1)
		}
		next.ServeHTTP(reply, r)
	})
	collectAnew("/articles/c")
	equal(w, "fetches of an earlier revision", numbered.Load(), 0)
	equal(w, "checks of the authority: to agree with a token, and to report", current.Load(), 2)
	equal(w, "revisions", len(must(os.ReadDir(filepath.Join(w.dir, "authority")))), 12)
	equal(w, "other histories", len(must(filepath.Glob(filepath.Join(w.dir, "agreements", "*", "authority")))), 0)
}

func TestCopiesThatNoKeeperWatchesAreWarnedOf(t *testing.T) {
	w := newWorld(t, storage)
	var warnings []error
	w.config.Warn = func(err error) { warnings = append(warnings, err) }
	w.gives("/articles/a", collect.Collected)
	w.says(warnings[0], "1 copy that nothing will delete")
	w.runKeeper()
	w.eventually("the keeper", func() bool { return must(custody.Unwatched(w.dir)) == 0 })
	w.gives("/articles/b", collect.Collected)
	equal(w, "warnings", len(warnings), 1)
}

func TestAnInterruptEndsTheWaitForTheRate(t *testing.T) {
	w := newWorld(t, storage)
	w.config.Rate = 1e-6
	var urls []string
	for page := range 3 {
		urls = append(urls, "/articles/"+strconv.Itoa(page))
	}
	// A turn that would come after the deadline must not pass for the end of the run.
	ctx, interrupt := context.WithTimeout(t.Context(), time.Hour)
	results := 0
	err := collect.Run(ctx, w.dir, urls, w.config, func(collect.Result) {
		results++
		time.AfterFunc(50*time.Millisecond, interrupt)
	})
	interrupt()
	equal(w, "the error", err, context.Canceled)
	equal(w, "results and agreements", [2]int{results, w.agreements()}, [2]int{1, 1})
}

func TestWhatIsNotSyncedCanBeLostInAPowerCut(t *testing.T) {
	w := newWorld(t, storage)
	first := w.gives("/articles/a", collect.Collected)
	for _, zeros := range []int{0, 14} {
		for _, name := range []string{"format", "custody/schedule"} {
			must(0, os.WriteFile(filepath.Join(first.Folder, name), make([]byte, zeros), 0o600))
		}
		equal(w, "the copy", w.gives("/articles/a", collect.Kept).Copy.ID, first.Copy.ID)
	}
	schedule := must(os.ReadFile(filepath.Join(first.Folder, "custody/schedule")))
	equal(w, "that the schedule is back", strings.Contains(string(schedule), first.AgreementID), true)
	w.audit(first.Folder)
}

func TestAKeeperAndACollectorCanMakeAWorkspaceAtOnce(t *testing.T) {
	for range 200 {
		dir := t.TempDir()
		var both errgroup.Group
		for range 2 {
			both.Go(func() error {
				_, err := workspace.Create(dir)
				workspace.MarkWatched(dir)()
				return err
			})
		}
		if err := both.Wait(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnAgreementThatEndsWhileItsPageWaitsIsReplaced(t *testing.T) {
	for name, end := range map[string]func(*world){
		"the time for use": func(w *world) { w.clock.Advance(time.Minute) },
		"access":           func(w *world) { w.clock.Advance(11 * time.Minute) },
		"the policy":       func(w *world) { must(0, w.SetPolicy(w.Rule())) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, loopback.Options{Delegated: true})
			w.config.Jobs, w.config.Request.Access, w.config.Request.Use = 2, 10*time.Minute, time.Minute
			if name == "access" {
				w.config.Request.Use = time.Hour
			}
			urls := []string{"/articles/a", "/articles/b", "/articles/c", "/articles/d", "/articles/e"}
			// The first two pages hold both jobs until all are agreed, and those agreements have ended.
			var downloads atomic.Int32
			ended := make(chan struct{})
			w.Protect(w.Service.Guard, http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
				reply.(http.Flusher).Flush()
				if downloads.Add(1) == 2 {
					for w.agreements() < len(urls) {
						time.Sleep(time.Millisecond)
					}
					time.Sleep(50 * time.Millisecond)
					end(w)
					close(ended)
				}
				<-ended
			}))
			for url, result := range w.collect(urls...) {
				equal(w, fmt.Sprint(url, " (", result.Err, ")"), result.Outcome, collect.Collected)
			}
			equal(w, "the downloads", downloads.Load(), 5)
			equal(w, "the agreements", w.agreements(), 8)
			for _, folder := range must(workspace.Workspace(w.dir).Folders()) {
				w.audit(folder)
			}
		})
	}
}
