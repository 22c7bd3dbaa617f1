// Package files writes files whole or not at all, and reads the text files that
// people save.
package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Mode says how a file is written.
type Mode struct {
	Replace bool // an existing file is replaced, instead of being an error
	Private bool // only the owner can read it
}

// ExistsError is the refusal to replace a file. It matches [fs.ErrExist].
type ExistsError struct{ Path string }

func (e *ExistsError) Error() string { return e.Path + " already exists" }
func (e *ExistsError) Unwrap() error { return fs.ErrExist }

// Write gives path the bytes that fill writes, durably, or leaves it as it was.
// If the process is killed, a hidden .partial file may be left beside it.
func Write(path string, mode Mode, fill func(io.Writer) error) error {
	perm := fs.FileMode(0o666)
	if _, err := os.Lstat(path); err == nil {
		if !mode.Replace {
			return &ExistsError{path}
		}
		// Replace what a link points at, as an editor would, and keep its mode.
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
			existing, err := os.Stat(path)
			if err != nil {
				return err
			}
			if !existing.Mode().IsRegular() {
				return fmt.Errorf("cannot write %s: it is not a regular file", path)
			}
			perm = existing.Mode().Perm()
		}
	}
	if mode.Private {
		perm = 0o600
	}
	dir := filepath.Dir(path)
	partial := filepath.Join(dir, "."+rand.Text()+".partial")
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return renamed(err, partial, path)
	}
	defer os.Remove(partial)
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		return renamed(err, partial, path)
	}
	if err := publish(partial, path, mode.Replace); err != nil {
		return err
	}
	return SyncDir(dir)
}

// WriteBytes is Write for data already in memory.
func WriteBytes(path string, mode Mode, data []byte) error {
	return Write(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// renamed makes an error speak of the file that the user named.
func renamed(err error, partial, path string) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == partial {
		return fmt.Errorf("cannot write %s: %w", path, failure.Err)
	}
	return err
}

func publish(partial, path string, replace bool) error {
	if !replace {
		// A link, unlike a rename, fails if the name was taken meanwhile. Some
		// file systems have no links; there a second look has to do.
		if os.Link(partial, path) == nil {
			return nil
		}
		if _, err := os.Lstat(path); err == nil {
			return &ExistsError{path}
		}
	}
	return os.Rename(partial, path)
}

// SyncDir makes the creation or removal of a folder's entries durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder.
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
