package custody

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// deletedSuffix marks a copy whose command a sweep has run, since no journal can say so.
const deletedSuffix = ".deleted"

// Swept is the outcome of deleting without a journal. No end is reported for
// these copies, so an auditor will find end_missing.
type Swept struct {
	Deleted []string `json:"deleted"`
	// Waiting are the copies whose deadline could be read, and has not come.
	Waiting []string `json:"waiting"`
	// Undated are those whose deadline cannot be read. They go at the agreement's
	// end of use, if that is known, or with [Keeper.Purge].
	Undated []string `json:"undated"`
}

// Sweep deletes the copies whose deadline has come from a folder that cannot be
// opened. It believes each line of the journal that still has its checksum, and
// changes none. Trouble with one copy stops no other.
func (k Keeper) Sweep(ctx context.Context, place Place) (Swept, error) {
	now := wire.TimeOf(k.Options.withDefaults().Clock())
	return salvage(place, nil).remove(ctx, func(h *copyState) bool { return h.deadline <= now })
}

// Purge deletes the copies named, or else all, whatever their deadlines. It
// reports no end, so release what can be released first.
func (k Keeper) Purge(ctx context.Context, place Place, ids ...string) (Swept, error) {
	if !place.Exists() {
		return Swept{}, errNoFolder(place.Dir())
	}
	return salvage(place, nil).remove(ctx, func(h *copyState) bool { return len(ids) == 0 || slices.Contains(ids, string(h.id)) })
}

// sweep is remove for a process that keeps running, and so logs what it does.
func (k Keeper) sweep(ctx context.Context, r *salvaged, isDue func(*copyState) bool) error {
	swept, err := r.remove(ctx, isDue)
	for _, id := range swept.Deleted {
		k.Options.Log.Warn("removed with no end report", "copy", id, "dir", r.dir)
	}
	return err
}

// salvaged is what can still be learnt of a folder that is refused.
type salvaged struct {
	dir     string
	copies  []*copyState // not yet removed, by deadline
	undated map[wire.ID]bool
	// mayRun says that no other user can have written the journal's commands.
	mayRun bool
}

// never is the deadline of a copy of which nothing is known.
var never = wire.TimeOf(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))

// salvage adds what the folder shows to the copies that the caller knows.
func salvage(place Place, known []*copyState) *salvaged {
	r := &salvaged{dir: place.Dir(), undated: map[wire.ID]bool{}}
	if !isCustodyFolder(r.dir) {
		return r
	}
	journalPath := filepath.Join(r.dir, journalFile)
	r.mayRun = onlyOwnerWrites(r.dir) && onlyOwnerWrites(journalPath)
	head, records := soundRecords(journalPath)
	found, err := findSchedule(place)
	dated := err == nil && (head == nil || *head == found.header())
	lastResort := never
	if dated {
		lastResort = found.UseExpiresAt
	}

	copies := map[wire.ID]*copyState{}
	entries, _ := os.ReadDir(r.dir)
	for _, entry := range entries {
		if id, isCopy := strings.CutSuffix(entry.Name(), copySuffix); isCopy {
			copies[wire.ID(id)], r.undated[wire.ID(id)] = &copyState{id: wire.ID(id), deadline: lastResort}, true
		}
	}
	learn := func(h *copyState, isDated bool) {
		if copies[h.id] != nil || h.Elsewhere != nil {
			copies[h.id], r.undated[h.id] = h, !isDated
		}
	}
	for _, h := range known {
		learn(h, h.deadline != never)
	}
	for _, record := range records {
		h := copies[record.Copy]
		isIntent := record.Op == opWriting && record.Intent != nil && record.Intent.isPossible()
		switch {
		case isIntent && dated:
			learn(&copyState{id: record.Copy, intent: *record.Intent, deadline: found.deadline(*record.Intent)}, true)
		case isIntent && h == nil:
			learn(&copyState{id: record.Copy, intent: *record.Intent, deadline: never}, false)
		case h != nil && h.Elsewhere != nil && slices.Contains([]op{opRemoved, opEnded, opSettled}, record.Op):
			delete(copies, record.Copy)
		}
	}
	for _, entry := range entries {
		if id, isMark := strings.CutSuffix(entry.Name(), deletedSuffix); isMark {
			delete(copies, wire.ID(id))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(copies)) {
		r.copies = append(r.copies, copies[id])
	}
	slices.SortStableFunc(r.copies, byDeadline)
	return r
}

// soundRecords reads a journal as an editor may have saved it. A line counts if
// its checksum follows from one of the lines just before it.
func soundRecords(path string) (head *header, records []*record) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil
	}
	defer file.Close()
	// Whatever could be read before an error is as good as any.
	text, _ := io.ReadAll(files.Text(io.LimitReader(file, 2*standardLimits.journalBytes)))
	const lookBack = 8
	var before [][]byte
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if len(line) <= checksumLength {
			continue
		}
		if body, isFirst := decodeLine(nil, line); isFirst {
			head, _ = wire.Decode[header](body)
		}
		for _, checksum := range slices.Backward(before) {
			if body, sound := decodeLine(checksum, line); sound {
				if decoded, err := wire.Decode[record](body); err == nil {
					records = append(records, decoded)
				}
				break
			}
		}
		// If it is this line's checksum that is damaged, its record still gives the right one.
		var last []byte
		if len(before) > 0 {
			last = before[len(before)-1]
		}
		before = append(before, encodeLine(last, line[checksumLength+1:])[:checksumLength], line[:checksumLength])
		before = before[max(0, len(before)-lookBack):]
	}
	return head, records
}

// remove deletes the files first, since a command may be slow.
func (r *salvaged) remove(ctx context.Context, isDue func(*copyState) bool) (swept Swept, err error) {
	var errs []error
	gone := map[wire.ID]bool{}
	for _, elsewhere := range []bool{false, true} {
		for _, h := range r.copies {
			if (h.Elsewhere != nil) == elsewhere && isDue(h) {
				err := r.removeOne(ctx, h)
				gone[h.id], errs = err == nil, append(errs, err)
			}
		}
	}
	for _, h := range r.copies {
		switch {
		case gone[h.id]:
			swept.Deleted = append(swept.Deleted, string(h.id))
		case r.undated[h.id]:
			swept.Undated = append(swept.Undated, string(h.id))
		case !isDue(h):
			swept.Waiting = append(swept.Waiting, string(h.id))
		}
	}
	r.copies = slices.DeleteFunc(r.copies, func(h *copyState) bool { return gone[h.id] })
	if len(swept.Deleted) > 0 {
		errs = append(errs, files.SyncDir(r.dir))
	}
	return swept, errors.Join(errs...)
}

func (r *salvaged) removeOne(ctx context.Context, h *copyState) error {
	if h.Elsewhere == nil {
		if err := os.Remove(filepath.Join(r.dir, h.fileName())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot remove copy %s: %w", h.id, err)
		}
		return nil
	}
	if !r.mayRun {
		return fmt.Errorf("copy %s lives elsewhere, and is yours to delete: its command is not run, since another user can change %s", h.id, r.dir)
	}
	if err := h.Elsewhere.run(ctx, h.id); err != nil {
		return err
	}
	// Without its mark, the command is only run again.
	os.WriteFile(filepath.Join(r.dir, filepath.Base(string(h.id))+deletedSuffix), nil, 0o600)
	return nil
}

// onlyOwnerWrites holds too for a file that is gone, from which nothing is read.
func onlyOwnerWrites(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !othersCanWrite(info)
}
