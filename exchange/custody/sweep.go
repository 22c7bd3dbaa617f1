package custody

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// deletedSuffix marks a copy whose command a sweep has run, since no journal can say so.
const deletedSuffix = ".deleted"

// Swept is the outcome of deleting without a journal. No end is reported for these copies, so an auditor will find
// end_missing.
type Swept struct {
	Deleted []string `json:"deleted"`
	// Waiting are the copies whose deadline could be read, and has not come.
	Waiting []string `json:"waiting"`
	// Undated are those whose deadline cannot be read. They go at the agreement's end of use, if that is known, or with
	// [Keeper.Purge].
	Undated []string `json:"undated"`
}

// Sweep deletes the copies whose deadline has come from a folder that cannot be opened. It trusts each line of the
// journal that still has its checksum, and changes none. A failure with one copy stops no other.
func (k Keeper) Sweep(ctx context.Context, place Place) (Swept, error) {
	now := wire.TimeOf(k.Options.withDefaults().Clock())
	return salvage(place, nil).remove(ctx, func(c *inventory.Copy) bool { return c.Deadline <= now })
}

// Purge deletes the copies named, or else all, whatever their deadlines. It reports no end, so release what can be
// released first.
func (k Keeper) Purge(ctx context.Context, place Place, ids ...string) (Swept, error) {
	if !place.Exists() {
		return Swept{}, errNoFolder(place.Dir())
	}
	return salvage(place, nil).remove(ctx, func(c *inventory.Copy) bool {
		return len(ids) == 0 || slices.Contains(ids, string(c.ID))
	})
}

// removeAndLog is remove for a process that keeps running, and so logs what it does.
func (r *salvaged) removeAndLog(ctx context.Context, log *slog.Logger, isDue func(*inventory.Copy) bool) error {
	swept, err := r.remove(ctx, isDue)
	for _, id := range swept.Deleted {
		log.Warn("removed with no end report", "copy", id, "dir", r.dir)
	}
	return err
}

// salvaged is what can still be learnt of a folder that cannot be opened.
type salvaged struct {
	dir     string
	copies  []*inventory.Copy // not yet removed, by deadline
	undated map[wire.ID]bool
	// mayRun says that no other user can have written the journal's commands.
	mayRun bool
}

// never is the deadline of a copy of which nothing is known.
var never = wire.TimeOf(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))

// salvage lists a folder's copies from its files, the sound lines of its journal, and the copies that the caller knows.
func salvage(place Place, known []*inventory.Copy) *salvaged {
	r := &salvaged{dir: place.Dir(), undated: map[wire.ID]bool{}}
	if !isCustodyFolder(r.dir) {
		return r
	}
	journalPath := filepath.Join(r.dir, journalFile)
	r.mayRun = onlyOwnerWrites(r.dir) && onlyOwnerWrites(journalPath)
	head, records := journal.Salvage(journalPath)
	found, err := journal.FindSchedule(place.Dir(), place.Agreement)
	dated := err == nil && (head == nil || *head == found.Header())
	lastResort := never
	if dated {
		lastResort = found.UseExpiresAt
	}

	copies := map[wire.ID]*inventory.Copy{}
	onDisk, _ := idsIn(r.dir, copySuffix)
	for _, id := range onDisk {
		copies[id], r.undated[id] = &inventory.Copy{ID: id, Deadline: lastResort}, true
	}
	learn := func(c *inventory.Copy, isDated bool) {
		if copies[c.ID] != nil || c.Elsewhere != nil {
			copies[c.ID], r.undated[c.ID] = c, !isDated
		}
	}
	for _, c := range known {
		learn(c, c.Deadline != never)
	}
	for _, record := range records {
		c := copies[record.Copy]
		isIntent := record.Op == journal.Writing && record.Intent.IsValid()
		switch {
		case isIntent && dated:
			learn(&inventory.Copy{ID: record.Copy, Intent: *record.Intent, Deadline: found.Deadline(*record.Intent)},
				true)
		case isIntent && c == nil:
			learn(&inventory.Copy{ID: record.Copy, Intent: *record.Intent, Deadline: never}, false)
		case c != nil && c.Elsewhere != nil &&
			slices.Contains([]journal.Op{journal.Removed, journal.Ended, journal.Settled}, record.Op):
			delete(copies, record.Copy)
		}
	}
	marked, _ := idsIn(r.dir, deletedSuffix)
	for _, id := range marked {
		delete(copies, id)
	}
	r.copies = slices.SortedFunc(maps.Values(copies), func(a, b *inventory.Copy) int {
		return cmp.Or(inventory.ByDeadline(a, b), cmp.Compare(a.ID, b.ID))
	})
	return r
}

// remove deletes the copies that are due. Files go first, since a command may be slow.
func (r *salvaged) remove(ctx context.Context, isDue func(*inventory.Copy) bool) (swept Swept, err error) {
	var errs []error
	gone := map[wire.ID]bool{}
	for _, elsewhere := range []bool{false, true} {
		for _, c := range r.copies {
			if (c.Elsewhere != nil) == elsewhere && isDue(c) {
				err := r.removeOne(ctx, c)
				gone[c.ID], errs = err == nil, append(errs, err)
			}
		}
	}
	for _, c := range r.copies {
		switch {
		case gone[c.ID]:
			swept.Deleted = append(swept.Deleted, string(c.ID))
		case r.undated[c.ID]:
			swept.Undated = append(swept.Undated, string(c.ID))
		case !isDue(c):
			swept.Waiting = append(swept.Waiting, string(c.ID))
		}
	}
	r.copies = slices.DeleteFunc(r.copies, func(c *inventory.Copy) bool { return gone[c.ID] })
	if len(swept.Deleted) > 0 {
		errs = append(errs, files.SyncDir(r.dir))
	}
	return swept, errors.Join(errs...)
}

func (r *salvaged) removeOne(ctx context.Context, c *inventory.Copy) error {
	if c.Elsewhere == nil {
		if err := os.Remove(filepath.Join(r.dir, fileName(c))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot remove copy %s: %w", c.ID, err)
		}
		return nil
	}
	if !r.mayRun {
		return fmt.Errorf("copy %s lives elsewhere, and is yours to delete: "+
			"its command is not run, since another user can change %s", c.ID, r.dir)
	}
	if err := runDeletion(ctx, c.Elsewhere, c.ID); err != nil {
		return err
	}
	// Without its mark, the command is only run again.
	os.WriteFile(filepath.Join(r.dir, filepath.Base(string(c.ID))+deletedSuffix), nil, 0o600)
	return nil
}

// onlyOwnerWrites reports whether no other user can change a file. That is true of a missing one, from which nothing is
// read.
func onlyOwnerWrites(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !othersCanWrite(info)
}
