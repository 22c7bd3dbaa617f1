package custody

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const (
	journalFile = journal.File
	lockFile    = journal.LockFile
	copySuffix  = ".copy"
)

// folder is the private directory, which holds the journal, the lock and a file for each disk copy.
type folder struct {
	dir  string
	root *os.Root
	lock *flock.Flock
	// open reads a copy. Tests replace it, since no mode makes a read fail for root.
	open    func(name string) (io.ReadCloser, error)
	unknown []string
	// endingOnly accepts a folder that others can read, but not change.
	endingOnly bool
}

func openFolder(dir string, mustExist, endingOnly bool) (*folder, error) {
	// Made absolute, so that a change of directory cannot move the lock.
	dir, err := files.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot find the custody folder: %w; check the name", err)
	}
	if _, err := os.Lstat(filepath.Join(dir, journalFile)); mustExist && errors.Is(err, fs.ErrNotExist) {
		return nil, cmp.Or(checkDedicated(dir), errNoFolder(dir))
	}
	err = os.Mkdir(dir, 0o700)
	if err == nil {
		err = files.SyncDir(filepath.Dir(dir))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot make the custody folder: %w", err)
	}
	f := &folder{dir: dir, endingOnly: endingOnly}
	if err := f.checkPrivate(dir, fs.ModeDir); err != nil {
		return nil, err
	}
	if err := checkDedicated(dir); err != nil {
		return nil, err
	}
	f.open = func(name string) (io.ReadCloser, error) { return f.root.Open(name) }
	if err := f.checkPrivate(f.path(lockFile), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f.lock = flock.New(f.path(lockFile), flock.SetPermissions(0o600))
	f.root, err = os.OpenRoot(dir)
	return f, err
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func errNoFolder(dir string) error {
	return fmt.Errorf("there is no custody folder at %s; check the name, or store a copy to begin one", dir)
}

// isCustodyFolder reports whether dir has any of a custody folder's own files.
func isCustodyFolder(dir string) bool {
	return slices.ContainsFunc([]string{journalFile, journal.ScheduleFile, lockFile}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}

// checkDedicated refuses to begin a journal among other files.
func checkDedicated(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if _, err := os.Lstat(filepath.Join(dir, journalFile)); err == nil {
		return nil
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), copySuffix) {
			return journal.Lost("%s holds copies but no journal", dir)
		} else if entry.Name() != lockFile && entry.Name() != journal.ScheduleFile {
			err = fmt.Errorf("%s holds %s but no journal; name a new or empty folder", dir, wire.Quote(entry.Name()))
		}
	}
	return err
}

// idsIn lists the files of a folder that end in a suffix, without it. A folder that cannot be read may give only some.
func idsIn(dir, suffix string) (ids []wire.ID, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if id, found := strings.CutSuffix(entry.Name(), suffix); found {
			ids = append(ids, wire.ID(id))
		}
	}
	return ids, err
}

// unknownFiles returns the unknown files that are still there. It looks only at those found on opening, so that its
// cost does not grow with the folder.
func (f *folder) unknownFiles() []string {
	return slices.DeleteFunc(slices.Clone(f.unknown), func(name string) bool {
		_, err := f.root.Lstat(name)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// acquire takes the operating system's lock, which dies with its process.
func (f *folder) acquire(ctx context.Context, wait time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	err := files.Lock(limited, f.lock, "the custody folder "+f.dir)
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, limited.Err()):
		return fmt.Errorf("cannot lock %s: %w", f.path(lockFile), err)
	case ctx.Err() != nil:
		return fmt.Errorf("%w %s: %w", ErrBusy, f.dir, ctx.Err())
	}
	return fmt.Errorf("%w %s; try again when it has closed", ErrBusy, f.dir)
}

// exposedError says that others may reach a file, by permission or by another name.
type exposedError struct {
	path, reason string
	doubt        Doubt // if the file is a copy
}

func (e *exposedError) Error() string {
	return e.path + " is not private: " + e.reason
}

// checkPrivate checks the folder itself, or its journal or lock. If others can only read it, that is a reason to make
// no copy, but none to keep one past its deadline.
func (f *folder) checkPrivate(path string, kind fs.FileMode) error {
	err := checkPrivate(path, kind)
	if _, exposed := errors.AsType[*exposedError](err); exposed && f.endingOnly {
		if info, statErr := os.Lstat(path); statErr == nil && info.Mode().Type() == kind && !othersCanWrite(info) {
			return nil
		}
	}
	return err
}

// checkPrivate requires a folder, or with kind 0 a regular file, that only this user can reach.
func checkPrivate(path string, kind fs.FileMode) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return err
	case info.Mode().Type() == fs.ModeSymlink:
		return &exposedError{path, "it is a symbolic link; put the real thing in its place", FileLinked}
	case info.Mode().Type() != kind && kind == fs.ModeDir:
		return fmt.Errorf("%s is not a folder", path)
	case info.Mode().Type() != kind:
		return &exposedError{path, "it is not a regular file", FileAltered}
	}
	if kind != fs.ModeDir {
		if names, err := countNames(path, info); err != nil {
			return err
		} else if names > 1 {
			return &exposedError{path, "it has another hard link; remove the other name", FileLinked}
		}
	}
	if reason := exposure(info); reason != "" {
		return &exposedError{path, reason, FileExposed}
	}
	return nil
}

func (f *folder) create(c *inventory.Copy) (*os.File, error) {
	return f.root.OpenFile(fileName(c), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (f *folder) sync() error { return files.SyncDir(f.dir) }

func fileName(c *inventory.Copy) string { return string(c.ID) + copySuffix }

func (f *folder) openJournal(header journal.Header) (*journal.Journal, error) {
	path := f.path(journalFile)
	if err := f.checkPrivate(path, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := f.root.OpenFile(journalFile, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	holdsCopies := func() bool {
		ids, _ := idsIn(f.dir, copySuffix) // the executor meets the error when it lists them
		return len(ids) > 0
	}
	return journal.New(file, path, header, holdsCopies), nil
}
