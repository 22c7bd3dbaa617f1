package custody

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// drain sends all that may go, and does not tick.
func (w *world) drain() {
	w.t.Helper()
	for {
		sent, err := w.publish(w.t.Context(), w.agreement.Publish)
		w.must(err)
		if len(sent) < batchSize {
			return
		}
	}
}

// passes does what Run does between two pauses.
func (w *world) passes() {
	w.t.Helper()
	for more := true; more; {
		var err error
		more, err = w.pass(0)
		w.must(err)
	}
}

// live passes time as under Run, leaping over the polls at which nothing can happen.
func (w *world) live(d time.Duration) {
	w.t.Helper()
	for until := w.clock.Now().Add(d); ; {
		w.passes()
		w.drain()
		step := min(until.Sub(w.clock.Now()), 5*time.Hour)
		if step == 0 {
			return
		}
		if w.inventory.Pending() > 0 {
			step = min(step, pollInterval)
		} else if len(w.inventory.Open) > 0 {
			step = min(step, max(pollInterval, w.inventory.Open[0].Deadline.Std().Sub(w.clock.Now())-10*time.Second))
		}
		w.clock.Advance(step)
	}
}

func TestRunBeginsEarlierForMoreWork(t *testing.T) {
	t.Parallel()
	const deadline, perCopy = wire.Time(1_000_000), copyAllowance + sendAllowance
	for _, c := range []struct {
		copies, bytes int
		lead          time.Duration
	}{{1, 0, 2100 * time.Millisecond}, {4000, 0, 402 * time.Second}, {100, 10_000_000, 32 * time.Second}} {
		open := []*inventory.Copy{{Deadline: deadline - 9000, RemovedAt: time.Unix(1, 0)}}
		for range c.copies {
			open = append(open, &inventory.Copy{Deadline: deadline, Intent: journal.Intent{Bytes: wire.Int(c.bytes)}})
		}
		open = append(open, &inventory.Copy{Deadline: deadline + 3600, Intent: journal.Intent{Bytes: MaxCopyBytes}})
		equal(t, "the cutoff", cutoff(open, deadline.Std().Add(-c.lead), perCopy), deadline)
		equal(t, "that it waits until then",
			cutoff(open, deadline.Std().Add(-c.lead-time.Millisecond), perCopy) < deadline, true)
	}
}

// toil plays Run's two loops from one offset to another, on a clock that each removal and each report advances. The
// collector answers from the offset up.
func (w *world) toil(from, up, until, removal, sending time.Duration) {
	w.t.Helper()
	w.at(from)
	w.reached = func(step string) {
		if step == string(journal.Deleting) {
			w.clock.Advance(removal)
		}
	}
	for w.clock.Now().Sub(w.began) < until {
		w.passes()
		for poll := w.clock.Now().Add(pollInterval); w.clock.Now().Before(poll); {
			w.clock.Advance(sending)
			if w.clock.Now().Sub(w.began) >= up {
				w.acknowledgeNext()
			}
		}
	}
}

// acknowledgeNext stands in for the collector, whose speed is not under test.
func (w *world) acknowledgeNext() bool {
	next, found, err := w.nextReport(nil)
	w.must(err)
	if found {
		answer := agent.Acknowledgement{Ref: agent.Ref{EventID: string(next.EventID)}, ReceivedAt: w.clock.Now()}
		w.must(w.acknowledge([]inventory.Waiting{next}, answer))
	}
	return found
}

func TestRunPacesACrowd(t *testing.T) {
	t.Parallel()
	const copies, deadline, ms = 100, time.Minute, time.Millisecond
	for name, c := range map[string]struct {
		retention, from, up, removal, sending time.Duration
		late                                  int
	}{
		"at the promised rates":           {deadline, 45 * time.Second, 0, copyAllowance, sendAllowance, 0},
		"with a fast disk":                {deadline, 45 * time.Second, 0, ms, 90 * ms, 0},
		"an outage costs only the window": {deadline, 45 * time.Second, 52 * time.Second, ms, 10 * ms, outboxWindow},
		"the deadline wins in an outage": {
			deadline, 45 * time.Second, 63 * time.Second, copyAllowance, 10 * ms, copies,
		},
		"the deadline wins after a sleep": {deadline, 58 * time.Second, 63 * time.Second, 19 * ms, 10 * ms, copies},
		"checkpoints":                     {2 * day, day, 0, 0, 125 * ms, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, loopback.Options{Retention: c.retention, ReportDeadline: 2 * time.Second})
			for range copies {
				w.store(Memory)
			}
			for w.acknowledgeNext() {
			}
			w.toil(c.from, c.up, c.from+20*time.Second, c.removal, c.sending)
			status := w.status()
			equal(t, "the reports", status.Reports, Reports{Acknowledged: 3 * copies, Late: c.late})
			for _, one := range status.Copies {
				equal(t, fmt.Sprintf("overdue, of %+v", one), one.RetentionOverdue, false)
			}
		})
	}
}

