package gateway

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestAGuardedFolderServesItsOwnVisibleFilesOnly(t *testing.T) {
	dir := t.TempDir()
	content := filepath.Join(dir, "content")
	for _, name := range []string{"outside.txt", "content/a/index.html", "content/a/b.txt", "content/.secret", "content/.git/config", "content/list/c.txt"} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(name), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	os.Symlink("../outside.txt", filepath.Join(content, "link.txt")) // not every system allows one
	for path, want := range map[string]string{
		"/a/b.txt": "content/a/b.txt", "/a/index.html": "content/a/index.html", "/a/": "", "/a/b.txt/": "",
		"/a": "", "/list/": "", "/.secret": "", "/.git/config": "", "/link.txt": "", "/../outside.txt": "", "/absent": "",
	} {
		answer := httptest.NewRecorder()
		Folder{Dir: content}.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		if want == "" && answer.Code != http.StatusNotFound || want != "" && answer.Body.String() != want {
			t.Errorf("%s gave %d %s", path, answer.Code, answer.Body)
		}
	}
}
