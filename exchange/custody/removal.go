package custody

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// A removal that the journal cannot take is marked by an empty file, COPY.TIME.removed,
// which needs no room on a full disk.
const (
	markSuffix = ".removed"
	markLayout = "20060102T150405.000000000Z"
)

// removals holds when this process removed each copy that has no end yet, by folder.
// It outlasts an executor, since a keeper opens a folder again for each attempt.
type removals struct {
	mu       sync.Mutex
	byFolder map[string]map[wire.ID]instant
}

func (r *removals) add(dir string, id wire.ID, at instant) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byFolder == nil {
		r.byFolder = map[string]map[wire.ID]instant{}
	}
	if r.byFolder[dir] == nil {
		r.byFolder[dir] = map[wire.ID]instant{}
	}
	if _, known := r.byFolder[dir][id]; !known {
		r.byFolder[dir][id] = at
	}
}

func (r *removals) get(dir string, id wire.ID) (at instant, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at, known = r.byFolder[dir][id]
	return at, known
}

func (r *removals) has(dir string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.byFolder[dir]) > 0
}

// filter forgets each of a folder's removals for which keep is false.
func (r *removals) filter(dir string, keep func(wire.ID, instant) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.byFolder[dir], func(id wire.ID, at instant) bool { return !keep(id, at) })
	if len(r.byFolder[dir]) == 0 {
		delete(r.byFolder, dir)
	}
}

// noteRemoval remembers that a reported copy has gone just now. It needs no turn.
func (e *Executor) noteRemoval(id wire.ID) {
	e.options.removals.add(e.folder.dir, id, e.options.clock.read())
}

// recallRemovals brings the removals that this process remembers into the ledger.
func (e *Executor) recallRemovals() {
	e.options.removals.filter(e.folder.dir, func(id wire.ID, at instant) bool {
		h := e.inventory.ByID[id]
		if h.IsOpen() && !h.OwesEnd {
			removed, _ := e.options.clock.date(at)
			e.inventory.OweEnd(h, removed)
		}
		return h.IsOpen()
	})
}

// dateRemoval brings the time of a removal up to date with what is known of the clock.
func (e *Executor) dateRemoval(h *inventory.Copy) (isFinal bool) {
	at, known := e.options.removals.get(e.folder.dir, h.ID)
	if !known {
		return true
	}
	h.RemovedAt, isFinal = e.options.clock.date(at)
	return isFinal
}

// markRemoval leaves a removal's time for other processes, and for a restart.
func (e *Executor) markRemoval(h *inventory.Copy) error {
	name := string(h.ID) + "." + h.RemovedAt.Format(markLayout) + markSuffix
	if h.Mark == name {
		return nil
	}
	if err := e.folder.root.WriteFile(name, nil, 0o600); err != nil {
		return fmt.Errorf("the end of copy %s is lost if this process stops before it is recorded: %w", h.ID, err)
	}
	e.unmarkRemoval(h)
	h.Mark = name
	return e.folder.sync()
}

func (e *Executor) unmarkRemoval(h *inventory.Copy) {
	if h.Mark != "" {
		// A mark that stays is ignored once the journal has the removal.
		e.folder.root.Remove(h.Mark)
		h.Mark = ""
	}
}

// readRemovalMarks brings the removals that any process has marked into the ledger.
func (e *Executor) readRemovalMarks() error {
	entries, err := os.ReadDir(e.folder.dir)
	for _, entry := range entries {
		name, isMark := strings.CutSuffix(entry.Name(), markSuffix)
		id, when, _ := strings.Cut(name, ".")
		h := e.inventory.ByID[wire.ID(id)]
		if !isMark || !h.IsOpen() || !h.Written {
			continue
		}
		removed, timeErr := time.Parse(markLayout, when)
		// A crash can undo a removal that was never synced.
		if _, statErr := e.folder.root.Lstat(fileName(h)); timeErr != nil || !errors.Is(statErr, fs.ErrNotExist) {
			continue
		}
		h.Mark = entry.Name()
		if !h.OwesEnd {
			e.inventory.OweEnd(h, removed)
		}
	}
	return err
}

// inspect is the folder's, but looks whether another process has removed a file that is missing.
// If so, the copy owes its end.
func (e *Executor) inspect(h *inventory.Copy, content []byte) (Doubt, error) {
	doubt, err := e.folder.inspect(h, content)
	if doubt == FileLost {
		if err := e.readRemovalMarks(); err != nil {
			return "", err
		}
	}
	return doubt, err
}
