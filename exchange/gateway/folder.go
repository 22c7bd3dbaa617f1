package gateway

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Folder serves regular files: no listing, no hidden file and no link that leaves the folder. A guarded file is served
// under its own name only. The public paths of a [Front] also get /.well-known/, and they and its readers get index.html
// for a folder.
type Folder struct {
	// Dir is looked up for each request, so a link or a mount may be swapped.
	Dir string
	// Private names files that are never served, such as keys.
	Private []string
}

// Check says why the folder cannot be served: it is not there, or it holds a private file.
func (f Folder) Check() error {
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return fmt.Errorf("cannot open the content's folder: %w", err)
	}
	defer root.Close()
	for _, file := range f.Private {
		if name, err := f.pathTo(file); err == nil && visible(name, true) {
			return fmt.Errorf("the folder %s holds the private file %s, which could then be fetched; "+
				"keep the content in a folder of its own", f.Dir, file)
		}
	}
	return nil
}

// pathTo gives a file's path from the folder, with no link in it. It begins with /.. for a file outside.
func (f Folder) pathTo(file string) (string, error) {
	dir, err := realPath(f.Dir)
	if err != nil {
		return "", err
	}
	file, err = realPath(file)
	if err != nil {
		return "", err
	}
	inside, err := filepath.Rel(dir, file)
	return "/" + filepath.ToSlash(inside), err
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

func visible(urlPath string, public bool) bool {
	if public && strings.HasPrefix(urlPath, "/.well-known/") {
		urlPath = strings.TrimPrefix(urlPath, "/.well-known")
	}
	return !strings.Contains(urlPath, "/.") && !strings.ContainsAny(urlPath, "\\\x00")
}

var errNoFile = api.NotFound.Because("the publisher has no such file")

func (f Folder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !requireRead(w, r) {
		return
	}
	if err := f.serve(w, r); err != nil {
		refuse(w, r, err)
	}
}

func (f Folder) serve(w http.ResponseWriter, r *http.Request) error {
	to := audienceOf(r)
	name := r.URL.Path
	if !visible(name, to.isPublic) {
		return errNoFile
	}
	if !to.isAgent() && strings.HasSuffix(name, "/") {
		name += "index.html"
	}
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return unavailable("the gateway cannot open the publisher's folder", err)
	}
	defer root.Close()
	// Opening a pipe would wait for a writer.
	info, err := root.Stat("." + name)
	if err != nil {
		return refusalOf(r, err)
	}
	if !to.isAgent() && info.IsDir() && name == r.URL.Path {
		folder := url.URL{Path: path.Clean(name) + "/", RawQuery: r.URL.RawQuery}
		http.Redirect(w, r, folder.String(), http.StatusMovedPermanently)
		return nil
	}
	if !info.Mode().IsRegular() || to.isPublic && !f.isOpenToAll(name, to.guarded) {
		return errNoFile
	}
	file, err := root.Open("." + name)
	if err != nil {
		return refusalOf(r, err)
	}
	defer file.Close()
	return f.serveFile(w, r, file)
}

func (f Folder) serveFile(w http.ResponseWriter, r *http.Request, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if f.isPrivate(info) {
		return errNoFile
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, info.ModTime().UnixNano(), info.Size()))
	http.ServeContent(w, r, info.Name(), info.ModTime(), file)
	return nil
}

// isOpenToAll reports whether a public path may be served. It is false for an index page that is guarded, for a link to
// a guarded file, and for a file in the folder that a guarded link leads to.
func (f Folder) isOpenToAll(name string, guarded prefixes) bool {
	target, err := f.resolve(name)
	if err != nil || !guarded.leaveOpen(name) || !guarded.leaveOpen(target) {
		return false
	}
	return !slices.ContainsFunc(guarded, func(p prefix) bool { return f.leadsTo(p, target) })
}

func (f Folder) resolve(urlPath string) (string, error) {
	return f.pathTo(filepath.Join(f.Dir, filepath.FromSlash(urlPath)))
}

// leadsTo reports whether a path with no link in it is under a prefix, once the prefix's own links are followed.
func (f Folder) leadsTo(p prefix, target string) bool {
	linked, err := f.resolve(p.plain)
	return err == nil && strings.HasPrefix(target+"/", strings.TrimSuffix(path.Clean(linked), "/")+"/")
}

func (f Folder) isPrivate(info fs.FileInfo) bool {
	return slices.ContainsFunc(f.Private, func(name string) bool {
		private, err := os.Stat(name)
		return err == nil && os.SameFile(info, private)
	})
}

// refusalOf returns the refusal for a file that cannot be opened. It logs the cause if the file is there, as for a link
// out of the folder or a file that the gateway may not read.
func refusalOf(r *http.Request, err error) error {
	absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
	if !absent {
		api.OutcomeOf(r.Context()).Cause = err
	}
	return errNoFile
}
