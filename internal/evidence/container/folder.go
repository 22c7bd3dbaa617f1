package container

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// maxFolderEntries is more files than a manifest of the largest size can list.
const maxFolderEntries = 200_000

// Folder reads an extracted bundle, in the layout's order.
type Folder struct {
	dir     string
	names   []string
	listed  bool
	current *os.File
	unread  int64
}

// NewFolder reads nothing until Next is called.
func NewFolder(dir string) *Folder { return &Folder{dir: dir} }

// IsFolder reports whether dir is an extracted bundle.
func IsFolder(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, wire.ManifestPath))
	return err == nil
}

func (f *Folder) list() error {
	f.listed = true
	// The final separator makes the walk enter dir even if it is a link.
	err := filepath.WalkDir(f.dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name, err := filepath.Rel(f.dir, path)
		f.names = append(f.names, filepath.ToSlash(name))
		if len(f.names) > maxFolderEntries {
			return wire.Faultf(wire.LimitExceeded,
				"the folder is over the limit of %d files, more than a manifest can list", maxFolderEntries)
		}
		return err
	})
	slices.SortFunc(f.names, wire.ComparePaths)
	return err
}

// Next moves to the next file, and returns io.EOF after the last.
func (f *Folder) Next() (path string, size int64, err error) {
	if err := f.Close(); err != nil {
		return "", 0, err
	}
	if !f.listed {
		if err := f.list(); err != nil {
			return "", 0, err
		}
	}
	if len(f.names) == 0 {
		return "", 0, io.EOF
	}
	path, f.names = f.names[0], f.names[1:]
	file := filepath.Join(f.dir, filepath.FromSlash(path))
	info, err := os.Lstat(file)
	if err != nil {
		return "", 0, err
	}
	if !info.Mode().IsRegular() {
		return "", 0, notRegular(path)
	}
	f.current, err = os.Open(file)
	f.unread = info.Size()
	return path, f.unread, err
}

func (f *Folder) Read(data []byte) (int, error) {
	if f.unread == 0 {
		return 0, io.EOF
	}
	n, err := f.current.Read(data[:min(int64(len(data)), f.unread)])
	f.unread -= int64(n)
	if err == io.EOF {
		err = fmt.Errorf("%s shrank while it was being read", f.current.Name())
	}
	return n, err
}

// Close closes the current file.
func (f *Folder) Close() error {
	current := f.current
	f.current, f.unread = nil, 0
	if current == nil {
		return nil
	}
	return current.Close()
}
