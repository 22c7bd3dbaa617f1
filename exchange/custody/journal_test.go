package custody

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func (w *world) writeJournal(data []byte) {
	w.must(os.WriteFile(filepath.Join(w.dir, journalFile), data, 0o600))
}

// journalLine encodes the line that follows one with that checksum, as docs/custody.md describes it.
func journalLine(previous, record []byte) []byte {
	sum := sha256.Sum256(slices.Concat(previous, record))
	return fmt.Appendf(nil, "%x %s\n", sum[:8], record)
}

// refuses requires that a journal is neither opened nor changed.
func (w *world) refuses(data []byte, message string) {
	w.t.Helper()
	w.writeJournal(data)
	err := errorOf(w.tryOpen(Options{}))
	says(w.t, err, message)
	says(w.t, err, journal.Consequence)
	equal(w.t, "that the journal is unchanged", bytes.Equal(w.journalBytes(), data), true)
}

func TestATornLastRecordIsDropped(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	c := w.store(Disk)
	w.stop()
	whole := w.journalBytes()
	last := bytes.LastIndexByte(whole[:len(whole)-1], '\n') + 1
	for _, length := range []int{1, 15, 16, 17, 18, 500, len(whole) - last - 2} {
		for _, zeros := range []int{0, 100} {
			w.writeJournal(slices.Concat(whole[:last+length], make([]byte, zeros)))
			w.restart()
			equal(t, "the doubt", w.current(c).Doubt, WriteUnfinished)
			equal(t, "the reports", w.status().Reports, Reports{})
			equal(t, "the journal", string(w.journalBytes()), string(whole[:last]))
			w.stop()
		}
	}

	w.writeJournal(whole[:len(whole)-1])
	w.restart()
	equal(t, "a record that lacked only its line end", w.current(c).State, Active)
	equal(t, "the journal", string(w.journalBytes()), string(whole))
	w.stop()

	w.must(os.Remove(w.file(c)))
	w.writeJournal(whole[:40])
	w.restart()
	equal(t, "the copies after a torn header", len(w.status().Copies), 0)
}

func TestDamageIsRefusedAndLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	c := w.store(Disk)
	w.flush()
	w.stop()
	whole := w.journalBytes()
	for place, b := range whole {
		if place%41 == 0 || b == '\n' || place > len(whole)-4 {
			damaged := bytes.Clone(whole)
			damaged[place] ^= 1
			w.refuses(damaged, "fails its checksum")
		}
	}
	lines := bytes.SplitAfter(whole, []byte("\n"))
	w.refuses(slices.Concat(lines[0], lines[1], lines[2], lines[4]), "line 4 fails")
	w.refuses(slices.Concat(lines[0], lines[2], lines[1]), "line 2 fails")
	w.refuses(slices.Concat(whole, make([]byte, 64<<10+1)), "line 6 fails")
	w.refuses(slices.Concat(whole, []byte("a note")), "line 6 fails")
	w.refuses(slices.Concat(whole, []byte("\n")), "an editor has added")
	w.refuses(whole[:40], "empty or cut short")
	w.refuses([]byte("abc"), "no custody journal")
	w.refuses(make([]byte, 16<<20+1), "over the limit")

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(whole)
	w.must(err)
	for _, saved := range [][]byte{
		utf16, slices.Concat([]byte("\uFEFF"), whole), bytes.ReplaceAll(whole, []byte("\n"), []byte("\r\n")),
	} {
		w.refuses(saved, "saved by an editor")
	}
	w.refuses(journalLine(nil, []byte(`{"format":"odexa-custody-2"}`)), "use the release that wrote it")
	for _, impossible := range []journal.Record{
		{Op: journal.Ended, Copy: "unknown"}, {Op: journal.Written, Copy: wire.ID(c.ID)},
		{Op: "renewed", Copy: wire.ID(c.ID)},
	} {
		w.refuses(slices.Concat(whole, journalLine(lines[4][:16], wire.Encode(impossible))), "cannot follow")
	}

	w.must(os.Remove(filepath.Join(w.dir, journalFile)))
	for _, mustExist := range []bool{false, true} {
		says(t, errorOf(w.tryOpen(Options{MustExist: mustExist})), "but no journal. "+journal.Consequence)
	}
	w.writeJournal(whole)
	w.restart()
	equal(t, "the state with the journal put back", w.current(c).State, Active)

	w.writeJournal(lines[0])
	says(t, errorOf(w.Release(c.ID)), "while in use")
	says(t, w.Run(t.Context()),
		"while in use. "+journal.Consequence+". Put an exact copy of the journal back. With no backup, use")
}

func TestAnUnknownFileBlocksOnlyNewCopies(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Hour})
	released, expired := w.store(Disk), w.store(Disk)
	before := w.journalBytes()
	forgotten, stray := w.store(Disk), Copy{ID: "backup"}
	w.stop()
	w.writeJournal(before)
	w.must(os.WriteFile(w.file(stray), article, 0o600))
	w.restart()
	w.blockedBy("unknown_files")
	equal(t, "the unknown files", strings.Join(w.status().UnknownFiles, " "), forgotten.ID+".copy backup.copy")
	equal(t, "the released copy", w.got(w.Release(released.ID)).State, Ended)
	w.live(time.Hour)
	equal(t, "the expired copy", w.current(expired).State, Ended)
	w.auditFinds("within")
	w.must(errors.Join(os.Remove(w.file(forgotten)), os.Remove(w.file(stray))))
	w.got(w.Store(article, w.clock.Now(), Disk))
}

func TestTheFolderMustBePrivate(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no mode bits")
	}
	w := newWorld(t, loopback.Options{})
	c := w.store(Disk)
	w.stop()
	elsewhere := filepath.Join(t.TempDir(), "elsewhere")
	for _, name := range []string{"", journalFile, lockFile} {
		path := filepath.Join(w.dir, name)
		info, err := os.Stat(path)
		w.must(err)
		equal(t, "the permissions of others", info.Mode().Perm()&0o077, 0)
		refused := func(message string, change error, undo func() error) {
			t.Helper()
			w.must(change)
			says(t, errorOf(w.tryOpen(Options{})), message)
			w.must(undo())
		}
		refused("chmod", os.Chmod(path, 0o740), func() error { return os.Chmod(path, info.Mode()) })
		refused("symbolic link", errors.Join(os.Rename(path, elsewhere), os.Symlink(elsewhere, path)),
			func() error { return errors.Join(os.Remove(path), os.Rename(elsewhere, path)) })
		if name != "" {
			refused("hard link", os.Link(path, elsewhere), func() error { return os.Remove(elsewhere) })
		}
		if os.Geteuid() == 0 {
			refused("belongs to user", os.Chown(path, 12345, -1), func() error { return os.Chown(path, 0, -1) })
		}
	}
	says(t, errorOf(Open(w.file(c), w.agreement, Options{})), "not a folder")
	w.must(os.Chmod(w.file(c), 0o644))
	w.restart()
	equal(t, "the doubt", w.current(c).Doubt, FileExposed)
	equal(t, "a whole file that others could read", w.got(w.Settle(c.ID)).State, Ended)
}
