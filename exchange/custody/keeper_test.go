package custody

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

var errNoKey = errors.New("the key file is missing")

func (w *world) place() Place { return Place{w.dealDir, w.dir} }

// keeper has no key while lost, which may be nil, is set.
func (w *world) keeper(lost *atomic.Bool) Keeper {
	client := func() (*agent.Client, error) {
		if lost != nil && lost.Load() {
			return nil, errNoKey
		}
		return w.service.Client, nil
	}
	return Keeper{Client: client, Options: Options{Clock: w.clock.Now, TakeTurns: time.Minute, poll: quickPoll}}
}

func inBackground(t *testing.T, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		run(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

func TestACopyEndsWhateverBecameOfTheAgreementsFolder(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		harm     func(deal, custody string) error
		isSigned bool
	}{
		"edited terms": {func(deal, _ string) error {
			return os.WriteFile(filepath.Join(deal, "terms.txt"), nil, 0o600)
		}, true},
		"no authority": {func(deal, _ string) error { return os.RemoveAll(filepath.Join(deal, "authority")) }, true},
		"no folder":    {func(deal, _ string) error { return os.RemoveAll(deal) }, false},
		"edited terms, and a folder of the first release": {func(deal, custody string) error {
			return errors.Join(os.Remove(filepath.Join(deal, "terms.txt")),
				os.Remove(filepath.Join(custody, journal.ScheduleFile)))
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, loopback.Options{Retention: time.Minute})
			w.store(Disk)
			w.flush()
			w.stop()
			w.must(c.harm(w.dealDir, w.dir))
			var err error
			w.Executor, err = w.keeper(nil).Open(w.place())
			w.must(err)
			defer w.stop()
			says(t, errorOf(w.Store(article, w.began, Disk)), "Copies are still deleted")
			equal(t, "unsigned", errors.Is(w.DegradedCause(), ErrUnsigned), !c.isSigned)

			w.at(59 * time.Second)
			w.must(errorOf(w.Tick()))
			equal(t, "copies before the deadline", len(w.copyFiles()), 1)
			w.at(time.Minute)
			w.must(errorOf(w.Tick()))
			equal(t, "copies at the deadline", len(w.copyFiles()), 0)
			if c.isSigned {
				equal(t, "reports", w.flush(), 1)
				w.auditFinds("within")
			}
		})
	}
}

func TestRunDeletesWithNoKeyAndReportsWhenItIsBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Minute})
	c := w.store(Disk)
	w.flush()
	w.stop()
	w.Executor = w.another(Options{TakeTurns: time.Minute})
	var lost atomic.Bool
	lost.Store(true)
	inBackground(t, func(ctx context.Context) { w.keeper(&lost).Run(ctx, w.place()) })
	w.at(58 * time.Second)
	eventually(t, "the removal", func() bool { return w.current(c).Doubt == EndUnsigned })
	equal(t, "copies", len(w.copyFiles()), 0)

	w.at(10 * time.Minute)
	lost.Store(false)
	eventually(t, "the end", func() bool { return w.status().Reports.Acknowledged == 3 })
	equal(t, "the end", w.current(c).EndedAt, w.began.Add(58*time.Second))
	w.auditFinds("within")
}

func TestADamagedJournalKeepsTheDeadlinesThatCanBeRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Minute})
	undated, early := w.store(Disk), w.store(Disk)
	w.at(30 * time.Second)
	late := w.got(w.Store(article, w.clock.Now(), Disk))
	w.stop()
	damaged := bytes.Replace(w.journalBytes(), []byte(`"writing"`), []byte(`"wrxting"`), 1)
	w.must(os.WriteFile(filepath.Join(w.dir, journalFile), damaged, 0o600))
	keeper := w.keeper(nil)
	says(t, errorOf(keeper.Open(w.place())), "custody purge")

	w.at(time.Minute)
	swept, err := keeper.Sweep(t.Context(), w.place())
	w.must(err)
	if !slices.Equal(swept.Deleted, []string{early.ID}) || !slices.Equal(swept.Waiting, []string{late.ID}) ||
		!slices.Equal(swept.Undated, []string{undated.ID}) {
		t.Fatalf("swept %+v", swept)
	}

	stop := inBackground(t, func(ctx context.Context) { keeper.Run(ctx, w.place()) })
	w.at(88 * time.Second)
	eventually(t, "the later copy's removal", func() bool {
		return slices.Equal(w.copyFiles(), []string{w.file(undated)})
	})
	stop()

	w.must(errorOf(keeper.Purge(t.Context(), w.place())))
	equal(t, "copies", len(w.copyFiles()), 0)
	equal(t, "the journal", string(w.journalBytes()), string(damaged))
}

func TestRunRemembersDeadlinesWhenTheJournalIsLostAndTakesItUpAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Minute})
	w.store(Disk)
	w.at(30 * time.Second)
	late := w.got(w.Store(article, w.clock.Now(), Disk))
	w.stop()
	w.Executor = w.another(Options{TakeTurns: time.Minute})
	inBackground(t, func(ctx context.Context) { w.keeper(nil).Run(ctx, w.place()) })
	eventually(t, "the reports", func() bool { return w.status().Reports.Acknowledged == 4 })
	journal, aside := filepath.Join(w.dir, journalFile), filepath.Join(w.dealDir, "journal")
	w.must(w.turn(func() error { return os.Rename(journal, aside) }))
	w.at(58 * time.Second)
	eventually(t, "the first removal", func() bool { return slices.Equal(w.copyFiles(), []string{w.file(late)}) })

	w.must(os.Rename(aside, journal))
	w.at(70 * time.Second)
	eventually(t, "the loss of the first", func() bool { return w.status().Copies[0].Doubt == FileLost })
	w.at(88 * time.Second)
	eventually(t, "the later copy's end", func() bool { return w.status().Reports.Acknowledged == 5 })
	equal(t, "the later copy", w.current(late).State, Ended)
}
