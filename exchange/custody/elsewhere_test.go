//go:build unix

package custody

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// register takes on a folder as the copy. Its command fails until that is empty.
func (w *world) register(folder string) Copy {
	w.t.Helper()
	w.must(os.MkdirAll(filepath.Join(folder, "in use"), 0o700))
	return w.got(w.Register(Elsewhere{
		ContentDigest: wire.DigestOf(article).String(), Bytes: 1 << 40, AcquiredAt: w.began,
		Delete: []string{"rmdir", folder},
	}))
}

func TestACopyElsewhereEndsOnlyOnceItsCommandSucceeds(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Minute})
	index := filepath.Join(t.TempDir(), "index; $HOME *")
	c := w.register(index)
	w.restart()
	says(t, errorOf(w.Read(c.ID)), "lives elsewhere")
	says(t, errorOf(w.Release(c.ID)), "is not deleted, so no end is reported")
	equal(t, "the state", w.current(c).State, Active)

	stop := w.running()
	w.at(55 * time.Second)
	w.must(os.Remove(filepath.Join(index, "in use")))
	eventually(t, "the end", func() bool { return w.status().Reports.Acknowledged == 3 })
	stop()
	is(t, errorOf(os.Stat(index)), os.ErrNotExist)
	w.auditFinds("within")
}

func TestADamagedJournalsCommandIsRunOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Minute})
	index := filepath.Join(t.TempDir(), "index")
	w.register(index)
	w.stop()
	w.must(os.Remove(filepath.Join(index, "in use")))
	w.must(os.WriteFile(filepath.Join(w.dir, journalFile), append(w.journalBytes(), "a note\n"...), 0o600))
	w.at(time.Minute)
	for _, want := range []int{1, 0} {
		swept, err := w.keeper(nil).Sweep(t.Context(), w.place())
		w.must(err)
		equal(t, "deleted", len(swept.Deleted), want)
	}
	is(t, errorOf(os.Stat(index)), os.ErrNotExist)
}

func TestACopyElsewhereNeedsAProgram(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	says(t, errorOf(w.Register(Elsewhere{
		ContentDigest: wire.DigestOf(article).String(), AcquiredAt: w.began, Delete: []string{"rm -f index"},
	})), "no shell reads it")
	equal(t, "copies", len(w.status().Copies), 0)
}
