package custody

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func TestABlockHoldsInEveryFolderOfTheAgreement(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	other, err := Open(filepath.Join(t.TempDir(), "other"), w.agreement, Options{Clock: w.clock.Now})
	w.must(err)
	defer other.Close()
	storeThere := func() error { return errorOf(other.Store(article, w.began, Disk)) }

	// From outside, a memory copy looks lost.
	held := w.store(Disk)
	w.store(Memory)
	w.flush()
	w.must(storeThere())

	w.must(os.Remove(w.file(held)))
	is(t, errorOf(w.Read(held.ID)), ErrUncertain)
	says(t, storeThere(), "uncertain_custody in "+w.folder.dir)
	w.got(w.Settle(held.ID))
	w.must(storeThere())

	w.at(2 * time.Hour)
	w.blockedBy("reports_overdue")
	w.must(other.FlushAll(t.Context(), time.Minute, nil))
	w.blockedBy("reports_late")
	equal(t, "where", w.status().BlockedBy[0].Dir, other.folder.dir)
}
