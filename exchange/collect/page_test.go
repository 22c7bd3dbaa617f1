package collect_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/collect"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
)

func (w *world) read(url string) string {
	w.Helper()
	_, content, err := w.keeper().ReadURL(w.dir, url)
	return string(must(content, err))
}

func TestAURLReadsAsItWasLastFetched(t *testing.T) {
	w := newWorld(t, storage)
	var page atomic.Value
	w.Protect(w.Service.Guard, http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		io.WriteString(reply, page.Load().(string))
	}))
	w.config.Refresh = true
	var results []collect.Result
	for _, text := range []string{"A", "B", "A"} {
		page.Store(text)
		results = append(results, w.gives("/articles/a", collect.Collected))
		equal(w, "the page", w.read("/articles/a"), text)
		w.clock.Advance(time.Minute)
	}
	equal(w, "the copy", w.gives("/articles/a", collect.Kept).Copy.ID, results[2].Copy.ID)

	executor := must(w.keeper().Open(custody.Place{Agreement: results[1].Folder}))
	defer executor.Close()
	must(executor.Copy(results[1].Copy.ID, custody.Disk))
	equal(w, "the page, beside a later child of B", w.read("/articles/a"), "A")
}

func TestAnEncodedReservedCharacterNamesAnotherPage(t *testing.T) {
	w := newWorld(t, storage)
	w.Protect(w.Service.Guard, http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		io.WriteString(reply, r.RequestURI)
	}))
	for _, path := range []string{"/articles/c++", "/articles/c%2B%2B", "/articles/a%3Db=c%2C%28"} {
		w.audit(w.gives(path, collect.Collected).Folder)
		equal(w, "what the site was asked for", w.read(path), path)
	}
}

func TestANoteIsNoPartOfAURL(t *testing.T) {
	w := newWorld(t, storage)
	const path = "/articles/a b"
	for _, note := range []string{" # front page", "   #to do", "\t# x\ty", "\u00a0# x", " #", " # see #2 and /b?c"} {
		if urls := must(collect.ReadList(strings.NewReader(path+note), "urls")); !slices.Equal(urls, []string{path}) {
			t.Errorf("with the note %q, the list is %q", note, urls)
		}
		equal(w, "the URL agreed", w.collect(path + note)[path+note].ResourceURL, w.Origin.URL+"/articles/a%20b")
	}
}
