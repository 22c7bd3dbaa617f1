package custody_test

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/exchange/gateway"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

var (
	seeds     = flag.Int("seeds", rounds.Of(2, 5), "how many months the simulation of an honest crawler plays")
	firstSeed = flag.Int("first-seed", 1, "the seed of the first")
)

const (
	day            = 24 * time.Hour
	reportDeadline = time.Hour
)

// The kinds of trouble. Each lasts for less than the deadline for reports.
const (
	droppedConnections = "dropped connections"
	serviceRestart     = "a restart of the service"
	gatewayRestart     = "a restart of the gateway and origin"
	crawlerRestart     = "a kill of the crawler"
	crawlerDiskFull    = "a full disk at the crawler"
	serverDiskFull     = "a full disk at the servers"
	restore            = "a restore"
)

var troubles = []string{
	droppedConnections, serviceRestart, gatewayRestart, crawlerRestart, crawlerDiskFull, serverDiskFull,
}

// The seed fixes the site, the terms, and the kind, time and length of each trouble. Which of several requests at once
// is dropped is left to the scheduler.
func TestAnHonestCrawlerComesOutClean(t *testing.T) {
	if testing.Short() {
		*seeds = min(*seeds, 1)
	}
	// A limit on the size of files stands in for a full disk, and holds for a whole process.
	const variable = "CUSTODY_TEST_SIMULATING"
	if os.Getenv(variable) == "" {
		t.Parallel()
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v",
			fmt.Sprint("-seeds=", *seeds), fmt.Sprint("-first-seed=", *firstSeed))
		child.Env = append(os.Environ(), variable+"=1")
		output, err := child.CombinedOutput()
		if t.Logf("%s", output); err != nil {
			t.Fatal(err)
		}
		return
	}
	tally := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newMonth(t, uint64(seed), tally)
			m.play()
			m.audit()
		})
	}
	for _, what := range slices.Sorted(maps.Keys(tally)) {
		t.Log(tally[what], what)
	}
}

// month is one seed's world: a daily `collect --refresh` beside `custody run`, with real servers and a fake clock.
type month struct {
	*testing.T
	*loopback.Deployment
	random *rand.Rand
	clock  *loopback.Clock
	tally  map[string]int
	dir    string
	access time.Duration
	urls   []string

	client *agent.Client
	poll   func(context.Context) []time.Time
	// deletions are the moments at which the keeper is due to delete a copy, or to report that.
	deletions []time.Time
	backup    string
	// keepsAll says that no restore has gone without the kept records.
	keepsAll bool

	mu       sync.Mutex
	drops    *rand.Rand
	editions map[string]int
	// trouble holds until troubleEnds, once requestsBefore more requests of the crawler's have gone out.
	trouble        string
	troubleEnds    time.Time
	requestsBefore int
	serving        int // requests that a server is at work on
	isCrawling     bool
}

func newMonth(t *testing.T, seed uint64, tally map[string]int) *month {
	m := &month{
		T: t, random: rand.New(rand.NewPCG(seed, 1)), drops: rand.New(rand.NewPCG(seed, 2)), clock: new(loopback.Clock),
		tally: tally, dir: filepath.Join(t.TempDir(), "crawl"), editions: map[string]int{}, keepsAll: true,
		urls: []string{"/articles/tagged", "/articles/plain"},
	}
	m.access = []time.Duration{time.Hour, 4 * day, 40 * day}[m.random.IntN(3)]
	if m.random.IntN(3) == 0 {
		m.urls = append(m.urls, "/articles/large")
	}
	m.Deployment = must(loopback.Start(t.Context(), t.TempDir(), loopback.Options{
		Profile: wire.Profile{Storage: true}, Delegated: true, Clock: m.clock.Now, ReportDeadline: reportDeadline,
		Retention: day + m.upTo(5*day),
	}))
	t.Cleanup(func() { m.Close() })
	m.Protect(m.Service.Guard, http.HandlerFunc(m.servePage))
	m.Provider.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		m.serve(w, r, m.Service.Handler, serviceRestart, restore)
	})
	m.Origin.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		m.serve(w, r, next, gatewayRestart)
	})
	must(workspace.Create(m.dir))
	m.startCrawler()
	return m
}

