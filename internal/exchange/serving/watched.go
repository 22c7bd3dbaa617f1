// Package serving is what a server that runs for months needs: files that are taken up when they are replaced, and an
// admin address. It links Prometheus, so no public package imports it.
package serving

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// retryAfter spaces the attempts to load files that could not be used. Their cure, such as another owner, need not show
// as a change.
const retryAfter = time.Second

// Watched is a value that is loaded from files, and again when they change. It is safe for concurrent use.
type Watched[T any] struct {
	paths []string
	load  func() (T, error)
	log   *slog.Logger

	mu       sync.Mutex
	value    T
	versions []os.FileInfo
	failure  error // of the last load
	triedAt  time.Time
}

// Watch loads the first value. load reads the files at paths.
func Watch[T any](log *slog.Logger, load func() (T, error), paths ...string) (*Watched[T], error) {
	// The versions come first, so that a change during the load is seen later.
	versions := versionsOf(paths)
	value, err := load()
	if err != nil {
		return nil, err
	}
	return &Watched[T]{paths: paths, load: load, log: log, value: value, versions: versions}, nil
}

// Current returns the newest value that could be loaded, for the cost of one stat a file. Files that cannot be used are
// named in the log, once.
func (w *Watched[T]) Current() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	versions := versionsOf(w.paths)
	changed := !slices.EqualFunc(versions, w.versions, sameVersion)
	retry := w.failure != nil && time.Since(w.triedAt) >= retryAfter
	if changed || retry {
		w.versions = versions
		w.reload()
	}
	return w.value
}

func (w *Watched[T]) reload() {
	files := strings.Join(w.paths, ", ")
	value, err := w.loadAgain()
	if err == nil {
		w.value = value
		w.log.Info("took up changed files", "files", files)
	} else if w.failure == nil || w.failure.Error() != err.Error() {
		w.log.Warn("cannot use changed files, so the earlier ones stay in use", "files", files, "cause", err.Error())
	}
	w.failure = err
	w.triedAt = time.Now()
}

// loadAgain calls load, unless a file is a pipe, which could wait for ever for a writer.
func (w *Watched[T]) loadAgain() (T, error) {
	for i, version := range w.versions {
		if version != nil && !version.Mode().IsRegular() {
			return w.value, fmt.Errorf("%s is not a regular file, and is read only at the start", w.paths[i])
		}
	}
	return w.load()
}

// versionsOf stats each file, following links. A missing one gives nil.
func versionsOf(paths []string) []os.FileInfo {
	versions := make([]os.FileInfo, len(paths))
	for i, path := range paths {
		if info, err := os.Stat(path); err == nil {
			versions[i] = info
		}
	}
	return versions
}

func sameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	if !a.Mode().IsRegular() && !b.Mode().IsRegular() {
		return true
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
