package sqlite

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// File is the file of a database that stays open. SQLite would go on writing to it after it was removed or replaced,
// and no one else would see those rows.
type File struct {
	Path   string // absolute, with its links as they were given
	opened os.FileInfo
}

// FileAt notes which file path leads to now.
func FileAt(path string) (f File, err error) {
	if strings.Contains(path, "..") {
		f.Path, err = files.Resolve(path) // filepath.Abs would clean away a link before ".."
	} else {
		f.Path, err = filepath.Abs(path)
	}
	if err == nil {
		f.opened, err = os.Stat(f.Path)
	}
	return f, err
}

// CheckInPlace fails once the path no longer leads to that file.
func (f File) CheckInPlace() error {
	current, err := os.Stat(f.Path)
	if err == nil && !os.SameFile(current, f.opened) {
		return fmt.Errorf("%s is now another file", f.Path)
	}
	return err
}