func (m *month) upTo(limit time.Duration) time.Duration {
	return time.Duration(m.random.Int64N(int64(limit/time.Second))) * time.Second
}

func (m *month) servePage(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	text := fmt.Sprint(r.URL.Path, m.editions[r.URL.Path])
	m.mu.Unlock()
	switch r.URL.Path {
	case "/articles/large":
		w.Header().Set("Content-Length", fmt.Sprint(custody.MaxCopyBytes+1))
		io.WriteString(w, text)
		return
	case "/articles/tagged":
		w.Header().Set("ETag", `"`+text+`"`)
	}
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
}

// has reports whether one of those troubles holds now.
func (m *month) has(kinds ...string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requestsBefore == 0 && slices.Contains(kinds, m.trouble)
}

func (m *month) dropsThis() bool {
	isDropping := m.has(droppedConnections)
	m.mu.Lock()
	defer m.mu.Unlock()
	return isDropping && m.drops.IntN(12) == 0
}

// atServer notes that a server begins or ends some work, and gives the process the disk of whoever is at work.
func (m *month) atServer(change int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serving += change
	var limit syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	limit.Cur = limit.Max
	if m.requestsBefore == 0 && (m.trouble == crawlerDiskFull && m.serving == 0 || m.trouble == serverDiskFull && m.serving > 0) {
		limit.Cur = 0
	}
	must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
}

