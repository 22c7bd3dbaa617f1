package files

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Folder is a folder that is being filled, and has not got its name yet. It is
// safe for concurrent use.
type Folder struct{ partial, name string }

// WriteFolder makes the folder path with the files that fill writes, durably, or
// leaves it as it was. An empty folder gives way, and anything else is an error.
// If the process is killed, a hidden .partial folder may be left.
func WriteFolder(path string, fill func(*Folder) error) error {
	for len(path) > 1 && os.IsPathSeparator(path[len(path)-1]) {
		path = path[:len(path)-1]
	}
	target, err := Resolve(path)
	if err != nil {
		return cannotWrite(path, err)
	}
	replaced, err := emptyFolder(path)
	if err != nil {
		return err
	}
	folder := &Folder{filepath.Join(filepath.Dir(target), "."+rand.Text()+".partial"), path}
	if err := os.Mkdir(folder.partial, 0o777); err != nil {
		return cannotWrite(path, err)
	}
	defer os.RemoveAll(folder.partial)
	if replaced != nil {
		// This fails only on a file system that has no modes to keep.
		_ = os.Chmod(folder.partial, replaced.Mode().Perm())
	}
	if err := fill(folder); err != nil {
		return err
	}
	if err := folder.publish(target, replaced != nil); err != nil {
		return cannotWrite(path, err)
	}
	return SyncDir(filepath.Dir(target))
}

// emptyFolder returns nil if there is nothing at path.
func emptyFolder(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, cannotWrite(path, err)
	}
	if entries, err := os.ReadDir(path); err != nil || len(entries) > 0 {
		return nil, fmt.Errorf("%w; name a new or empty folder", &ExistsError{path})
	}
	if here, err := os.Stat("."); err == nil && os.SameFile(here, info) {
		return nil, fmt.Errorf("%s is the working folder, which cannot be replaced; name a new one", path)
	}
	return info, nil
}

func (f *Folder) publish(target string, replace bool) error {
	err := filepath.WalkDir(f.partial, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return SyncDir(path)
	})
	if err != nil {
		return err
	}
	if replace {
		if err := syscall.Rmdir(target); err != nil { // it is no longer an empty folder
			return err
		}
	}
	return Rename(f.partial, target)
}

// FS reads back what was written.
func (f *Folder) FS() fs.FS { return os.DirFS(f.partial) }

// WriteBytes is Write for a small file.
func (f *Folder) WriteBytes(name string, data []byte) error {
	return f.Write(name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Write adds a new file, whose name has slashes.
func (f *Folder) Write(name string, fill func(io.Writer) error) error {
	path := filepath.Join(f.partial, filepath.FromSlash(name))
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return cannotWrite(f.name, err)
	}
	file, err := create(path, Mode{}, nil)
	if err != nil {
		return cannotWrite(f.name, err)
	}
	err = fillAndClose(file, func(w io.Writer) error {
		buffered := bufio.NewWriter(w)
		return cmp.Or(fill(buffered), buffered.Flush())
	})
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == path {
		return cannotWrite(f.name, err)
	}
	return err
}
