//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/pgtest"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
)

// startOnSpareServer also returns the server's pg_ctl.
func startOnSpareServer(t *testing.T) (l liveTest, control func(args ...string)) {
	pgtest.Need(t)
	t.Parallel()
	server, control := pgtest.Spare(t)
	return startLiveTestIn(t, func() string { return pgtest.SchemaIn(t, server) }), control
}

// reporter has one agent send reports until it is told to stop, each until it is acknowledged.
type reporter struct {
	agreement    *agent.Agreement
	acknowledged int
}

func (r *reporter) run(ctx context.Context, stop *atomic.Bool, total, failures *atomic.Int64) error {
	for !stop.Load() {
		report, err := r.agreement.Sign(agent.Event{Action: "retrieve"})
		if err != nil {
			return err
		}
		for {
			if _, err = r.agreement.Publish(ctx, report.JWS); err == nil {
				break
			}
			if api.Final(err) || ctx.Err() != nil {
				return err
			}
			failures.Add(1)
			time.Sleep(50 * time.Millisecond)
		}
		r.acknowledged++
		total.Add(1)
	}
	return nil
}

func TestNothingAcknowledgedIsLostWhenInstancesAndPostgreSQLAreKilled(t *testing.T) {
	l, control := startOnSpareServer(t)
	const agents, agreements, killsPerRestart = 32, 16, 10
	kills := rounds.Of(10, 50)
	s, dir := l.Service, l.Dir
	// Two agents report on each agreement, so that instances contend for its log.
	var reporters [agents]reporter
	for i := range agreements {
		party, err := s.Provision(t.Context(), fmt.Sprint("agent-", i), exchange.Agent)
		l.check(err)
		s.Client, err = s.ClientOf(party)
		l.check(err)
		reporters[i].agreement, err = s.Agree(t.Context(), filepath.Join(dir, fmt.Sprint("deal-", i)))
		l.check(err)
		reporters[i+agreements].agreement = reporters[i].agreement
	}
	l.check(s.Close())
	var proxies [3]atomic.Pointer[http.Handler]
	var kill [3]func()
	serve := l.serveArgs()
	start := func(i int) {
		proxy, stop := l.startServer(serve...)
		proxies[i].Store(&proxy)
		kill[i] = stop
	}
	for i := range proxies {
		start(i)
	}
	var turn atomic.Int64
	l.Provider.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		(*proxies[turn.Add(1)%3].Load()).ServeHTTP(w, r)
	})

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var stop atomic.Bool
	var total, failures atomic.Int64
	for i := range reporters {
		running.Go(func() {
			if err := reporters[i].run(ctx, &stop, &total, &failures); err != nil {
				t.Error(err)
				cancel()
			}
		})
	}
	awaitReports := func(count int) {
		for goal := total.Load() + int64(count); total.Load() < goal; time.Sleep(time.Millisecond) {
			l.check(ctx.Err())
		}
	}
	trust, snapshots := filepath.Join(dir, "trust.json"), filepath.Join(dir, "snapshots")
	export := func(name string) string {
		out := filepath.Join(snapshots, name)
		l.run("build", "--store", s.StorePath, "--key", s.KeyFile, "--all", "--out", out)
		return out
	}
	l.check(os.Mkdir(snapshots, 0o777))
	random := rand.New(rand.NewPCG(2, 7))
	for n := range kills {
		awaitReports(1 + random.IntN(20))
		victim := random.IntN(3)
		kill[victim]()
		start(victim)
		if n%killsPerRestart == killsPerRestart/2 {
			export(fmt.Sprint("after-", n))
			control("restart", "-m", "immediate") // as in a crash
			awaitReports(agents)
		}
	}
	stop.Store(true)
	running.Wait()
	if t.Failed() || failures.Load() == 0 {
		t.Fatalf("%d requests failed", failures.Load())
	}

	l.run("trust", "fetch", l.Origin.URL, "--ca", l.TLS.CA, "--trust", trust)
	last := export("last")
	l.run("verify", snapshots, "--trust", trust) // which exits 3 on a fork or a rollback
	for i, r := range reporters[:agreements] {
		want := r.acknowledged + reporters[i+agreements].acknowledged
		files, err := filepath.Glob(filepath.Join(last, r.agreement.Details().AgreementID+"*"))
		l.check(err)
		verdict := l.run("verify", files[0], "--trust", trust, "--kept", r.agreement.KeptPath(), "--json") +
			l.run("metrics", files[0], "--trust", trust, "--json")
		if !strings.Contains(verdict, fmt.Sprintf(`"kept":{"checked":%d,"passed_over":0}`, want)) ||
			!strings.Contains(verdict, fmt.Sprintf(`"total":%d,`, want)) {
			t.Errorf("agreement %d should hold exactly its %d acknowledged reports:\n%s", i, want, verdict)
		}
	}
	t.Logf("%d kills, %d restarts, %d reports acknowledged, %d requests failed",
		kills, kills/killsPerRestart, total.Load(), failures.Load())
}

