package custody

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/wire"
)

const (
	journalFile = "journal"
	lockFile    = "lock"
	copySuffix  = ".copy"

	lockRetry = 5 * time.Millisecond
)

// folder is the private directory, which holds the journal, the lock and a file
// for each disk copy.
type folder struct {
	dir  string
	root *os.Root
	lock *flock.Flock
}

func openFolder(dir string) (*folder, error) {
	// Made absolute, so that a change of directory cannot move the lock.
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err = os.Mkdir(dir, 0o700); err == nil {
		err = files.SyncDir(filepath.Dir(dir))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot make the custody folder: %w", err)
	}
	if err := checkPrivate(dir, fs.ModeDir); err != nil {
		return nil, err
	}
	f := &folder{dir: dir}
	if err := f.checkDedicated(); err != nil {
		return nil, err
	}
	if err := checkPrivate(f.path(lockFile), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f.lock = flock.New(f.path(lockFile), flock.SetPermissions(0o600))
	f.root, err = os.OpenRoot(dir)
	return f, err
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) checkDedicated() error {
	entries, err := os.ReadDir(f.dir)
	if _, missing := os.Lstat(f.path(journalFile)); err != nil || missing == nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != lockFile {
			return fmt.Errorf("%s holds %s but no journal; name a new or empty folder, or put its journal back", f.dir, wire.Quote(entry.Name()))
		}
	}
	return nil
}

// checkKnown refuses a copy that the journal does not know. An intent precedes
// every file, so the journal has lost records, or the file is someone else's.
func (f *folder) checkKnown(known func(wire.ID) bool) error {
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), copySuffix); ok && !known(wire.ID(id)) {
			return fmt.Errorf("%s is a copy that the journal does not know; put the whole journal back, or take that file out of the folder", f.path(entry.Name()))
		}
	}
	return err
}

// acquire takes the operating system's lock, which dies with its process.
func (f *folder) acquire(wait time.Duration) error {
	held, err := f.lock.TryLock()
	if !held && err == nil && wait > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), wait)
		defer cancel()
		if held, err = f.lock.TryLockContext(ctx, lockRetry); ctx.Err() != nil {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", f.path(lockFile), err)
	}
	if !held {
		return fmt.Errorf("%w %s; try again when it has closed", ErrBusy, f.dir)
	}
	return nil
}

// exposedError says that others may reach a file, by permission or by another name.
type exposedError struct{ path, reason string }

func (e *exposedError) Error() string { return e.path + " is not private: " + e.reason }

// checkPrivate requires a folder, or with kind 0 a regular file, that only this
// user can reach.
func checkPrivate(path string, kind fs.FileMode) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	var reason string
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		reason = "it is a symbolic link; put the real thing in its place"
	case info.Mode().Type() != kind && kind == fs.ModeDir:
		reason = "it is not a folder"
	case info.Mode().Type() != kind:
		reason = "it is not a regular file"
	default:
		reason, err = exposure(path, info)
	}
	if reason != "" {
		return &exposedError{path, reason}
	}
	return err
}

const hardLinked = "it has another hard link; remove the other name"

func (h *holding) fileName() string { return string(h.id) + copySuffix }

func (f *folder) create(h *holding) (*os.File, error) {
	return f.root.OpenFile(h.fileName(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// inspect holds a copy's file against its write, and leaves the bytes in content
// unless that is nil. An error, unlike a doubt, may pass.
func (f *folder) inspect(h *holding, content []byte) (Doubt, error) {
	err := checkPrivate(f.path(h.fileName()), 0)
	if _, exposed := errors.AsType[*exposedError](err); exposed {
		return FileExposed, nil
	}
	var file *os.File
	if err == nil {
		file, err = f.root.Open(h.fileName())
	}
	if errors.Is(err, fs.ErrNotExist) {
		return FileLost, nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	source := io.TeeReader(io.LimitReader(file, int64(h.Bytes)+1), hash)
	if _, err = io.ReadFull(source, content); err == nil {
		_, err = io.Copy(io.Discard, source)
	}
	if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF {
		return "", err
	}
	if wire.Digest(hash.Sum(nil)) != h.ContentDigest {
		return FileAltered, nil
	}
	return "", nil
}

func (f *folder) sync() error { return files.SyncDir(f.dir) }
