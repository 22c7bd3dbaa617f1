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
	"syscall"

	"github.com/rogpeppe/go-internal/robustio"
)

// Mode says how a file is written.
type Mode struct {
	Replace bool // an existing file is replaced, instead of being an error
	Private bool // only the owner can read it; on Windows, its folder's access list decides
	Public  bool // if it is new, everyone can read it, whatever the umask
}

// ExistsError is the refusal to replace a file. It matches [fs.ErrExist].
type ExistsError struct{ Path string }

func (e *ExistsError) Error() string { return e.Path + " already exists" }
func (e *ExistsError) Unwrap() error { return fs.ErrExist }

// Write gives path the bytes that fill writes, durably, or leaves it as it was.
// It replaces what a link points at, as an editor would, and keeps that file's
// mode and owner. If the process is killed, a hidden .partial file may be left.
func Write(path string, mode Mode, fill func(io.Writer) error) error {
	if _, err := os.Lstat(path); err == nil && !mode.Replace {
		return &ExistsError{path}
	}
	target, err := Resolve(path)
	if err != nil {
		return cannotWrite(path, err)
	}
	replaced, err := os.Stat(target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return cannotWrite(path, err)
	}
	if replaced != nil && !replaced.Mode().IsRegular() {
		return fmt.Errorf("cannot write %s: it is not a regular file", path)
	}

	dir := filepath.Dir(target)
	partial := filepath.Join(dir, "."+rand.Text()+".partial")
	defer os.Remove(partial)
	file, err := create(partial, mode, replaced)
	if err != nil {
		return cannotWrite(path, err)
	}
	if err := fillAndClose(file, fill); err != nil {
		if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == partial {
			return cannotWrite(path, err)
		}
		return err
	}
	switch err := publish(partial, target, mode.Replace); {
	case errors.Is(err, fs.ErrExist):
		return &ExistsError{path}
	case errors.Is(err, syscall.EBUSY):
		return fmt.Errorf("cannot write %s: a file that is mounted by itself cannot be replaced; mount its folder instead", path)
	case runtime.GOOS == "windows" && errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; it may be read-only, or open in another program", cannotWrite(path, err))
	case err != nil:
		return cannotWrite(path, err)
	}
	return SyncDir(dir)
}

// create makes an empty file with its final mode and owner. Replaced is nil if
// the file will replace none.
func create(path string, mode Mode, replaced fs.FileInfo) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	var perm fs.FileMode
	switch {
	case mode.Private:
		perm = 0o600
	case replaced != nil:
		perm = replaced.Mode().Perm()
	case mode.Public:
		perm = 0o644
	default:
		return os.OpenFile(path, flags, 0o666) // the umask decides
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	if replaced != nil {
		if err := keepOwner(file, replaced, perm); err != nil {
			file.Close()
			return nil, err
		}
	}
	// This fails only on a file system that has no modes to keep.
	_ = file.Chmod(perm)
	return file, nil
}

func fillAndClose(file *os.File, fill func(io.Writer) error) error {
	defer file.Close()
	if err := fill(file); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return file.Close()
}

// WriteBytes is Write for data already in memory.
func WriteBytes(path string, mode Mode, data []byte) error {
	return Write(path, mode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// cannotWrite makes an error speak of the file that the user named.
func cannotWrite(path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	} else if failure, ok := errors.AsType[*os.LinkError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

// Publish gives a finished file the name path, durably. It never replaces a file,
// and may leave the file under its old name too.
func Publish(finished, path string) error {
	switch err := publish(finished, path, false); {
	case errors.Is(err, fs.ErrExist):
		return &ExistsError{path}
	case err != nil:
		return cannotWrite(path, err)
	}
	return SyncDir(filepath.Dir(path))
}

func publish(partial, path string, replace bool) error {
	if !replace {
		// A link, unlike a rename, fails if the name was taken meanwhile. Some
		// file systems have no links; there a second look has to do.
		if os.Link(partial, path) == nil {
			return nil
		}
		if _, err := os.Lstat(path); err == nil {
			return fs.ErrExist
		}
	}
	return Rename(partial, path)
}

// Rename is [os.Rename], but tries again for two seconds on Windows. There it fails while any program,
// such as a virus scanner, has either file open.
func Rename(from, to string) error { return robustio.Rename(from, to) }

// SyncDir makes the creation or removal of a folder's entries durable, where the file system can.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder.
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	err = folder.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EBADF) || errors.Is(err, errors.ErrUnsupported) {
		return nil // Nor can some network and shared-folder mounts.
	}
	return err
}

// MkdirPublic is [os.MkdirAll] for folders that everyone can read, whatever the
// umask. It leaves a folder that exists as it is.
func MkdirPublic(dir string) error {
	dir = filepath.Clean(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return os.MkdirAll(dir, 0o755)
	}
	if parent := filepath.Dir(dir); parent != dir {
		if err := MkdirPublic(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&0o755 == 0o755 {
		return err
	}
	return os.Chmod(dir, info.Mode()|0o755)
}
