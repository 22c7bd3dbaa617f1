package packsums

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// The names in a pack's own folder.
const (
	SumsFile  = "SHA256SUMS"
	IndexFile = "index.html"
	TrustFile = "trust.json"

	bundlesFolder = "bundles"
)

// File is a file in a folder or a zip, or one that a browser was given.
type File struct {
	Path string // with slashes
	Open func() (io.ReadCloser, error)
}

var errNotRegular = errors.New("it is not an ordinary file")

// List returns every file of fsys but for litter.
func List(fsys fs.FS) (list []File, err error) {
	err = fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !IsLitter(name) {
			list = append(list, File{name, func() (io.ReadCloser, error) { return openRegular(fsys, name) }})
		}
		return err
	})
	return list, err
}

// openRegular refuses a pipe or a device, which may never end.
func openRegular(fsys fs.FS, name string) (io.ReadCloser, error) {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	return fsys.Open(name)
}

// IsLitter is true of the files that macOS and Windows add to a folder unasked.
func IsLitter(name string) bool {
	name = strings.ToLower(path.Base(name))
	return strings.HasPrefix(name, "._") || slices.Contains([]string{".ds_store", "thumbs.db", "desktop.ini"}, name)
}

// IsPack says whether a folder with these entries is a pack. Two of a pack's three
// marks are enough, so that a pack does not escape its check by losing one.
func IsPack(entries []string) bool {
	marks := 0
	for _, mark := range []string{SumsFile, IndexFile, bundlesFolder} {
		if slices.Contains(entries, mark) {
			marks++
		}
	}
	return marks >= 2
}

// Pack is the files under one pack's folder.
type Pack struct {
	// Dir is "." if the pack is all that was listed.
	Dir string
	// Files have paths within the pack.
	Files []File
}

// Find returns the packs in a list, in the order of their folders.
func Find(list []File) (packs []Pack) {
	entries := map[string][]string{}
	seen := map[string]bool{}
	for _, file := range list {
		for name := file.Path; name != path.Dir(name) && !seen[name]; name = path.Dir(name) {
			seen[name] = true
			entries[path.Dir(name)] = append(entries[path.Dir(name)], path.Base(name))
		}
	}
	position := map[string]int{}
	for _, dir := range slices.Sorted(maps.Keys(entries)) {
		if IsPack(entries[dir]) {
			position[dir] = len(packs)
			packs = append(packs, Pack{Dir: dir})
		}
	}
	for _, file := range list {
		for dir := range Folders(file.Path) {
			if i, isPack := position[dir]; isPack {
				packs[i].Files = append(packs[i].Files, File{strings.TrimPrefix(file.Path, dir+"/"), file.Open})
				break
			}
		}
	}
	return packs
}

// Folders yields the folders that hold a path, from the nearest out to ".".
func Folders(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name != path.Dir(name) {
			name = path.Dir(name)
			if !yield(name) {
				return
			}
		}
	}
}

// Read returns the whole of one of the pack's files, of at most limit bytes.
func (p Pack) Read(name string, limit int64) ([]byte, error) {
	i := slices.IndexFunc(p.Files, func(file File) bool { return file.Path == name })
	if i < 0 {
		return nil, fs.ErrNotExist
	}
	return p.Files[i].Read(limit)
}

// Read returns the whole file, of at most limit bytes.
func (f File) Read(limit int64) ([]byte, error) {
	r, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return files.ReadAll(r, f.Path, limit)
}

// Digest returns the file's SHA-256.
func (f File) Digest() (wire.Digest, error) {
	r, err := f.Open()
	if err != nil {
		return wire.Digest{}, err
	}
	defer r.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, r)
	return wire.Digest(hash.Sum(nil)), err
}
