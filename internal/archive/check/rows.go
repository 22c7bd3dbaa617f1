package check

import (
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// checkChain follows the chain. It also notes which agreement rows have recent imports,
// and which snapshots no agreement row leads to.
func (k *Checker) checkChain(all []*history.Related) (wire.Faults, error) {
	agreementRows := map[int64]bool{}
	for _, related := range all {
		for _, row := range related.Rows {
			agreementRows[row.ID] = true
		}
	}
	start, err := k.chainStart()
	if err != nil {
		return nil, err
	}
	chain := history.Chain{Last: start}
	k.pass(storage.Link{})
	k.pass(start)
	err = history.EachEntry(k.Rows, start.Number+1, func(entry storage.Entry) error {
		chain.Step(entry.Link)
		if len(chain.Faults) == 0 {
			k.pass(entry.Link)
		}
		k.noteEntry(entry, entry.Summary != nil && agreementRows[entry.Summary.AgreementRow])
		return nil
	})
	if err != nil {
		return nil, err
	}
	k.report.Imports = int(chain.Last.Number)
	if len(chain.Faults)+len(k.Ledger.Broken) == 0 {
		k.report.Head = k.Ledger.Last().HeadAt(chain.Last).String()
	}
	for _, head := range slices.Compact(k.heads) {
		if _, passed := k.passed[head]; !passed {
			chain.Note(history.HeadNotInChain(head))
		}
	}
	return chain.Faults, nil
}

// pass notes the given heads that the archive had while its chain ended at a link.
func (k *Checker) pass(link storage.Link) {
	for _, head := range k.heads {
		if posting, found := k.Ledger.Find(link, head); found {
			k.passed[head] = posting
		}
	}
}

// chainStart returns the link after which the chain is walked. Only a check of
// recent imports alone may leave out the start, and only if no link is missing.
func (k *Checker) chainStart() (start storage.Link, err error) {
	if !k.isOnlyRecent() {
		return start, nil
	}
	if _, whole, err := storage.End(k.Rows); !whole {
		return start, err
	}
	other, _, err := history.FindHead(k.Rows, k.Ledger, k.heads[0])
	if other.Number < k.since.Number {
		return other.Link, err
	}
	return k.since.Link, err
}

func (k *Checker) noteEntry(entry storage.Entry, hasAgreement bool) {
	faults := entry.Faults()
	if entry.IsHole() && len(faults) == 0 {
		if k.hasFirstPart() || k.isRecent(entry.Link) {
			k.holes = append(k.holes, entry.Link)
		}
		return
	}
	if !hasAgreement && len(faults) == 0 {
		const message = "the row of subjects for snapshot %s is missing or changed"
		faults = storage.Damage(storage.HintThisSnapshot, message, entry.Snapshot)
	}
	if len(faults) > 0 {
		k.entryFaults[entry.Snapshot] = faults
	}
	switch {
	case !hasAgreement && (k.hasFirstPart() || k.since != nil):
		k.strays = append(k.strays, entry)
	case hasAgreement && k.isRecent(entry.Link):
		row, at := entry.Summary.AgreementRow, entry.Summary.SnapshotAt
		if earliest, seen := k.recent[row]; !seen || at < earliest {
			k.recent[row] = at
		}
	}
}

// checkHoles requires a decision for every hole, however little else is checked. The head covers their stamps too.
func (k *Checker) checkHoles() error {
	holes, err := k.Known.Holes(k.Rows)
	if err != nil {
		return err
	}
	k.note(holes.Damage)
	k.report.Totals.Discarded = max(int(holes.Numbers.Len())-holes.Uncovered, 0)
	for _, link := range k.holes {
		_, damaged, err := k.Stamps.OfHole(link.Number)
		if err != nil {
			return err
		}
		if damaged {
			k.note(stamps.Lost(link.Snapshot))
		}
	}
	return nil
}

// checkStamps goes through the stamps in the order stored, so that each batch's tree is
// built once. The check of each snapshot does the rest.
func (k *Checker) checkStamps() error {
	renewals, err := k.Stamps.Renewals()
	if err != nil {
		return err
	}
	k.note(renewals.Damage)
	if !k.isOnlyRecent() {
		gaps, err := stamps.Gaps(k.Rows)
		if err != nil {
			return err
		}
		k.note(stamps.GapFaults(gaps))
		return storage.Each(k.Rows, func(row *storage.Stamp) error {
			if row.Number > int64(k.report.Imports) {
				const message = "row %d of stamps is of an import that was removed"
				k.note(storage.Damage("import the removed snapshots again", message, row.ID))
			}
			return k.checkBatchStamp(row)
		})
	}
	for number := k.since.Number + 1; number <= int64(k.report.Imports); number++ {
		rows, err := k.Rows.Stamps(number)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if err := k.checkBatchStamp(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkBatchStamp notes a stamp that is not the leaf of its batch that it claims to be.
func (k *Checker) checkBatchStamp(row *storage.Stamp) error {
	if row.Leaf == storage.WholeStamp {
		return nil
	}
	loaded, err := k.Stamps.Load(row, nil)
	if loaded == nil {
		k.badStamps[row.ID] = true
	}
	return err
}

// checkRest checks the snapshots that belong to no agreement. A whole check also compares
// every row with its checksum, and names the blobs that nothing led to.
func (k *Checker) checkRest() (wire.Faults, error) {
	if err := k.checkStrays(); err != nil || k.report.Partial {
		return nil, err
	}
	unreached, err := k.traced.unreached()
	if err != nil {
		return nil, err
	}
	for _, blob := range unreached {
		if blob.Kind == storage.ManifestBlob && k.entryFaults[blob.Digest] == nil {
			entry := storage.Entry{Link: storage.Link{Snapshot: blob.Digest}}
			k.entryFaults[blob.Digest] = entry.Faults()
			k.strays = append(k.strays, entry)
		}
	}
	if err := k.checkStrays(); err != nil {
		return nil, err
	}
	unread := []storage.Table{storage.Details, storage.Imports, storage.Summaries}
	for _, table := range unread {
		if err := k.Rows.Each(table, func(storage.Row) error { return nil }); err != nil {
			return nil, err
		}
	}
	if k.report.Totals.Damaged+len(k.Shipments.Damage) > 0 { // damage keeps a check from reaching blobs
		return nil, nil
	}
	return k.unlistedFaults(unreached), nil
}

func (k *Checker) checkStrays() error {
	for _, entry := range k.strays {
		result := types.Checked{SnapshotID: entry.Snapshot.String()}
		if _, err := k.newSnapshotCheck(blobs.New(k.Rows)).check(entry.Link, nil, &result); err != nil {
			return err
		}
		if err := k.take(outcome{results: []types.Checked{result}}); err != nil {
			return err
		}
	}
	k.strays = nil
	return nil
}

// Unlisted returns a fault if the archive has blobs that nothing has read. It can tell
// once every snapshot has been read through Rows.
func (k *Checker) Unlisted() (wire.Faults, error) {
	unreached, err := k.traced.unreached()
	return k.unlistedFaults(unreached), err
}

// unlistedFaults counts unreached blobs, but for those that repairs have left behind.
func (k *Checker) unlistedFaults(unreached []storage.BlobKey) wire.Faults {
	isOfStamp := func(row *storage.Tombstone) bool { return row.Place.Table == storage.Stamps }
	stampsWereLost := slices.ContainsFunc(k.Rows.Tombstones(), isOfStamp)
	unlisted := slices.DeleteFunc(unreached, func(blob storage.BlobKey) bool {
		return blob.Kind == storage.TrustInputsBlob || blob.Kind == storage.StampBlob && stampsWereLost
	})
	if len(unlisted) == 0 {
		return nil
	}
	const hint = "import the removed snapshots again, with their stamps; without them, `archive copy` takes all the rest"
	const message = "no snapshot lists %d of the stored files, so an import or a stamp was removed"
	return storage.Damage(hint, message, len(unlisted))
}

// tracingReader remembers which blobs were asked for.
type tracingReader struct {
	storage.Reader
	mu   sync.Mutex
	seen storage.IDSet
}

func (t *tracingReader) Blobs(kind storage.BlobKind, digest wire.Digest) ([]*storage.Blob, error) {
	found, err := t.Reader.Blobs(kind, digest)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, blob := range found {
		t.seen.Add(blob.ID)
	}
	return found, err
}

// unreached lists the blobs that were never asked for. Nothing else may be reading.
func (t *tracingReader) unreached() (names []storage.BlobKey, err error) {
	err = storage.Each(t.Reader, func(blob *storage.Blob) error {
		if !t.seen.Has(blob.ID) {
			names = append(names, blob.Kind.Key(blob.Digest))
		}
		return nil
	})
	return names, err
}
