package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/scratch"
)

// liveTest is a loopback deployment in which one server is a process of its own.
type liveTest struct {
	*testing.T
	*loopback.Deployment
}

func startLiveTest(t *testing.T) liveTest {
	t.Parallel()
	return startLiveTestIn(t, pgtest.Stores(t))
}

// startLiveTestIn takes [loopback.Options.NewStore].
func startLiveTestIn(t *testing.T, newStore func() string) liveTest {
	d, err := loopback.Start(t.Context(), scratch.Dir(t), loopback.Options{Delegated: true, NewStore: newStore})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return liveTest{t, d}
}

func (l liveTest) check(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l liveTest) run(args ...string) string {
	l.Helper()
	var output strings.Builder
	if code := runHere(l.Context(), args, nil, &output, &output); code != cmdutil.ExitSound {
		l.Fatalf("%v exited %d:\n%s", args, code, &output)
	}
	return output.String()
}

// startServer returns a proxy to the process, and a way to kill it outright.
func (l liveTest) startServer(args ...string) (proxy http.Handler, kill func()) {
	server := exec.Command(cmdutil.Name, append(args, "--json", "--listen", "127.0.0.1:0", "--ca", l.TLS.CA, "--tls-cert", l.TLS.Cert, "--tls-key", l.TLS.Key)...)
	stdout, err := server.StdoutPipe()
	l.check(errors.Join(err, server.Start()))
	kill = sync.OnceFunc(func() { server.Process.Kill(); server.Wait() })
	l.Cleanup(kill)
	line, _ := bufio.NewReader(stdout).ReadBytes('\n')
	started, err := wire.Decode[struct {
		Listening string `json:"listening"`
		URL       string `json:"url"`
	}](line)
	if err != nil {
		l.Fatalf("%v printed %s", args, line)
	}
	return &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "https", Host: started.Listening}) },
		Transport:    l.HTTP.Transport,
		ErrorLog:     log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}, kill
}

func TestEveryAcknowledgedReportSurvivesKillingTheService(t *testing.T) {
	l := startLiveTest(t)
	const clients, agreements = 32, 8
	each, kills := rounds.Of(4, 12), rounds.Of(3, 6)
	if testing.Short() {
		each, kills = 2, 2
	}
	s, dir := l.Service, t.TempDir()
	var made []*agent.Agreement
	for i := range agreements {
		party, err := s.Provision(t.Context(), fmt.Sprint("agent-", i), exchange.Agent)
		l.check(err)
		s.Client, err = s.ClientOf(party)
		l.check(err)
		agreement, err := s.Agree(t.Context(), filepath.Join(dir, fmt.Sprint(i)))
		l.check(err)
		made = append(made, agreement)
	}
	// From here on only the process has the store open, so each start recovers it.
	terms := filepath.Join(dir, "terms.txt")
	l.check(errors.Join(s.Close(), os.WriteFile(terms, []byte(loopback.Terms), 0o666)))
	var down sync.RWMutex // held while there is no service, so that clients wait and do not spin
	start := func() func() {
		proxy, kill := l.startServer("serve", "--store", s.StorePath, "--key", s.KeyFile, "--terms", terms)
		l.Provider.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { proxy.ServeHTTP(w, r) })
		return kill
	}
	kill := start()

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	acknowledged := make(chan struct{})
	var failures atomic.Int64
	for client := range clients {
		running.Go(func() {
			agreement := made[client%agreements]
			for range each {
				report, err := agreement.Sign(agent.Event{Action: "retrieve"})
				for err == nil {
					if _, err = agreement.Publish(ctx, report.JWS); err == nil {
						break
					} else if !api.Final(err) {
						failures.Add(1)
						down.RLock()
						err = ctx.Err()
						down.RUnlock()
					}
				}
				if err != nil {
					t.Error(err)
				}
				select {
				case acknowledged <- struct{}{}:
				case <-ctx.Done():
					return
				}
			}
		})
	}
	// The seed chooses after which acknowledgements the service dies, and how long after.
	random := rand.New(rand.NewPCG(6, 9))
	moments := random.Perm(clients * (each - 1))[:kills]
	for n := range clients * each {
		select {
		case <-acknowledged:
		case <-ctx.Done():
			t.Fatalf("only %d reports were acknowledged", n)
		}
		if slices.Contains(moments, n) {
			time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
			func() {
				down.Lock()
				defer down.Unlock()
				kill()
				kill = start()
			}()
		}
	}
	kill()
	if failures.Load() == 0 {
		t.Error("no kill cut off any request")
	}

	trust := filepath.Join(dir, "trust.json")
	l.run("trust", "fetch", l.Origin.URL, "--ca", l.TLS.CA, "--trust", trust)
	for i, agreement := range made {
		file, want := filepath.Join(dir, fmt.Sprint(i, ".odexa.tar.zst")), clients/agreements*each
		l.run("build", "--store", s.StorePath, "--key", s.KeyFile, "--agreement", agreement.Details().AgreementID, "--out", file)
		verdict := l.run("verify", file, "--trust", trust, "--kept", agreement.KeptPath(), "--json") + l.run("metrics", file, "--trust", trust, "--json")
		if !strings.Contains(verdict, fmt.Sprintf(`"kept":{"checked":%d,"passed_over":0}`, want)) || !strings.Contains(verdict, fmt.Sprintf(`"total":%d,`, want)) {
			t.Errorf("agreement %d should hold exactly its %d acknowledged reports:\n%s", i, want, verdict)
		}
	}
}

func TestAKilledGatewayInventsNoDelivery(t *testing.T) {
	l := startLiveTest(t)
	s, journal := l.Service, filepath.Join(t.TempDir(), "gateway.db")
	agreement, err := s.Agree(t.Context(), filepath.Join(t.TempDir(), "agreement"))
	l.check(err)
	var stall atomic.Bool
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != loopback.ResourcePath || r.Header.Get("Authorization") != "" {
			t.Errorf("the upstream server was asked for %s with %v", r.URL, r.Header)
		}
		io.WriteString(w, loopback.Content)
		if stall.Load() {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(upstream.Close)
	identity := []string{"--journal", journal, "--credential", s.Gateway.CredentialFile, "--key", s.Gateway.KeyFile}
	start := func() func() {
		proxy, kill := l.startServer(append([]string{"gateway", "run", "--upstream", upstream.URL}, identity...)...)
		l.Origin.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { l.Site.Host(proxy).ServeHTTP(w, r) })
		return kill
	}

	stall.Store(true)
	if _, err := agreement.Fetch(t.Context(), onWrite(start())); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Fatalf("a fetch from a gateway that died gave %v", err)
	}
	stall.Store(false)
	start()
	_, err = agreement.Fetch(t.Context(), io.Discard)
	l.check(err)
	// The restarted gateway sends its report unasked.
	for deadline := time.Now().Add(time.Minute); !strings.Contains(l.run("gateway", "journal", journal), "bytes  acknowledged"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the delivery was never reported")
		}
	}
	if entries := l.run("gateway", "journal", journal); !regexp.MustCompile(`^\S+  in_flight .* not acknowledged\n\S+  sent .*\n$`).MatchString(entries) {
		t.Errorf("the journal holds:\n%s", entries)
	}
	audit, err := s.Audit(t.Context(), agreement)
	l.check(err)
	if got := audit.Deliveries; got.Admitted != 2 || got.Sent != 1 || got.Partial != 0 || got.Unreported != 1 {
		t.Errorf("the evidence shows %+v", got)
	}
}

// onWrite is a writer that only calls itself.
type onWrite func()

func (f onWrite) Write(data []byte) (int, error) {
	f()
	return len(data), nil
}
