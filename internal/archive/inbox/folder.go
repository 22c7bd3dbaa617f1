package inbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
)

// walk adds the files under a folder. visited has the real paths of the folders, since links can form a loop.
func (f *Finder) walk(folder string, inPack bool, visited map[string]bool) {
	entries, err := enter(folder, visited)
	if err != nil {
		f.fail(folder, err)
	}
	if f.IsPack != nil && f.IsPack(folder, namesOf(entries)) {
		inPack = true
	}
	bundles := map[string]bool{}
	// The entries are sorted, so a bundle comes before its stamp.
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(folder, name)
		isDir := entry.IsDir() || entry.Type() == fs.ModeSymlink && IsFolder(path)
		var reason string
		switch {
		case strings.HasPrefix(name, "._"):
			reason = appleReason
		case isDir && isHidden(name):
			reason = hiddenReason
		case isDir && !container.IsFolder(path):
			f.walk(path, inPack, visited)
		case isDir || IsEvidenceName(name):
			bundles[name] = true
			f.AddFound(path)
		case entry.Type() == fs.ModeSymlink && !strings.HasPrefix(name, ".") && !exists(path):
			f.fail(path, errors.New("it is a link that leads nowhere; mend it, or remove it"))
		case !bundles[strings.TrimSuffix(name, stamp.Suffix)]:
			reason = f.misnamed(path)
		}
		if reason != "" && !inPack {
			f.PassedOver(path, reason)
		}
	}
}

// AddFound adds a file that the user did not name. Nobody may ever write to a pipe there.
func (f *Finder) AddFound(path string) {
	if IsPipe(path) {
		f.fail(path, errors.New("it is a pipe or a device, not a file; to read a pipe, name it by itself"))
		return
	}
	f.Files = append(f.Files, File{Name: path})
}

// enter returns a folder's entries, or none if it was entered before.
func enter(folder string, visited map[string]bool) ([]fs.DirEntry, error) {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	real, err := filepath.EvalSymlinks(absolute)
	if err != nil || visited[real] {
		return nil, err
	}
	visited[real] = true
	return os.ReadDir(folder)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// IsFolder follows links.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IsPipe says that a file can be read only once, and may keep its reader waiting.
func IsPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

func namesOf(entries []fs.DirEntry) (names []string) {
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
