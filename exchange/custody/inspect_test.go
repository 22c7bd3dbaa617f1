package custody

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

type tampering struct {
	name   string
	doubt  Doubt
	tamper func(path, elsewhere string) error
}

var tamperings = []tampering{
	{"lost", FileLost, func(path, _ string) error { return os.Remove(path) }},
	{"altered", FileAltered, func(path, _ string) error {
		return os.WriteFile(path, []byte(strings.ToUpper(loopback.Content)), 0o600)
	}},
	{"cut", FileAltered, func(path, _ string) error { return os.Truncate(path, 3) }},
	{"extended", FileAltered, func(path, _ string) error { return os.Truncate(path, 1<<20) }},
	{"hard link", FileLinked, os.Link},
	{"shared hard link", FileLinked, func(path, elsewhere string) error {
		return errors.Join(os.Chmod(path, 0o640), os.Link(path, elsewhere))
	}},
	{"shared and cut", FileAltered, func(path, _ string) error {
		return errors.Join(os.Chmod(path, 0o640), os.Truncate(path, 3))
	}},
	{"a folder", FileAltered, func(path, _ string) error {
		return errors.Join(os.Remove(path), os.Mkdir(path, 0o700))
	}},
	{"symbolic link", FileLinked, func(path, elsewhere string) error {
		return errors.Join(os.Rename(path, elsewhere), os.Symlink(elsewhere, path))
	}},
}

func TestATamperedFileIsUncertain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	looks := map[string]func(Copy){
		"restart": func(Copy) { w.restart() },
		"read":    func(c Copy) { is(t, errorOf(w.Read(c.ID)), ErrUncertain) },
		"copy":    func(c Copy) { is(t, errorOf(w.Copy(c.ID, Disk)), ErrUncertain) },
		"release": func(c Copy) { is(t, errorOf(w.Release(c.ID)), ErrUncertain) },
	}
	for _, tampering := range tamperings {
		for look, notice := range looks {
			c, sound, elsewhere := w.store(Disk), w.store(Disk), filepath.Join(t.TempDir(), "elsewhere")
			w.must(tampering.tamper(w.file(c), elsewhere))
			notice(c)
			equal(t, "the doubt of "+tampering.name+" after "+look, w.current(c).Doubt, tampering.doubt)
			w.blockedBy("uncertain_custody")
			is(t, errorOf(w.Copy(sound.ID, Disk)), ErrBlocked)
			equal(t, "the sound copy", w.got(w.Release(sound.ID)).State, Ended)
			equal(t, "the settled copy", w.got(w.Settle(c.ID)).State, Settled)
			equal(t, "the files", len(w.copyFiles()), 0)
			if tampering.doubt == FileLinked {
				w.must(errorOf(os.Stat(elsewhere)))
			}
		}
	}
	equal(t, "the reports", w.status().Reports, Reports{Pending: len(tamperings) * len(looks) * 5})
}

func TestNothingIsClaimedOfAnUncertainCopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: day + time.Hour})
	altered, restored := w.store(Disk), w.store(Disk)
	w.flush()
	w.must(errors.Join(os.Truncate(w.file(altered), 3), os.Remove(w.file(restored))))
	w.at(day)
	is(t, errorOf(w.Tick()), ErrUncertain)
	w.must(os.WriteFile(w.file(restored), article, 0o600))
	w.restart()
	equal(t, "the checkpoints", w.flush(), 0)
	equal(t, "a restored file's state", w.current(restored).State, Uncertain)

	// The deadline still removes both, and only the whole one has an end.
	w.at(day + time.Hour)
	equal(t, "the ends", w.flush(), 1)
	equal(t, "the files", len(w.copyFiles()), 0)
	equal(t, "the restored copy", w.current(restored).State, Ended)
	equal(t, "the altered copy", w.current(altered).State, Uncertain)
	w.at(day + 3*time.Hour)
	size := w.journal.Size()
	w.flush()
	equal(t, "the journal after another tick", w.journal.Size(), size)
	equal(t, "overdue", w.got(w.Settle(altered.ID)).RetentionOverdue, false)
	w.flush()
	findings := w.auditFinds("unaccounted", "end_missing").Findings
	equal(t, "the finding's subject", findings[0].Subject, altered.WriteEventID)
	equal(t, "what blocks", len(w.status().Blocked), 0)
}