func TestAServiceWaitsOutAPostgreSQLThatIsDownOrNotDurable(t *testing.T) {
	l, control := startOnSpareServer(t)
	s := l.Service
	agreement, err := s.Agree(t.Context(), filepath.Join(t.TempDir(), "deal"))
	l.check(err)
	o := l.operate(l.serveArgs("--plain-http", "--admin", "127.0.0.1:0")...)
	readyz := "http://" + o.Admin + "/readyz"
	status := strings.Replace(s.BaseURL, l.Provider.URL, "http://"+o.Listening, 1) +
		"agreements/" + agreement.Details().AgreementID + "/status"
	bearer := []string{"Authorization", "Bearer " + s.Agent.Credential.Secret}
	awaitReadiness := func(want int) {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			answer, err := l.HTTP.Get(readyz)
			l.check(err)
			if answer.Body.Close(); answer.StatusCode == want {
				return
			}
		}
	}
	outage := func(cause string, begin, end func()) {
		t.Helper()
		func() {
			begin()
			defer end()
			awaitReadiness(503)
			l.expect(503, cause, readyz)
			l.expect(503, `"code":"service_unavailable","detail":"the service cannot use its store now; try again",`+
				`"retryable":true`, status, bearer...)
			l.exits(cmdutil.ExitUnchecked, cause, "service", "clients", "--store", s.StorePath)
		}()
		awaitReadiness(200)
		l.expect(200, "status_jws", status, bearer...)
	}

	outage("cannot reach the store", func() { control("stop", "-m", "fast") }, func() { control("restart") })
	for _, setting := range []string{"fsync", "synchronous_commit"} {
		alter := func(change string) func() {
			return func() {
				pgtest.Exec(t, s.StorePath, "ALTER SYSTEM "+change)
				control("reload")
			}
		}
		outage(setting+" = off", alter("SET "+setting+" = off"), alter("RESET "+setting))
	}
	o.stop()
	address, err := url.Parse(s.StorePath)
	l.check(err)
	if password, _ := address.User.Password(); o.countLogged(password) > 0 || o.countLogged("cannot reach the store") == 0 {
		t.Errorf("want the cause and no password in the log:\n%s", strings.Join(o.logged, "\n"))
	}
	_, err = s.Audit(t.Context(), agreement)
	l.check(err)
}

