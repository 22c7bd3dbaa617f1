package gateway

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// filesNamed makes files that each hold their own name.
func filesNamed(t *testing.T, names ...string) (dir string) {
	dir = t.TempDir()
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(name), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func link(t *testing.T, target, name string) {
	os.Remove(name)
	if err := os.Symlink(filepath.FromSlash(target), name); err != nil {
		t.Skip(err)
	}
}

// expectAnswers takes for each path the body, or else the status and any location. With prefixes, the requests are
// public ones.
func expectAnswers(t *testing.T, folder Folder, guarded prefixes, answers map[string]string) {
	t.Helper()
	for path, want := range answers {
		request := httptest.NewRequest(http.MethodGet, path, nil)
		if guarded != nil {
			request = request.WithContext(context.WithValue(t.Context(), audienceKey{}, audience{isPublic: true, guarded: guarded}))
		}
		answer := httptest.NewRecorder()
		folder.ServeHTTP(answer, request)
		got := answer.Body.String()
		if answer.Code != http.StatusOK {
			got = strings.TrimSpace(strconv.Itoa(answer.Code) + " " + answer.Header().Get("Location"))
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", path, got, want)
		}
	}
}

func TestAGuardedFolderServesItsOwnVisibleFilesOnly(t *testing.T) {
	dir := filesNamed(t, "outside.txt", "content/a/index.html", "content/a/b.txt", "content/.secret",
		"content/.git/config", "content/list/c.txt")
	folder := Folder{Dir: filepath.Join(dir, "content")}
	expectAnswers(t, folder, nil, map[string]string{
		"/a/b.txt": "content/a/b.txt", "/a/index.html": "content/a/index.html", "/a/": "404", "/a/b.txt/": "404",
		"/a": "404", "/list/": "404", "/.secret": "404", "/.git/config": "404", "/../outside.txt": "404",
		"/absent": "404",
	})
	link(t, "../outside.txt", filepath.Join(folder.Dir, "link.txt"))
	expectAnswers(t, folder, nil, map[string]string{"/link.txt": "404"})
}

func TestPublicPathsHaveIndexPagesAndLeadToNoGuardedFile(t *testing.T) {
	dir := filesNamed(t, "index.html", "about/index.html", "paid/index.html", "articles/a", "issues/5/a", "issues/50/a",
		".well-known/x", ".well-known-not", ".env")
	guarded := mustParsePrefixes(t, "/articles/", "/paid/index", "/current/")
	expectAnswers(t, Folder{Dir: dir}, guarded, map[string]string{
		"/": "index.html", "/about/": "about/index.html", "/about?a=1": "301 /about/?a=1",
		"/.well-known/x": ".well-known/x", "/paid/": "404", "/issues/": "404", "/.env": "404",
		"/.well-known-not": "404",
	})
	link(t, "articles", filepath.Join(dir, "alias"))
	link(t, "issues/5", filepath.Join(dir, "current"))
	expectAnswers(t, Folder{Dir: dir},
		guarded, map[string]string{"/alias/a": "404", "/issues/5/a": "404", "/issues/50/a": "issues/50/a"})
}

func TestAFolderOrALinkMayBeSwapped(t *testing.T) {
	dir := filesNamed(t, "one/a", "two/a", "three/a", "three/key.pem")
	folder := Folder{Dir: filepath.Join(dir, "live"), Private: []string{filepath.Join(dir, "three", "key.pem")}}
	link(t, "one", folder.Dir)
	expectAnswers(t, folder, nil, map[string]string{"/a": "one/a"})

	if err := os.Rename(filepath.Join(dir, "one"), filepath.Join(dir, "old")); err != nil {
		t.Fatal(err)
	}
	expectAnswers(t, folder, nil, map[string]string{"/a": "503"})
	if err := folder.Check(); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the check of a missing folder gave %v", err)
	}
	if err := os.Rename(filepath.Join(dir, "two"), filepath.Join(dir, "one")); err != nil {
		t.Fatal(err)
	}
	expectAnswers(t, folder, nil, map[string]string{"/a": "two/a"})

	link(t, "three", folder.Dir)
	expectAnswers(t, folder, nil, map[string]string{"/a": "three/a", "/key.pem": "404"})
	if err := folder.Check(); err == nil || !strings.Contains(err.Error(), "holds the private file") {
		t.Errorf("the check of a folder with a key gave %v", err)
	}
}
