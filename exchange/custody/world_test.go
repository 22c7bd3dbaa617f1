package custody

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/scratch"
)

func init() { scratch.UseMemory() }

const day = 24 * time.Hour

// quickPoll spares real waits. The deadlines are on the world's clock, so it changes no outcome.
const quickPoll = 10 * time.Millisecond

var article = []byte(loopback.Content)

// reporter is what testing and rapid have in common.
type reporter interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
	Context() context.Context
}

// world is a storage agreement with a real service, on a clock that the test moves.
type world struct {
	t reporter
	*loopback.Deployment
	*Executor
	service   *loopback.Service
	clock     *loopback.Clock
	began     time.Time
	dealDir   string
	dir       string
	agreement *agent.Agreement
}

func newWorld(t testing.TB, options loopback.Options) *world {
	return worldIn(t, t.TempDir(), options)
}

func worldIn(t reporter, dir string, options loopback.Options) *world {
	t.Helper()
	w := &world{
		t: t, clock: new(loopback.Clock), dealDir: filepath.Join(dir, "deal"), dir: filepath.Join(dir, "custody"),
	}
	options.Profile.Storage, options.Clock, w.began = true, w.clock.Now, w.clock.Now()
	var err error
	w.Deployment, err = loopback.Start(t.Context(), filepath.Join(dir, "exchange"), options)
	w.must(err)
	t.Cleanup(func() { w.Deployment.Close() })
	w.service = w.Service
	w.agreement, err = w.service.Agree(t.Context(), w.dealDir)
	w.must(err)
	w.Executor = w.another(Options{})
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) tryOpen(options Options) (*Executor, error) {
	options.Clock, options.poll = w.clock.Now, quickPoll
	e, err := Open(w.dir, w.agreement, options)
	if err == nil {
		w.t.Cleanup(func() { e.Close() })
	}
	return e, err
}

func (w *world) another(options Options) *Executor {
	w.t.Helper()
	e, err := w.tryOpen(options)
	w.must(err)
	return e
}

func (w *world) stop() { w.t.Helper(); w.must(w.Executor.Close()) }

// restart keeps nothing but the files.
func (w *world) restart() {
	w.t.Helper()
	w.stop()
	var err error
	w.agreement, err = w.service.Client.Open(w.dealDir)
	w.must(err)
	w.Executor = w.another(Options{})
}

// abandon drops the executor as a crash would, and opens another.
func (w *world) abandon() {
	w.t.Helper()
	w.failure = errClosed
	w.must(w.closeFiles())
	w.Executor = w.another(Options{})
}

// at sets the clock to an offset from the agreement's making.
func (w *world) at(offset time.Duration) { w.clock.Advance(w.began.Add(offset).Sub(w.clock.Now())) }

func (w *world) got(c Copy, err error) Copy { w.t.Helper(); w.must(err); return c }

func (w *world) store(medium Medium) Copy {
	w.t.Helper()
	return w.got(w.Store(article, w.began, medium))
}

func (w *world) file(c Copy) string { return filepath.Join(w.dir, c.ID+copySuffix) }

func (w *world) copyFiles() []string {
	names, err := filepath.Glob(filepath.Join(w.dir, "*"+copySuffix))
	w.must(err)
	return names
}

func (w *world) journalBytes() []byte {
	data, err := os.ReadFile(filepath.Join(w.dir, journalFile))
	w.must(err)
	return data
}

func (w *world) status() Status {
	w.t.Helper()
	status, err := w.Status()
	w.must(err)
	return status
}

func (w *world) current(c Copy) Copy {
	w.t.Helper()
	copies := w.status().Copies
	return copies[slices.IndexFunc(copies, func(other Copy) bool { return other.ID == c.ID })]
}

// flush returns how many reports were acknowledged.
func (w *world) flush() (total int) {
	w.t.Helper()
	for {
		sent, err := w.Flush(w.t.Context())
		w.must(err)
		if len(sent) == 0 {
			return total
		}
		total += len(sent)
	}
}

func (w *world) fetch() agent.Content {
	w.t.Helper()
	content, err := w.agreement.Fetch(w.t.Context(), io.Discard)
	w.must(errors.Join(err, w.service.Drain(w.t.Context())))
	return content
}

// audit exports and verifies, and allows nothing unresolved.
func (w *world) audit() *loopback.Audit {
	w.t.Helper()
	audit, err := w.service.Audit(w.t.Context(), w.agreement)
	w.must(err)
	if len(audit.Unresolved) > 0 {
		w.t.Fatalf("unresolved: %+v", audit.Unresolved)
	}
	return audit
}

// auditFinds requires a retention verdict, and exactly those kinds of finding.
func (w *world) auditFinds(retention string, kinds ...string) *loopback.Audit {
	w.t.Helper()
	audit := w.audit()
	var found []string
	for _, finding := range audit.Findings {
		found = append(found, string(finding.Kind))
	}
	if string(audit.Storage.Retention) != retention || !slices.Equal(found, kinds) {
		w.t.Fatalf("retention %s with findings %+v, want %s with %v",
			audit.Storage.Retention, audit.Findings, retention, kinds)
	}
	return audit
}

func (w *world) blockedBy(reasons ...string) {
	w.t.Helper()
	_, err := w.Store(article, w.began, Disk)
	if blocked := w.status().Blocked; !slices.Equal(blocked, reasons) || !errors.Is(err, ErrBlocked) {
		w.t.Fatalf("blocked by %v, and Store gives %v; want %v", blocked, err, reasons)
	}
}

func equal[T comparable](t reporter, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func is(t reporter, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("the error is %v, want %v", err, want)
	}
}

func says(t reporter, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("the error is %v, want one that says %q", err, want)
	}
}
