// Package workspace is the layout of a folder that holds one agent's agreements for many URLs (docs/crawler.md). Each
// agreement has an ordinary folder in it.
package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const (
	format = "odexa-workspace-1"

	ownerFile     = "workspace.json"
	agreementsDir = "agreements"
	authorityDir  = "authority"
	changesFile   = "changes"
	lockFile      = "collect.lock"
)

// Workspace is the path of one.
type Workspace string

// Is reports whether dir is a workspace. It asks for as little as it can, so that no lost file keeps a copy from being
// deleted.
func Is(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, agreementsDir))
	return err == nil && info.IsDir()
}

var folderName = regexp.MustCompile(`^[0-9a-f]{32}-\d+$`)

// Of returns the workspace in which an agreement's folder lies, as far as its path shows one.
func Of(folder string) (w Workspace, inside bool) {
	folder, err := filepath.Abs(folder)
	parent := filepath.Dir(folder)
	inside = err == nil && filepath.Base(parent) == agreementsDir && folderName.MatchString(filepath.Base(folder))
	return Workspace(filepath.Dir(parent)), inside
}

// HistoryDir names the folder with the origin's revisions for an agreement's folder. The agreements of a workspace
// share one, but for those that an earlier release made, which go on with their own.
func HistoryDir(folder string) (dir string, shared bool) {
	own := filepath.Join(folder, authorityDir)
	if _, err := os.Lstat(own); err == nil {
		return own, false
	}
	w, inside := Of(folder)
	if !inside {
		// A link may lead into a workspace.
		target, err := filepath.EvalSymlinks(folder)
		if w, inside = Of(target); err != nil || !inside {
			return own, false
		}
	}
	return w.path(authorityDir), true
}

// Create makes a workspace of a new or empty folder, and leaves one as it is.
func Create(dir string) (Workspace, error) {
	w := Workspace(dir)
	// Another process may be making it, and its first entry is what [Is] looks for, so that comes second.
	holdsOthers := files.HoldsOthers(dir, agreementsDir)
	if Is(dir) {
		return w, nil
	}
	if holdsOthers {
		return "", fmt.Errorf("%s holds other files; give a workspace a new or empty folder", dir)
	}
	if err := os.MkdirAll(w.path(agreementsDir), 0o700); err != nil {
		return "", err
	}
	return w, errors.Join(files.SyncDir(dir), files.SyncDir(filepath.Dir(filepath.Clean(dir))))
}

func (w Workspace) path(name string) string { return filepath.Join(string(w), name) }

// LockPath names the lock that one collector holds at a time.
func (w Workspace) LockPath() string { return w.path(lockFile) }

type owner struct {
	Format    string      `json:"format"`
	Origin    wire.Origin `json:"origin"`
	ServiceID wire.ID     `json:"service_id"`
	ClientID  wire.ID     `json:"client_id"`
}

// Claim ties the workspace to one client of one service, since one process with one credential reports for all of it.
// The caller holds the lock.
func (w Workspace) Claim(origin wire.Origin, service, client wire.ID) error {
	claimant := owner{format, origin, service, client}
	found, err := w.owner()
	if errors.Is(err, fs.ErrNotExist) {
		return files.WriteBytes(w.path(ownerFile), files.Mode{Private: true}, append(wire.Encode(claimant), '\n'))
	}
	if err == nil && found != claimant {
		return fmt.Errorf("%s belongs to client %q at service %q of %s; give each credential a workspace of its own",
			w, found.ClientID, found.ServiceID, found.Origin)
	}
	return err
}

func (w Workspace) owner() (owner, error) {
	path := w.path(ownerFile)
	text, err := files.ReadText(path, 64<<10)
	if err != nil {
		return owner{}, err
	}
	found, err := wire.Decode[owner](text)
	if err != nil || found.Format != format {
		return owner{}, fmt.Errorf("%s does not have the format %s: it was changed, or made by a later release",
			path, format)
	}
	return *found, nil
}

// Origin is the site whose pages the workspace holds.
func (w Workspace) Origin() (wire.Origin, error) {
	found, err := w.owner()
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("nothing has been collected in %s", w)
	}
	return found.Origin, err
}

// Spell returns the one spelling of a URL of origin, or of a path, as people type it.
func Spell(origin wire.Origin, typed string) (wire.URL, error) {
	typed = WithoutNote(typed)
	// To encode it would be to agree for a URL with a second column in it.
	if strings.ContainsFunc(typed, unicode.IsControl) {
		return "", errors.New("the URL holds a tab or another control character; give one URL a line, and nothing else")
	}
	if strings.HasPrefix(typed, "/") {
		return policy.Spell(origin, typed)
	}
	scheme, rest, isURL := strings.Cut(typed, "://")
	if !isURL || !strings.EqualFold(scheme, "https") {
		return "", fmt.Errorf("%s is neither a URL that begins with https:// nor a path that begins with /",
			wire.Quote(WithoutPassword(typed)))
	}
	end := strings.IndexAny(rest+"/", "/?#")
	if strings.Contains(rest[:end], "@") {
		return "", errors.New("a URL may hold no user name or password")
	}
	site := scheme + "://" + rest[:end]
	if named, err := address.Among(site, origin); err != nil || named != origin {
		return "", fmt.Errorf("the credential is for resources of %s, not %s", origin, wire.Quote(site))
	}
	return policy.Spell(origin, rest[end:])
}

var note = regexp.MustCompile(`[\s\pZ]+#.*`)

// WithoutNote returns a typed URL without the space around it, or a note that a space and # set off.
func WithoutNote(typed string) string { return strings.TrimSpace(note.ReplaceAllString(typed, "")) }

var userInfo = regexp.MustCompile(`^([^/]*//)?[^/?#]*@`)

// WithoutPassword returns a typed URL as it may be printed.
func WithoutPassword(typed string) string { return userInfo.ReplaceAllString(typed, "${1}...@") }

// Folders lists the folder of every agreement, by name.
func (w Workspace) Folders() ([]string, error) {
	entries, err := os.ReadDir(w.path(agreementsDir))
	var folders []string
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			folders = append(folders, w.folder(entry.Name()))
		}
	}
	return folders, err
}

func (w Workspace) folder(name string) string { return filepath.Join(string(w), agreementsDir, name) }

// FolderOf names the folder of a URL's first agreement, its second, and so on.
func (w Workspace) FolderOf(resource wire.URL, number int) string {
	digest := sha256.Sum256([]byte(resource))
	return w.folder(fmt.Sprintf("%x-%d", digest[:16], number))
}

// FoldersOf lists the folders that a URL has, oldest first.
func (w Workspace) FoldersOf(resource wire.URL) []string {
	var folders []string
	for {
		next := w.FolderOf(resource, len(folders)+1)
		if _, err := os.Lstat(next); err != nil {
			return folders
		}
		folders = append(folders, next)
	}
}

// CustodyDir is where an agreement's copies are, unless a user names another place.
func CustodyDir(folder string) string { return filepath.Join(folder, "custody") }

// ResourceOf reads the URL that a folder was made for, without verifying it. It is empty if the folder does not say.
func ResourceOf(folder string) wire.URL {
	data, err := files.Read(filepath.Join(folder, filepath.Base(wire.RequestPath)), wire.MaxFileBytes)
	if err != nil {
		return ""
	}
	request, err := wire.ParseDoc[wire.Request](data)
	if err != nil {
		return ""
	}
	return request.Body.ResourceURL
}
