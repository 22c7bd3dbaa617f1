package custody

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// inOwnProcess reports whether the test is alone in its process. If not, it runs it in one.
func inOwnProcess(t *testing.T) bool {
	const variable = "CUSTODY_TEST_ALONE"
	if os.Getenv(variable) != "" {
		return true
	}
	t.Parallel()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1")
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// fillDisk lets no file of this process grow beyond the journal's size, until freeSpace is called.
func (w *world) fillDisk() (freeSpace func()) {
	var limit syscall.Rlimit
	w.must(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	w.must(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(len(w.journalBytes())), Max: limit.Max}))
	freeSpace = func() { w.must(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }
	w.t.Cleanup(freeSpace)
	return freeSpace
}

func (w *world) marks() []string {
	names, err := filepath.Glob(filepath.Join(w.dir, "*"+markSuffix))
	w.must(err)
	return names
}

func TestAFullDiskDoesNotMoveAnEnd(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	const removal = 58 * time.Second
	start := func(t *testing.T) *world { return newWorkspaceWorld(t, loopback.Options{Retention: time.Minute}) }
	endsInTime := func(w *world, c Copy) {
		equal(w.t, "the end", w.current(c).EndedAt, w.began.Add(removal))
		equal(w.t, "the marks", len(w.marks()), 0)
		w.auditFinds("within")
	}

	for runner, run := range runners {
		t.Run(runner+", with the mark lost", func(t *testing.T) {
			w := start(t)
			c := w.store(Disk)
			w.flush()
			freeSpace := w.fillDisk()
			w.at(removal)
			inBackground(t, func(ctx context.Context) { run(ctx, w, w.keeper(nil)) })
			eventually(t, "the mark", func() bool { return len(w.marks()) == 1 })
			w.must(w.turn(func() error { return os.Remove(w.marks()[0]) }))
			w.at(10 * time.Minute)
			freeSpace()
			eventually(t, "the end", func() bool { return w.status().Reports.Acknowledged == 3 })
			endsInTime(w, c)
		})
	}

	for name, next := range map[string]func(w *world, c Copy){
		"opened later":   func(w *world, _ Copy) { w.Executor = w.another(Options{TakeTurns: time.Minute}) },
		"open meanwhile": func(*world, Copy) {},
		"that releases":  func(w *world, c Copy) { w.got(w.Release(c.ID)) },
	} {
		t.Run("another process, "+name, func(t *testing.T) {
			w := start(t)
			c := w.store(Disk)
			w.flush()
			freeSpace := w.fillDisk()
			w.at(removal)
			first := w.another(Options{TakeTurns: time.Minute})
			says(t, errorOf(first.Release(c.ID)), "cannot write the journal")
			w.must(first.Close())
			equal(t, "the files", len(w.copyFiles()), 0)
			w.at(10 * time.Minute)
			freeSpace()
			next(w, c)
			w.flush()
			endsInTime(w, c)
		})
	}

	t.Run("a copy that lives elsewhere", func(t *testing.T) {
		w := start(t)
		digest := w.got(w.Release(w.store(Disk).ID)).ContentDigest
		c := w.got(w.Register(Elsewhere{ContentDigest: digest, AcquiredAt: w.began, Delete: []string{"true"}}))
		w.flush()
		freeSpace := w.fillDisk()
		w.at(removal)
		says(t, errorOf(w.Release(c.ID)), "cannot write the journal")
		w.at(10 * time.Minute)
		freeSpace()
		w.flush()
		endsInTime(w, c)
	})
}