func TestAWholeFileThatOthersCouldReadHasAnEnd(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no mode bits")
	}
	w := newWorld(t, loopback.Options{Retention: time.Hour})
	c := w.store(Disk)
	w.must(os.Chmod(w.file(c), 0o640))
	w.at(time.Hour - wakeAllowance)
	says(t, errorOf(w.pass(0)), string(FileExposed))
	w.flush()
	w.auditFinds("within")
}

// failReads makes every copy fail, on opening or else on reading, until it is mended.
func (w *world) failReads(opening bool, cause error) (repair func()) {
	sound := w.folder.open
	w.folder.open = func(name string) (io.ReadCloser, error) {
		err := &fs.PathError{Op: "read", Path: name, Err: cause}
		if opening {
			return nil, err
		}
		return io.NopCloser(iotest.ErrReader(err)), nil
	}
	return func() { w.folder.open = sound }
}

func TestAnUnreadableCopyIsStillRemoved(t *testing.T) {
	t.Parallel()
	for cause, opening := range map[error]bool{syscall.EACCES: true, syscall.EIO: false} {
		w := newWorld(t, loopback.Options{Retention: time.Hour})
		settled, repaired, expired := w.store(Disk), w.store(Disk), w.store(Disk)
		repair := w.failReads(opening, cause)
		is(t, errorOf(w.Release(settled.ID)), ErrUncertain)
		is(t, errorOf(w.Read(repaired.ID)), ErrUncertain)
		equal(t, "the settled copy", w.got(w.Settle(settled.ID)).State, Settled)
		repair()
		equal(t, "the mended copy", w.got(w.Settle(repaired.ID)).State, Ended)

		w.failReads(opening, cause)
		w.at(time.Hour - wakeAllowance)
		is(t, errorOf(w.pass(0)), ErrUncertain)
		equal(t, "the files", len(w.copyFiles()), 0)
		expired = w.current(expired)
		equal(t, "the doubt", expired.Doubt, FileUnreadable)
		equal(t, "that its end is missing", expired.EndMissing, true)
		equal(t, "the reports", w.flush(), 7)
	}
}

func TestATransientErrorLosesNoEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Hour})
	c := w.store(Disk)
	w.at(time.Hour)
	for _, cause := range transientErrors {
		repair := w.failReads(true, cause)
		is(t, errorOf(w.Tick()), cause)
		equal(t, "the state", w.current(c).State, Active)
		repair()
	}
	w.flush()
	w.auditFinds("within")
}

func TestAnErrorAfterTheRemovalLosesNoEnd(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows syncs no folder")
	}
	w := newWorld(t, loopback.Options{})
	for name, retry := range map[string]func(Copy){
		"release": func(c Copy) { w.got(w.Release(c.ID)) },
		"settle":  func(c Copy) { w.got(w.Settle(c.ID)) },
		"tick":    func(Copy) { w.flush() },
		"run":     func(Copy) { w.passes() },
		"close":   func(Copy) { w.restart() },
	} {
		c, dir := w.store(Disk), w.folder.dir
		w.reached = func(step string) {
			if step == "file removed" {
				w.folder.dir += ".out-of-reach"
			}
		}
		says(t, errorOf(w.Release(c.ID)), "durable")
		w.folder.dir, w.reached = dir, func(string) {}
		retry(c)
		equal(t, "the state after "+name, w.current(c).State, Ended)
	}
	w.flush()
	w.auditFinds("within")
}