func (m *month) serve(w http.ResponseWriter, r *http.Request, next http.Handler, downDuring ...string) {
	if m.has(downDuring...) || m.dropsThis() {
		panic(http.ErrAbortHandler)
	}
	// The answer is held back, so that it can be lost after the server has done its work.
	answer := httptest.NewRecorder()
	func() {
		m.atServer(1)
		defer m.atServer(-1)
		next.ServeHTTP(answer, r)
	}()
	if m.has(downDuring...) || m.dropsThis() {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	w.Write(answer.Body.Bytes())
}

// RoundTrip is the crawler's transport. Trouble can begin just as the answer to any of its requests arrives.
func (m *month) RoundTrip(r *http.Request) (*http.Response, error) {
	if m.has(crawlerRestart) {
		return nil, errors.New("the process is dead")
	}
	response, err := m.HTTP.Transport.RoundTrip(r)
	// The authority and the policy are fetched by goroutines that the others share.
	if !strings.HasPrefix(r.URL.Path, "/odexa") {
		m.mu.Lock()
		m.requestsBefore = max(0, m.requestsBefore-1)
		isCrawling := m.isCrawling
		m.mu.Unlock()
		m.atServer(0)
		if isCrawling && m.has(crawlerRestart) {
			if err == nil {
				response.Body.Close()
			}
			runtime.Goexit()
		}
	}
	if err == nil && m.dropsThis() {
		response.Body.Close()
		response.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
	}
	return response, err
}

func (m *month) newClient() {
	party := m.Service.Agent
	m.client = must(agent.New(agent.Config{
		Credential: party.Credential, Key: party.Key, HTTP: &http.Client{Transport: m}, Clock: m.clock.Now,
	}))
}

func (m *month) startCrawler() {
	m.newClient()
	client := func() (*agent.Client, error) { return m.client, nil }
	m.poll = custody.Keeper{Client: client, Options: custody.Options{Clock: m.clock.Now}}.Stepwise(m.dir)
}

func (m *month) crawl() {
	request := m.Request()
	request.Access = m.access
	config := collect.Config{
		Client: m.client, Request: request, TermsDigest: wire.DigestOf([]byte(loopback.Terms)).String(),
		Clock: m.clock.Now, Jobs: 1, Retry: -1, Refresh: true, AgreeAgain: true,
	}
	m.set(func() { m.isCrawling = true })
	for _, url := range m.urls {
		if m.has(crawlerRestart) {
			break
		}
		// A kill ends the goroutine that it meets, which must not be the test's.
		var process sync.WaitGroup
		process.Go(func() {
			collect.Run(m.Context(), m.dir, []string{url}, config, func(result collect.Result) {
				m.tally["pages "+string(result.Outcome)]++
			})
		})
		process.Wait()
	}
	m.set(func() { m.isCrawling, m.requestsBefore = false, 0 })
}

func (m *month) set(change func()) {
	m.mu.Lock()
	change()
	m.mu.Unlock()
	m.atServer(0)
}

// work lets the gateway and the keeper do what is due now.
func (m *month) work() {
	if !m.has(gatewayRestart) {
		m.atServer(1)
		m.Service.Drain(m.Context())
		m.atServer(-1)
	}
	// A folder is noticed, read, worked on and reported in successive polls.
	for range 4 {
		if !m.has(crawlerRestart) {
			m.deletions = m.poll(m.Context())
		}
	}
}

// passUntil moves the clock on, and stops at each deletion and at the end of a trouble.
func (m *month) passUntil(end time.Time) {
	for now := m.clock.Now(); now.Before(end); now = m.clock.Now() {
		step := 3 * time.Hour
		if m.trouble != "" {
			step = min(10*time.Minute, m.troubleEnds.Sub(now))
		} else if now.Before(m.troubleEnds.Add(time.Minute)) {
			step = 5 * time.Second
		}
		for _, at := range append(m.deletions, end) {
			if at.After(now) {
				step = min(step, at.Sub(now))
			}
		}
		m.clock.Advance(step)
		if m.trouble != "" && !m.clock.Now().Before(m.troubleEnds) {
			m.endTrouble()
		}
		m.work()
	}
}

func (m *month) play() {
	began, restoreDay := m.clock.Now(), 2+m.random.IntN(27)
	for today := range 30 {
		crawlAt := began.Add(time.Duration(today)*day + 12*time.Hour + m.upTo(time.Hour))
		m.set(func() {
			for _, url := range m.urls {
				if m.random.IntN(3) == 0 {
					m.editions[url] = m.random.IntN(3)
				}
			}
		})
		if today == restoreDay {
			m.playRestore(crawlAt)
		} else {
			m.playDay(crawlAt)
		}
		m.passUntil(began.Add(time.Duration(today+1) * day))
	}
	m.passUntil(m.clock.Now().Add(m.Retention + 2*reportDeadline))
}

// playDay has one trouble, which begins during the crawl or shortly before a deletion.
func (m *month) playDay(crawlAt time.Time) {
	kind, length := troubles[m.random.IntN(len(troubles))], time.Second+m.upTo(reportDeadline-time.Minute)
	isToday := func(at time.Time) bool { return at.Sub(crawlAt).Abs() < 9*time.Hour }
	if i := slices.IndexFunc(m.deletions, isToday); i >= 0 && m.random.IntN(2) == 0 {
		// The crawl is left out, so that the trouble need not come before it.
		m.passUntil(m.deletions[i].Add(reportDeadline*time.Duration(m.random.IntN(2)) - m.upTo(length)))
		m.beginTrouble(kind, length, 0)
		return
	}
	m.passUntil(crawlAt)
	m.beginTrouble(kind, length, m.random.IntN(10))
	m.crawl()
	m.work()
	// An operator may run it again.
	if m.random.IntN(3) == 0 {
		m.passUntil(m.troubleEnds.Add(m.upTo(reportDeadline)))
		m.crawl()
	}
}

// playRestore loses the service's store. Last night's backup is made whole from the kept records; one that is only
// minutes old may do without them.
func (m *month) playRestore(crawlAt time.Time) {
	m.keepsAll = m.random.IntN(3) > 0
	if !m.keepsAll {
		m.passUntil(crawlAt)
	}
	m.backup = filepath.Join(m.TempDir(), "backup.db")
	must(0, m.Service.Store.Backup(m.Context(), m.backup))
	m.passUntil(crawlAt)
	m.crawl()
	m.passUntil(crawlAt.Add(time.Second + m.upTo(reportDeadline/4)))
	m.beginTrouble(restore, time.Second+m.upTo(reportDeadline/2), 0)
}

func (m *month) beginTrouble(kind string, length time.Duration, afterRequests int) {
	m.tally["times "+kind]++
	m.set(func() { m.trouble, m.troubleEnds, m.requestsBefore = kind, m.clock.Now().Add(length), afterRequests })
}

func (m *month) endTrouble() {
	s, kind := m.Service, m.trouble
	m.set(func() { m.trouble = "" })
	switch kind {
	case serviceRestart:
		m.restartService(s.StorePath)
	case gatewayRestart:
		must(0, s.Guard.Close())
		s.Guard = must(gateway.Open(m.Context(), s.JournalPath,
			gateway.Config{Credential: s.Gateway.Credential, Key: s.Gateway.Key, HTTP: m.HTTP, Clock: m.clock.Now}))
		m.Protect(s.Guard, http.HandlerFunc(m.servePage))
	case crawlerRestart:
		m.startCrawler()
	case restore:
		m.restore()
	}
}

func (m *month) serviceConfig() service.Config {
	return service.Config{
		Keys: []crypto.Signer{m.Service.Key}, Terms: []byte(loopback.Terms), HTTP: m.HTTP, Clock: m.clock.Now,
	}
}

func (m *month) restartService(store string) {
	s := m.Service
	s.Handler.Close()
	must(0, s.Store.Close())
	s.StorePath, s.Store = store, must(service.Open(m.Context(), store))
	s.Handler = must(service.New(s.Store, m.serviceConfig()))
}

func (m *month) restore() {
	s, ctx := m.Service, m.Context()
	from, store := service.Recovery{Backup: m.backup}, filepath.Join(m.TempDir(), "restored.db")
	if m.keepsAll {
		var lines []byte
		must(0, gateway.ReadJournal(ctx, s.JournalPath, func(entry gateway.Entry) error {
			lines = append(append(lines, wire.Encode(entry)...), '\n')
			return nil
		}))
		must(0, os.WriteFile(m.backup+".jsonl", lines, 0o600))
		from.Kept = append(must(filepath.Glob(filepath.Join(m.dir, "agreements", "*", "kept.jsonl"))), m.backup+".jsonl")
	}
	must(service.Restore(ctx, store, from, m.serviceConfig()))
	m.restartService(store)
	for _, party := range []*loopback.Party{&s.Agent, &s.Gateway} {
		old := party.Credential
		client := service.Client{ID: old.ClientID, Role: old.Role, PrincipalID: old.PrincipalID, Key: &party.Key.PublicKey}
		must(0, s.Store.Provision(ctx, client, func(issued exchange.Credential) error {
			party.Credential = issued
			return nil
		}))
	}
	must(0, s.Guard.SetCredential(s.Gateway.Credential))
	m.newClient()
}

// audit exports and verifies every agreement that the service has.
func (m *month) audit() {
	keptPaths := map[string]string{}
	for _, folder := range must(workspace.Workspace(m.dir).Folders()) {
		if agreement, err := m.client.Open(folder); err == nil && m.keepsAll {
			keptPaths[agreement.Details().AgreementID] = agreement.KeptPath()
		}
	}
	var ids []string
	must(0, m.Service.Store.Agreements(m.Context(), service.AgreementFilter{}, func(a service.ListedAgreement) error {
		ids = append(ids, a.AgreementID)
		return nil
	}))
	copies := 0
	for _, id := range ids {
		audit := must(m.Service.AuditID(m.Context(), id, cmp.Or(keptPaths[id], os.DevNull)))
		crawlers := slices.DeleteFunc(slices.Clone(audit.Findings), func(f metrics.Finding) bool {
			return f.Kind == metrics.DeliveryUnreported
		})
		if len(crawlers)+len(audit.Gaps)+len(audit.Unresolved) > 0 || audit.Storage.Ended != audit.Storage.Copies {
			m.Errorf("%s: findings %+v, gaps %+v, unresolved %+v, storage %+v",
				id, crawlers, audit.Gaps, audit.Unresolved, audit.Storage)
		}
		copies += audit.Storage.Copies
		m.tally["reports"] += audit.Reports.Total
		m.tally["findings that are the gateway's"] += len(audit.Findings) - len(crawlers)
	}
	m.tally["agreements"] += len(ids)
	m.tally["copies"] += copies
	left := must(filepath.Glob(filepath.Join(m.dir, "agreements", "*", "custody", "*.copy")))
	if copies < 4 || len(left) > 0 {
		m.Errorf("the evidence has %d copies, and %d are still on disk", copies, len(left))
	}
}
