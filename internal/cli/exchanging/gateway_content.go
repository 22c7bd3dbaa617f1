package exchanging

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

func guardedContent(c *frame.Call, transport http.RoundTripper, log *slog.Logger) (http.Handler, error) {
	if c.IsSet("dir") == c.IsSet("upstream") {
		return nil, c.UsageError("give either --dir or --upstream")
	}
	if c.IsSet("dir") {
		for _, flag := range []string{"key", "credential", "tls-key"} {
			if wouldServe(c.String("dir"), c.String(flag)) {
				return nil, fmt.Errorf("--dir %s holds --%s %s, which an agent could then fetch; keep the content in a folder of its own", c.String("dir"), flag, c.String(flag))
			}
		}
		root, err := os.OpenRoot(c.String("dir"))
		return folderHandler{root}, err
	}
	upstream, err := url.Parse(c.String("upstream"))
	if err != nil || upstream.Host == "" || upstream.Scheme != "http" && upstream.Scheme != "https" {
		return nil, c.UsageError("--upstream must be a URL such as http://127.0.0.1:8080")
	}
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(upstream); r.SetXForwarded() },
		Transport: transport,
		ErrorLog:  slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			trouble := "cannot be reached"
			if r.Context().Err() != nil {
				trouble = "did not answer in time"
			}
			log.Error("the upstream server "+trouble, "cause", err.Error())
			api.WriteProblem(w, api.ServiceUnavailable.Because("the server behind the gateway %s", trouble))
		},
	}, nil
}

// folderHandler serves regular files only, each under its own name: no listing,
// index page or redirect, no hidden file and no link that leaves the folder.
type folderHandler struct{ root *os.Root }

func (h folderHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Path
	if info, err := h.root.Stat("." + name); err == nil && info.Mode().IsRegular() && visible(name) {
		if file, err := h.root.Open("." + name); err == nil {
			defer file.Close()
			http.ServeContent(w, r, path.Base(name), info.ModTime(), file)
			return
		}
	}
	api.WriteProblem(w, api.NotFound.Because("the publisher has no such file"))
}

func visible(urlPath string) bool { return !strings.Contains(urlPath, "/.") }

// wouldServe reports whether a folderHandler on dir has a path for file.
func wouldServe(dir, file string) bool {
	resolved := func(name string) string {
		name, _ = filepath.Abs(name)
		name, _ = filepath.EvalSymlinks(name)
		return name
	}
	inside, err := filepath.Rel(resolved(dir), resolved(file))
	return err == nil && visible("/"+filepath.ToSlash(inside))
}

// hostSite puts the origin's public files before the guard.
func hostSite(c *frame.Call, log *slog.Logger) (func(guarded http.Handler) http.Handler, error) {
	if c.IsSet("site") {
		site, err := origin.Open(c.String("site"), origin.Options{})
		if err != nil {
			return nil, err
		}
		return site.Host, nil
	}
	// The guard would ask for a token, which no one can get without these very files.
	const mistake = "this gateway does not host the origin's site; run it with --site, or have the server before it answer the site's paths"
	return func(guarded http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !origin.IsSitePath(r.URL.Path) {
				guarded.ServeHTTP(w, r)
				return
			}
			log.Error(mistake, "path", r.URL.Path)
			api.WriteProblem(w, api.NotFound.Because(mistake))
		})
	}, nil
}
