package custody

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// machine has clocks that can part from the world's, which is the true time and the service's.
type machine struct {
	*clock
	wallAhead, slept atomic.Int64
}

func (w *world) newMachine(wallAhead time.Duration) *machine {
	m, start := new(machine), w.clock.Now()
	m.wallAhead.Store(int64(wallAhead))
	m.clock = &clock{start: start.Add(wallAhead), sample: func() (time.Time, time.Duration) {
		now := w.clock.Now()
		return now.Add(time.Duration(m.wallAhead.Load())), now.Sub(start) - time.Duration(m.slept.Load())
	}}
	return m
}

// onMachine opens the folder again, with one copy in it, on a machine whose wall clock is that far ahead.
func onMachine(t *testing.T, retention, wallAhead time.Duration) (*world, *machine, Copy) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: retention, ReportDeadline: 10 * day})
	c := w.store(Disk)
	w.flush()
	w.stop()
	m := w.newMachine(wallAhead)
	w.Executor = w.another(Options{clock: m.clock})
	w.passes()
	return w, m, c
}

func TestAStepForwardDeletesButAccusesNoOne(t *testing.T) {
	for name, lasts := range map[string]bool{"for a moment": false, "for good": true} {
		t.Run(name, func(t *testing.T) {
			w, m, c := onMachine(t, time.Hour, 0)
			w.at(time.Minute)
			m.wallAhead.Store(int64(3 * day))
			w.passes()
			equal(t, "the files", len(w.copyFiles()), 0)
			w.at(time.Minute + 2*time.Second)
			if !lasts {
				m.wallAhead.Store(0)
			}
			equal(t, "the reports", w.flush(), 1)
			equal(t, "the end", w.current(c).EndedAt, w.began.Add(time.Minute))
			w.auditFinds("within")
		})
	}
}

func TestAStepForwardSignsNoCheckpointOfADayToCome(t *testing.T) {
	w, m, _ := onMachine(t, 30*day, 0)
	m.wallAhead.Store(int64(3 * day))
	w.passes()
	m.wallAhead.Store(0)
	equal(t, "the reports", w.status().Reports, Reports{Acknowledged: 2})
	equal(t, "flagged", w.status().Flagged(), false)
}

func TestAStepBackKeepsNoCopyLate(t *testing.T) {
	w, m, c := onMachine(t, time.Hour, 0)
	m.wallAhead.Store(int64(-30 * time.Minute))
	w.at(time.Hour)
	is(t, errorOf(w.Read(c.ID)), ErrExpired)
	equal(t, "the reports", w.flush(), 1)
	equal(t, "the end", w.current(c).EndedAt, w.began.Add(time.Hour))
	w.auditFinds("within")
}

func TestAfterASuspendTheEndIsLateEvenIfTheServiceWasDown(t *testing.T) {
	w, m, c := onMachine(t, time.Hour, 0)
	var down atomic.Bool
	down.Store(true)
	w.Origin.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(reply, r)
	})
	w.at(2 * time.Hour)
	m.slept.Store(int64(2 * time.Hour))
	says(t, errorOf(w.Flush(t.Context())), "the clock has stepped")
	equal(t, "the files", len(w.copyFiles()), 0)
	equal(t, "the doubt", w.current(c).Doubt, EndUnsigned)

	w.at(5 * time.Hour)
	m.slept.Store(int64(4 * time.Hour))
	down.Store(false)
	equal(t, "the reports", w.flush(), 1)
	equal(t, "the end", w.current(c).EndedAt, w.began.Add(2*time.Hour))
	w.auditFinds("exceeded", "retention_exceeded")
}

func TestTheServicesDatePostponesNoDeletion(t *testing.T) {
	w, m, c := onMachine(t, time.Hour, 10*time.Minute)
	m.wallAhead.Store(0)
	w.flush()
	equal(t, "the time", w.now(), w.began)
	w.at(50 * time.Minute)
	w.flush()
	equal(t, "the end", w.current(c).EndedAt, w.began.Add(50*time.Minute))
	w.at(51 * time.Minute)
	equal(t, "the time for later copies", w.deletionTime(), w.clock.Now())
}

// runners start each kind of run on the world's folder, which is then the one agreement of a workspace.
var runners = map[string]func(context.Context, *world, Keeper){
	"executor": func(ctx context.Context, w *world, k Keeper) {
		e, err := k.Open(w.place())
		if err == nil {
			err = errors.Join(e.Run(ctx), e.Close())
		}
		if err != nil {
			panic(err)
		}
	},
	"folder": func(ctx context.Context, w *world, k Keeper) { k.Run(ctx, w.place()) },
	"workspace": func(ctx context.Context, w *world, k Keeper) {
		k.RunWorkspace(ctx, filepath.Join(w.dealDir, "..", ".."))
	},
}

func newWorkspaceWorld(t *testing.T, options loopback.Options) *world {
	w := newWorld(t, options)
	w.stop()
	space, err := workspace.Create(filepath.Join(t.TempDir(), "crawl"))
	w.must(err)
	folder := space.FolderOf("page", 1)
	w.must(os.Rename(w.dealDir, folder))
	w.dealDir, w.dir = folder, workspace.CustodyDir(folder)
	w.agreement, err = w.service.Client.Open(folder)
	w.must(err)
	w.Executor = w.another(Options{TakeTurns: time.Minute})
	return w
}

func TestEveryRunDatesAnEndTruly(t *testing.T) {
	t.Parallel()
	const s = time.Second
	for runner, run := range runners {
		for name, c := range map[string]struct {
			at, wallAhead, slept time.Duration
			overdue              bool
		}{
			"forward": {10 * s, time.Hour, 0, false},
			"back":    {58 * s, -40 * s, 0, false},
			"suspend": {90 * s, 0, 80 * s, true},
		} {
			t.Run(runner+"/"+name, func(t *testing.T) {
				t.Parallel()
				w := newWorkspaceWorld(t, loopback.Options{Retention: time.Minute})
				held := w.store(Disk)
				w.flush()
				m, keeper := w.newMachine(0), w.keeper(nil)
				keeper.Options.clock = m.clock
				m.wallAhead.Store(int64(c.wallAhead))
				m.slept.Store(int64(c.slept))
				w.at(c.at)
				inBackground(t, func(ctx context.Context) { run(ctx, w, keeper) })
				eventually(t, "the end", func() bool { return w.status().Reports.Acknowledged == 3 })
				equal(t, "the end", w.current(held).EndedAt, w.began.Add(c.at))
				equal(t, "overdue", w.current(held).RetentionOverdue, c.overdue)
			})
		}
	}
}