func TestAFullOutboxPutsOffACheckpointForAnHourAtMost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	for range outboxWindow / 2 {
		w.store(Memory)
	}
	w.at(day + time.Hour - 1)
	w.passes()
	equal(t, "the reports", w.inventory.Reports, outboxWindow)
	w.at(day + time.Hour)
	w.passes()
	equal(t, "the reports", w.inventory.Reports, outboxWindow+outboxWindow/2)
}

func TestAnAttemptIsBoundedButASlowServiceIsHeard(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const stall, refuse, s = time.Hour, 0, time.Second
		var takes time.Duration
		send := new(attemptLimit).bound(func(ctx context.Context, _ string) (none agent.Acknowledgement, _ error) {
			if takes == refuse {
				return none, errors.New("refused")
			}
			select {
			case <-ctx.Done():
				return none, ctx.Err()
			case <-time.After(takes):
				return none, nil
			}
		}, 2*s)
		for i, attempt := range []struct{ takes, lasts time.Duration }{
			{stall, 2 * s}, {s / 10, s / 10}, {7 * s, 2 * s}, {7 * s, 4 * s}, {refuse, 0}, {7 * s, 7 * s},
			{7 * s, 7 * s}, {s, s}, {stall, 2 * s},
		} {
			began := time.Now()
			takes = attempt.takes
			send(t.Context(), "")
			equal(t, fmt.Sprint("the length of attempt ", i), time.Since(began), attempt.lasts)
		}
	})
}

// running starts Run, and returns what stops it.
func (w *world) running() (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	ran := make(chan error, 1)
	go func() { ran <- w.Run(ctx) }()
	return func() {
		cancel()
		w.must(<-ran)
	}
}

func TestRunGivesUpOnAStalledRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{ReportDeadline: time.Second})
	var first sync.Once
	w.Origin.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		stalls := false
		if r.Method == http.MethodPost {
			first.Do(func() { stalls = true })
		}
		if stalls {
			<-t.Context().Done()
		} else {
			next.ServeHTTP(reply, r)
		}
	})
	w.store(Disk)
	defer w.running()()
	eventually(t, "the reports", func() bool { return w.status().Reports.Acknowledged == 2 })
}

// eventually gives up before the client would on a stalled request.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for begun := time.Now(); !holds(); time.Sleep(quickPoll) {
		if time.Since(begun) > 45*time.Second {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func TestRunReleasesInTimeWhileTheCollectorHangs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Minute})
	hanging, resumed := make(chan struct{}), make(chan struct{})
	var first sync.Once
	w.Origin.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost {
			first.Do(func() {
				close(hanging)
				<-resumed
				panic(http.ErrAbortHandler)
			})
		}
		next.ServeHTTP(reply, r)
	})
	stop := w.running()
	c := w.store(Disk)
	<-hanging
	w.at(58 * time.Second)
	eventually(t, "the release", func() bool { return w.current(c).State == Ended })
	err := errorOf(w.Store(article, w.began, Disk))
	is(t, err, ErrExpired)
	says(t, err, "in the last 2s before the deadline")
	close(resumed)
	eventually(t, "the reports", func() bool { return w.status().Reports.Acknowledged == 3 })
	stop()
	w.auditFinds("within")

	w.stop()
	is(t, w.Run(t.Context()), errClosed)
}

func TestAWorkspaceBeginsEarlierForASlowMachineAndALongRetention(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		retention, visit, lead time.Duration
	}{
		{40 * time.Second, 0, 2 * time.Second}, {40 * time.Second, time.Second, 3 * time.Second},
		{200 * time.Second, 0, 10 * time.Second}, {10 * day, 0, time.Hour},
	} {
		w := newWorkspaceWorld(t, loopback.Options{Retention: c.retention})
		w.store(Disk)
		keeper := Keeper{Client: func() (*agent.Client, error) { return w.service.Client, nil }}
		keeper.Options.Clock = w.clock.Now
		s, prepare := keeper.scheduleWorkspace(workspace.Workspace(filepath.Join(w.dealDir, "..", "..")))
		for held, before := range []time.Duration{c.lead + time.Second, c.lead} {
			w.at(c.retention - before)
			for range 2 {
				s.visitTime = c.visit
				w.must(prepare())
				s.assign(t.Context())
				s.wait()
			}
			equal(t, fmt.Sprint("the copies ", before, " before ", c.retention), len(w.copyFiles()), 1-held)
		}
	}
}
