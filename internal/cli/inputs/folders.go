package inputs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
)

var (
	bundleName = regexp.MustCompile(`(?i)\.odexa\b[^/]*\.zst$`)
	// packedName is that of an archive, or of a download that wget has numbered.
	packedName = regexp.MustCompile(`(?i)\.(zst|zip|tar|tgz|tzst|gz|bz2|xz|7z|rar)(\.\d+)?$`)
)

// IsBundleName is true of NAME.odexa.tar.zst, also as a second download is named: NAME.odexa.tar (1).zst.
func IsBundleName(name string) bool { return bundleName.MatchString(name) }

// folderWalk finds the bundles under one folder.
type folderWalk struct {
	*finder
	// visited has the real paths of the folders, since links can form a loop.
	visited map[string]bool
	// suspect is a file that was skipped, though it may hold a bundle.
	suspect string
}

func (f *finder) addFolder(folder string) {
	before := len(f.Bundles)
	w := folderWalk{finder: f, visited: map[string]bool{}}
	w.walk(folder, false)
	switch {
	case len(f.Bundles) > before:
	case w.suspect != "":
		f.fail(folder, fmt.Errorf("the folder has no *%s file, but it has %s; rename or unpack that",
			bundle.Extension, w.suspect))
	default:
		f.fail(folder, fmt.Errorf("the folder has no %s and no *%s file, so %w",
			wire.ManifestPath, bundle.Extension, ErrNoBundles))
	}
}

// walk is quiet within a pack, whose own check names each file that does not belong.
func (w *folderWalk) walk(folder string, inPack bool) {
	entries, err := w.enter(folder)
	if err != nil {
		w.fail(folder, err)
	}
	if w.wantsPacks && packsums.IsPack(namesOf(entries)) {
		w.addPackFolder(folder)
		inPack = true
	}
	bundles := map[string]bool{}
	// The entries are sorted, so a bundle comes before its stamp.
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(folder, name)
		isDir := entry.IsDir() || entry.Type() == fs.ModeSymlink && isFolder(path)
		var reason string
		switch {
		case strings.HasPrefix(name, "._"):
			reason = "a name that starts with ._ is taken for macOS's notes on another file"
		case isDir && (strings.HasPrefix(name, ".") || name == "lost+found"):
			// Such folders hold files that are half written, deleted or out of reach.
			reason = "a hidden or system folder is read only if it is named"
		case isDir && !container.IsFolder(path):
			w.walk(path, inPack)
		case isDir || IsBundleName(name):
			bundles[name] = true
			w.add(foundBundle(path))
		case entry.Type() == fs.ModeSymlink && !strings.HasPrefix(name, ".") && !exists(path):
			w.fail(path, errors.New("it is a link that leads nowhere; mend it, or remove it"))
		case !bundles[strings.TrimSuffix(name, stamp.Suffix)]:
			reason = "its name does not end in " + bundle.Extension
			if packedName.MatchString(name) {
				w.suspect = path
			}
		}
		if reason != "" && !inPack {
			w.call.Warn("warning: passed over %s: %s", path, reason)
		}
	}
}

// enter returns a folder's entries, or none if it was entered before.
func (w *folderWalk) enter(folder string) ([]fs.DirEntry, error) {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	real, err := filepath.EvalSymlinks(absolute)
	if err != nil || w.visited[real] {
		return nil, err
	}
	w.visited[real] = true
	return os.ReadDir(folder)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func namesOf(entries []fs.DirEntry) (names []string) {
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
