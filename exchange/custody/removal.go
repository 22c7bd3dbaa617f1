package custody

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// A removal that the journal cannot take is marked by an empty file, COPY.TIME.removed, which needs no space on a full
// disk.
const (
	markSuffix = ".removed"
	markLayout = "20060102T150405.000000000Z"
)

// removals holds when this process removed each copy that has no end yet, by folder. It outlasts an executor, since a
// keeper opens a folder again for each attempt.
type removals struct {
	mu       sync.Mutex
	byFolder map[string]map[wire.ID]instant
}

// withRemovals lets use read and change the removals of the executor's folder.
func (e *Executor) withRemovals(use func(map[wire.ID]instant)) {
	r := e.options.removals
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byFolder[e.folder.dir] == nil {
		r.byFolder[e.folder.dir] = map[wire.ID]instant{}
	}
	use(r.byFolder[e.folder.dir])
	if len(r.byFolder[e.folder.dir]) == 0 {
		delete(r.byFolder, e.folder.dir)
	}
}

func (e *Executor) hasRemovals() (found bool) {
	e.withRemovals(func(removed map[wire.ID]instant) { found = len(removed) > 0 })
	return found
}

// noteRemoval remembers that a reported copy has gone just now. It needs no turn.
func (e *Executor) noteRemoval(id wire.ID) {
	now := e.options.clock.read()
	e.withRemovals(func(removed map[wire.ID]instant) {
		if _, known := removed[id]; !known {
			removed[id] = now
		}
	})
}

// recallRemovals brings the removals that this process remembers into the inventory, and forgets those that have ended.
func (e *Executor) recallRemovals() {
	e.withRemovals(func(removed map[wire.ID]instant) {
		for id, at := range removed {
			if c := e.inventory.ByID[id]; !c.IsOpen() {
				delete(removed, id)
			} else if !c.OwesEnd {
				date, _ := e.options.clock.date(at)
				e.inventory.OweEnd(c, date)
			}
		}
	})
}

// dateRemoval brings the time of a removal up to date with what is known of the clock.
func (e *Executor) dateRemoval(c *inventory.Copy) (isFinal bool) {
	isFinal = true
	e.withRemovals(func(removed map[wire.ID]instant) {
		if at, known := removed[c.ID]; known {
			c.RemovedAt, isFinal = e.options.clock.date(at)
		}
	})
	return isFinal
}

// markRemoval writes a removal's time into a file's name, for other processes and for a restart.
func (e *Executor) markRemoval(c *inventory.Copy) error {
	name := string(c.ID) + "." + c.RemovedAt.Format(markLayout) + markSuffix
	if c.Mark == name {
		return nil
	}
	if err := e.folder.root.WriteFile(name, nil, 0o600); err != nil {
		return fmt.Errorf("the end of copy %s is lost if this process stops before it is recorded: %w", c.ID, err)
	}
	e.unmarkRemoval(c)
	c.Mark = name
	return e.folder.sync()
}

func (e *Executor) unmarkRemoval(c *inventory.Copy) {
	if c.Mark != "" {
		// A mark that stays is ignored once the journal has the removal.
		e.folder.root.Remove(c.Mark)
		c.Mark = ""
	}
}

// readRemovalMarks brings the removals that any process has marked into the inventory.
func (e *Executor) readRemovalMarks() error {
	entries, err := os.ReadDir(e.folder.dir)
	for _, entry := range entries {
		name, isMark := strings.CutSuffix(entry.Name(), markSuffix)
		id, when, _ := strings.Cut(name, ".")
		c := e.inventory.ByID[wire.ID(id)]
		if !isMark || !c.IsOpen() || !c.Written {
			continue
		}
		removed, timeErr := time.Parse(markLayout, when)
		// A crash can undo a removal that was never synced.
		if _, statErr := e.folder.root.Lstat(fileName(c)); timeErr != nil || !errors.Is(statErr, fs.ErrNotExist) {
			continue
		}
		c.Mark = entry.Name()
		if !c.OwesEnd {
			e.inventory.OweEnd(c, removed)
		}
	}
	return err
}

// inspect checks a copy's file. If it is missing because another process has removed it, the copy owes its end.
func (e *Executor) inspect(c *inventory.Copy, content []byte) (Doubt, error) {
	doubt, err := e.folder.inspect(c, content)
	if doubt == FileLost {
		if err := e.readRemovalMarks(); err != nil {
			return "", err
		}
	}
	return doubt, err
}
