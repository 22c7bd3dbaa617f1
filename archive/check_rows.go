package archive

import (
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// checkChain also notes which subjects have recent imports, and which snapshots no family leads to.
func (k *check) checkChain(all []*family) (wire.Faults, error) {
	subjects := map[int64]bool{}
	for _, f := range all {
		for _, subject := range f.subjects {
			subjects[subject.ID] = true
		}
	}
	start, err := k.chainStart()
	if err != nil {
		return nil, err
	}
	walk := chainWalk{last: start}
	passed := map[wire.Digest]bool{start.Head(): true, {}: true}
	err = eachEntry(k.rows, start.Number+1, func(entry storage.Entry) error {
		walk.step(entry.Link)
		if len(k.heads) > 0 && len(walk.faults) == 0 && slices.Contains(k.heads, entry.Head()) {
			passed[entry.Head()] = true
		}
		k.noteEntry(entry, entry.Summary != nil && subjects[entry.Summary.AgreementRow])
		return nil
	})
	if err != nil {
		return nil, err
	}
	k.report.Imports = int(walk.last.Number)
	if len(walk.faults) == 0 {
		k.report.Head = walk.last.Head().String()
	}
	for _, head := range slices.Compact(k.heads) {
		if !passed[head] {
			walk.note(headNotInChain(head))
		}
	}
	return walk.faults, nil
}

// chainStart returns the link after which the chain is walked. Only a check of
// recent imports alone may leave out the start, and only if no link is missing.
func (k *check) chainStart() (start storage.Link, err error) {
	if k.since == nil || k.options.Parts > 0 {
		return start, nil
	}
	if _, whole, err := k.rows.Last(); !whole {
		return start, err
	}
	other, _, err := findHead(k.rows, k.heads[0])
	if other.Number < k.since.Number {
		return other, err
	}
	return *k.since, err
}

func (k *check) noteEntry(entry storage.Entry, hasFamily bool) {
	faults := entry.Faults()
	if !hasFamily && len(faults) == 0 {
		faults = storage.Damage(storage.HintThisSnapshot, "the row of subjects for snapshot %s is missing or changed", entry.Snapshot)
	}
	if len(faults) > 0 {
		k.entryFaults[entry.Snapshot] = faults
	}
	if !hasFamily {
		if k.hasFirstPart() || k.since != nil {
			k.strays = append(k.strays, entry)
		}
		return
	}
	if k.isRecent(entry.Number) || k.since != nil && len(faults) > 0 {
		subject, at := entry.Summary.AgreementRow, entry.Summary.SnapshotAt
		if earliest, seen := k.recent[subject]; !seen || at < earliest {
			k.recent[subject] = at
		}
	}
}

// checkStamps goes through the stamps of batches in the order stored, so that each
// batch's tree is built once. A family's check does the rest.
func (k *check) checkStamps() error {
	consider := func(row *storage.Stamp) error {
		if row.Number > int64(k.report.Imports) {
			k.report.Faults = capped(append(k.report.Faults, storage.Damage("import the removed snapshots again", "row %d of stamps is of an import that was removed", row.ID)...))
		}
		if row.Leaf == storage.WholeStamp {
			return nil
		}
		loaded, err := k.book.load(row, nil)
		if loaded == nil {
			k.badStamps[row.ID] = true
		}
		return err
	}
	if k.since == nil || k.options.Parts > 0 {
		gaps, err := stampGaps(k.rows)
		if err != nil {
			return err
		}
		k.report.Faults = append(k.report.Faults, stampGapFaults(gaps)...)
		return storage.Each(k.rows, consider)
	}
	for number := k.since.Number + 1; number <= int64(k.report.Imports); number++ {
		rows, err := k.rows.Stamps(number)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if err := consider(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkRest checks the snapshots that belong to no family. A whole check also
// holds every row against its seal, and names the pieces that nothing led to.
func (k *check) checkRest() (wire.Faults, error) {
	if err := k.checkStrays(); err != nil || k.report.Partial {
		return nil, err
	}
	unreached, err := k.unreached()
	if err != nil {
		return nil, err
	}
	for _, blob := range unreached {
		id := blob.digest
		if blob.kind == storage.ManifestBlob && k.entryFaults[id] == nil {
			entry := storage.Entry{Link: storage.Link{Snapshot: id}}
			k.entryFaults[id] = entry.Faults()
			k.strays = append(k.strays, entry)
		}
	}
	if err := k.checkStrays(); err != nil {
		return nil, err
	}
	for _, table := range []storage.Table{storage.Details, storage.Imports, storage.Summaries} {
		if err := k.rows.Each(table, func(storage.Row) error { return nil }); err != nil {
			return nil, err
		}
	}
	// Damage keeps a check from reaching pieces.
	if k.report.Totals.Damaged > 0 {
		return nil, nil
	}
	return unlistedFaults(k.unlisted(unreached)), nil
}

// unlisted leaves out the pieces that repairs have left behind.
func (k *check) unlisted(unreached []blobName) []blobName {
	stampsWereLost := slices.ContainsFunc(k.rows.Tombstones(), func(tombstone *storage.Tombstone) bool { return tombstone.Place.Table == storage.Stamps })
	return slices.DeleteFunc(unreached, func(blob blobName) bool {
		return blob.kind == storage.TrustInputsBlob || blob.kind == storage.StampBlob && stampsWereLost
	})
}

func unlistedFaults(unlisted []blobName) wire.Faults {
	if len(unlisted) == 0 {
		return nil
	}
	const hint = "import the removed snapshots again, with their stamps; without them, `archive copy` takes all the rest"
	return storage.Damage(hint, "no snapshot lists %d of the stored files, so an import or a stamp was removed", len(unlisted))
}

type blobName struct {
	kind   storage.BlobKind
	digest wire.Digest
}

func (k *check) unreached() (names []blobName, err error) {
	err = storage.Each(k.rows, func(blob *storage.Blob) error {
		if !k.rows.reached(blob.ID) {
			names = append(names, blobName{blob.Kind, blob.Digest})
		}
		return nil
	})
	return names, err
}

func (k *check) checkStrays() error {
	for _, entry := range k.strays {
		one := k.startFamily(nil)
		result := Checked{SnapshotID: entry.Snapshot.String(), Status: StatusSound}
		if _, err := one.checkSnapshot(entry.Link, nil, &result); err != nil {
			return err
		}
		one.results = []Checked{result}
		if err := k.take(one); err != nil {
			return err
		}
	}
	k.strays = nil
	return nil
}

// tracing remembers which pieces were asked for.
type tracing struct {
	storage.Reader
	mu   sync.Mutex
	seen map[int64]uint64 // a bit for each id
}

func newTracing(rows storage.Reader) *tracing {
	return &tracing{Reader: rows, seen: map[int64]uint64{}}
}

func (t *tracing) Blobs(kind storage.BlobKind, digest wire.Digest) ([]*storage.Blob, error) {
	blobs, err := t.Reader.Blobs(kind, digest)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, blob := range blobs {
		t.seen[blob.ID>>6] |= 1 << (blob.ID & 63)
	}
	return blobs, err
}

func (t *tracing) reached(id int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen[id>>6]&(1<<(id&63)) != 0
}