func TestEveryServiceCommandTakesPostgreSQLAndHidesItsPassword(t *testing.T) {
	pgtest.Need(t)
	t.Parallel()
	l := startLiveTestIn(t, nil)
	s, in := l.Service, func(name string) string { return filepath.Join(l.Dir, name) }
	_, err := s.Agree(t.Context(), in("deal"))
	l.check(errors.Join(err, s.Close()))
	fresh, moved, restored := pgtest.Schema(t), pgtest.Pooled(t, pgtest.Schema(t)), pgtest.Pooled(t, pgtest.Schema(t))
	address, err := url.Parse(fresh)
	l.check(err)
	password, _ := address.User.Password()
	names := strings.NewReplacer("FRESH", fresh, "MOVED", moved, "RESTORED", restored, "STANDBY", pgtest.Standby(t),
		"FILE", s.StorePath, "DIR", l.Dir, "KEYS", "--key "+s.KeyFile+" --ca "+l.TLS.CA)
	const initialise = "init service-1 --authority DIR/site/odexa-service.json --store "
	for _, step := range []struct {
		code       int
		line, want string
	}{
		{2, "clients --store FRESH", "it holds no store; make one with"},
		{2, initialise + "STANDBY", "it is a standby"},
		{2, initialise + "FRESH&synchronous_commit=off", "it has synchronous_commit = off"},
		{0, initialise + "FRESH", "made postgres://test@"},
		{2, initialise + "FRESH", "never replaced"},
		{0, "refresh --store FRESH --ca DIR/ca.pem", "up to revision 2"},
		{2, "move --store FRESH --to MOVED", "from a SQLite file to a URL"},
		{2, "move --store FILE --to mysql://u:" + password + "@localhost/db", "from a SQLite file to a URL"},
		{0, "move --store FILE --to MOVED", "store.db to postgres://test@"},
		{0, "move --store FILE --to MOVED --json", `"rows":0`},
		{2, "clients --store FILE", "was moved to"},
		{0, "credential boss --store MOVED --role admin --out DIR/boss.json", "wrote the credential"},
		{0, "disable boss --store MOVED", "disabled boss"},
		{0, "clients --store MOVED --json", `"client_id":"boss","role":"admin","key_ids":[],"disabled":true`},
		{0, "agreements --store MOVED", " active "},
		{0, "backup --store MOVED --out DIR/backup.db --json", `"store":"postgres://test@`},
		{2, "restore MOVED --nothing-exported --store RESTORED KEYS", "BACKUP cannot be a URL"},
		{2, "restore DIR/backup.db --nothing-exported --store MOVED KEYS", "never replaced"},
		{0, "restore DIR/backup.db --nothing-exported --store RESTORED KEYS", "restored postgres://test@"},
		{0, "agreements --store RESTORED", " revoked "},
	} {
		var output strings.Builder
		args := strings.Fields("service " + names.Replace(step.line))
		code := runHere(t.Context(), args, nil, &output, &output)
		if got := output.String(); int(code) != step.code || !strings.Contains(got, step.want) || strings.Contains(got, password) {
			t.Errorf("%s exited %d, want %d with %q and no password:\n%s", step.line, code, step.code, step.want, got)
		}
	}
}

// Any request that fails during the upgrade ends the guide's loop, and nginx's log shows those that a client retried.
func TestOperatorGuideUpgradesOnPostgreSQLWithNoDowntime(t *testing.T) {
	address, err := url.Parse(pgtest.EmptyDatabase(t))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := exec.LookPath("nginx"); err != nil {
		t.Skip("needs nginx on PATH, and to be run under scripts/with-postgres")
	}
	password, _ := address.User.Password()
	variables := fmt.Sprintf("```sh\nexport PGHOST=%s PGPORT=%s PGDATABASE=%s PGUSER=%s PGPASSWORD=%s\n```\n",
		address.Hostname(), address.Port(), address.Path[1:], address.User.Username(), password)
	_, recipe := operatorGuide(t)
	// A request that is under way when all the servers stop at the end does fail.
	recipe = strings.Replace(recipe, "each stop;", "cp access.log upgrade.log; each stop;", 1)
	g := runGuide(t, exchangeGuideBefore(t, "The service")+variables+recipe)
	g.printed(`^moved store.db to postgres://`, `^OK outbox/`)
	g.fetched("tides.txt", "content/articles/tides.txt")
	for line := range strings.Lines(g.read("upgrade.log")) {
		// 499 is a client's own hanging up, as when a gateway stops while it sends a report from its journal.
		if status, _, _ := strings.Cut(line, " "); status != "200" && status != "304" && status != "499" {
			t.Errorf("a client got %s", line)
		}
	}
	for _, n := range []string{"1", "2"} {
		if !strings.Contains(g.read("service-"+n+".log"), "status=200") || !strings.Contains(g.read("gateway-"+n+".log"), "status=200") {
			t.Errorf("service or gateway %s answered nothing after its upgrade", n)
		}
	}
}
