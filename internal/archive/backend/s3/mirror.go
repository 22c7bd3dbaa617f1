package s3

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/s3/objects"
	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// requestsTogether is how many downloads run side by side.
const requestsTogether = 8

// listing is entries of the log, by number.
type listing map[int64]objects.Object

func listLog(ctx context.Context, bucket *objects.Bucket) (listing, error) {
	found, err := bucket.List(ctx, logFolder)
	if err != nil {
		return nil, err
	}
	log := listing{}
	for key, object := range found {
		if number := entryNumber(key); number > 0 {
			log[number] = object
		}
	}
	// A listing may skip an entry that is written meanwhile, and show the next.
	for _, number := range slices.Sorted(maps.Keys(log)) {
		for earlier := number - 1; earlier > 0 && !log.has(earlier); earlier-- {
			if err := log.look(ctx, bucket, earlier); err != nil {
				return nil, err
			}
			if !log.has(earlier) {
				break
			}
		}
	}
	return log, nil
}

func (l listing) has(number int64) bool { return l[number].Key != "" }

// last returns the highest number, or 0.
func (l listing) last() (last int64) {
	for number := range l {
		last = max(last, number)
	}
	return last
}

// upTo returns the entries as far as a number.
func (l listing) upTo(last int64) listing {
	start := maps.Clone(l)
	maps.DeleteFunc(start, func(number int64, _ objects.Object) bool { return number > last })
	return start
}

// look adds an entry if it exists.
func (l listing) look(ctx context.Context, bucket *objects.Bucket, number int64) error {
	object, exists, err := bucket.Find(ctx, entryKey(number))
	if exists {
		l[number] = object
	}
	return err
}

// replayed is what is remembered of an entry whose rows are in the index.
type replayed struct {
	Number   int64       `json:"number"`
	Size     int64       `json:"size"`
	ETag     string      `json:"etag"`
	Checksum wire.Digest `json:"checksum"` // zero if the entry is damaged
	Packs    []pack      `json:"packs"`
}

// history is the log as far as it has been replayed. It is only appended to, so a
// copy stays as it was.
type history struct {
	entries []replayed
	faults  wire.Faults // of entries that are lost
}

func (h history) last() (last replayed) {
	if len(h.entries) > 0 {
		last = h.entries[len(h.entries)-1]
	}
	return last
}

// packAt reports whether an address lies within a pack.
func (h history) packAt(at address) (pack, bool) {
	i, found := slices.BinarySearchFunc(h.entries, at.entry,
		func(r replayed, number int64) int { return cmp.Compare(r.Number, number) })
	if !found || at.pack < 0 || at.pack >= int64(len(h.entries[i].Packs)) {
		return pack{}, false
	}
	p := h.entries[i].Packs[at.pack]
	return p, at.offset >= 0 && at.length > 0 && at.length <= p.Size-at.offset
}

// leadsTo reports whether a listing starts with just these entries.
func (h history) leadsTo(log listing) bool {
	var listed int
	for number := range log {
		if number <= h.last().Number {
			listed++
		}
	}
	differs := func(r replayed) bool { return !log.has(r.Number) || log[r.Number].ETag != r.ETag }
	return listed == len(h.entries) && !slices.ContainsFunc(h.entries, differs)
}

// mirror is an index of the log's rows.
type mirror struct {
	history
	bucket *objects.Bucket
	index  *sqlite.Index
}

// openMirror makes a temporary one if there is no path.
func openMirror(ctx context.Context, bucket *objects.Bucket, path string) (*mirror, error) {
	index, err := sqlite.OpenIndex(ctx, path)
	if err != nil {
		return nil, err
	}
	notes, err := index.Notes(ctx)
	m := &mirror{bucket: bucket, index: index, history: history{entries: make([]replayed, len(notes))}}
	for i, note := range notes {
		if err == nil && json.Unmarshal(note, &m.entries[i]) != nil {
			err = fmt.Errorf("the bucket's local index is %w", errMalformed)
		}
	}
	if err != nil {
		index.Close()
		return nil, err
	}
	return m, nil
}

// follow replays the entries that were written since the last.
func (m *mirror) follow(ctx context.Context) error {
	log := listing{}
	for number := m.last().Number + 1; ; number++ {
		if err := log.look(ctx, m.bucket, number); err != nil {
			return err
		}
		if !log.has(number) {
			return m.replay(ctx, log)
		}
	}
}

// replay adds the listed entries that come after the last: all, or after an error none.
func (m *mirror) replay(ctx context.Context, log listing) error {
	var waiting []objects.Object
	for _, number := range slices.Sorted(maps.Keys(log)) {
		if number > m.last().Number {
			waiting = append(waiting, log[number])
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	r := replaying{history: m.history, bucket: m.bucket, decoder: newRowDecoder()}
	err := m.index.Write(ctx, func(w sqlite.IndexWriter) error {
		for some := range slices.Chunk(waiting, 2*requestsTogether) {
			contents, err := download(ctx, m.bucket, some)
			if err != nil {
				return err
			}
			for i, object := range some {
				if err := r.add(w, object, contents[i]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err == nil {
		m.history = r.history
	}
	return err
}

// download gives no bytes for an entry that is too large to be one.
func download(ctx context.Context, bucket *objects.Bucket, entries []objects.Object) ([][]byte, error) {
	contents := make([][]byte, len(entries))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsTogether)
	for i, object := range entries {
		if object.Size > maxEntryBytes {
			continue
		}
		group.Go(func() (err error) {
			contents[i], err = bucket.Read(ctx, object, 0, object.Size)
			return err
		})
	}
	return contents, group.Wait()
}

type replaying struct {
	history
	bucket  *objects.Bucket
	decoder rowDecoder
}

const hintRestore = "put the object back from a backup, or take what is intact to a new prefix with `archive copy`"

func (r *replaying) lose(format string, args ...any) {
	r.faults = append(r.faults, storage.Damage(hintRestore, format, args...)...)
}

// add replays one entry into the index. It carries on after damage, so that whatever is intact can be
// checked and exported.
func (r *replaying) add(w sqlite.IndexWriter, object objects.Object, data []byte) error {
	before, name := r.last(), r.bucket.URL(object.Key)
	entry := replayed{Number: entryNumber(object.Key), Size: object.Size, ETag: object.ETag}
	gap := entry.Number - before.Number - 1
	if gap == 1 {
		r.lose("the object %s is missing", r.bucket.URL(entryKey(before.Number+1)))
	} else if gap > 1 {
		r.lose("the objects %s to %s are missing", r.bucket.URL(entryKey(before.Number+1)), entryKey(entry.Number-1))
	}
	h, frames, checksum, err := decodeEntry(data)
	if err != nil && err != errMalformed {
		return fmt.Errorf("%s %w", name, err)
	}
	if err == nil && h.Number != entry.Number {
		err = errMalformed
	}
	if err == nil {
		entry.Checksum, entry.Packs = checksum, h.Packs
		err = r.decoder.each(frames, w.Insert)
	}
	beforeIsKnown := gap == 0 && (before.Number == 0 || before.Checksum != wire.Digest{})
	switch {
	case object.Erased:
		r.lose("the object %s is missing; only its delete marker is left", name)
	case err == errMalformed:
		r.lose("the object %s %s", name, wasChanged)
	case err != nil:
		return err
	case beforeIsKnown && h.Previous != before.Checksum:
		r.lose("the object %s does not follow from the one before it, so one of them has been overwritten", name)
	}
	r.entries = append(r.entries, entry)
	return w.Note(wire.Encode(entry))
}
