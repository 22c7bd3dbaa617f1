package s3

import (
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/backend/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// writer is a [storage.Writer]: the draft of one entry and its packs. Small rows go
// straight into a transaction of the index. Blobs wait until their places are known.
type writer struct {
	*reader
	index   sqlite.IndexWriter
	outcome storage.Outcome
	rows    rowFrame

	spill   spill
	waiting []*waitingBlob
	byName  map[storage.BlobKey][]*waitingBlob
	// owned counts the waiting blobs whose agreement is known.
	owned int
}

type waitingBlob struct {
	head     storage.Blob // without frame and envelope
	spilled  span
	replaced bool
	address
}

func (w *writer) Outcome() storage.Outcome { return w.outcome }

func (w *writer) isEmpty() bool { return w.rows.isEmpty() && len(w.waiting) == 0 }

func (w *writer) Append(row storage.Row) error {
	if row.Table() != storage.AgreementRows {
		if err := w.index.GiveID(row); err != nil {
			return err
		}
	}
	if blob, ok := row.(*storage.Blob); ok && isPacked(blob.Kind) {
		return w.appendBlob(blob)
	}
	if summary, ok := row.(*storage.Summary); ok {
		if err := w.own(summary); err != nil {
			return err
		}
	}
	if err := w.index.Insert(row); err != nil {
		return err
	}
	return w.rows.add(row)
}

func (w *writer) appendBlob(blob *storage.Blob) (err error) {
	waiting := &waitingBlob{head: *blob}
	waiting.head.Frame, waiting.head.Envelope = nil, ""
	waiting.spilled, err = w.spill.add(encodeBlob(*blob))
	name := blob.Kind.Key(blob.Digest)
	w.waiting = append(w.waiting, waiting)
	w.byName[name] = append(w.byName[name], waiting)
	return err
}

// own gives a snapshot's agreement the files and the manifest that came just before
// its summary. A wrong guess, after a repair, only costs a reader a request.
func (w *writer) own(summary *storage.Summary) error {
	agreementRow, err := w.AgreementRow(summary.AgreementRow)
	if agreementRow == nil {
		return err
	}
	for _, blob := range w.waiting[w.owned:] {
		if kind := blob.head.Kind; kind != storage.StampBlob && kind != storage.ListBlob && kind != storage.RenewalBlob {
			blob.agreement = agreementRow.AgreementHash
		}
	}
	w.owned = len(w.waiting)
	return nil
}

// withWaiting appends those of some waiting blobs that still count.
func (w *writer) withWaiting(blobs []*storage.Blob, waiting []*waitingBlob) ([]*storage.Blob, error) {
	for _, one := range waiting {
		if one.replaced {
			continue
		}
		data, err := w.spill.read(one.spilled)
		if err != nil {
			return nil, err
		}
		if blob := decodeBlob(&one.head, data); blob != nil {
			blobs = append(blobs, blob)
		}
	}
	return blobs, nil
}

func (w *writer) Blobs(kind storage.BlobKind, digest wire.Digest) ([]*storage.Blob, error) {
	stored, err := w.reader.Blobs(kind, digest)
	if err != nil {
		return nil, err
	}
	return w.withWaiting(stored, w.byName[kind.Key(digest)])
}

func (w *writer) Heads(kind storage.BlobKind, digest wire.Digest) ([]*storage.Blob, error) {
	stored, err := w.reader.Heads(kind, digest)
	if err != nil {
		return nil, err
	}
	return w.withWaiting(stored, w.byName[kind.Key(digest)])
}

func (w *writer) Each(table storage.Table, each func(storage.Row) error) error {
	if err := w.reader.Each(table, each); err != nil || table != storage.Blobs {
		return err
	}
	for one := range slices.Chunk(w.waiting, 1) {
		blobs, err := w.withWaiting(nil, one)
		if err == nil && len(blobs) > 0 {
			err = each(blobs[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) Replace(row storage.Row) error {
	blob, isBlob := row.(*storage.Blob)
	if !isBlob {
		return w.replaceInIndex(row)
	}
	for _, waiting := range w.byName[blob.Kind.Key(blob.Digest)] {
		waiting.replaced = waiting.replaced || waiting.head.ID == blob.ID
	}
	stubs, err := w.index.Blobs(blob.Kind, blob.Digest)
	for _, stub := range stubs {
		if stub.ID == blob.ID {
			return w.replaceInIndex(stub)
		}
	}
	return err
}

func (w *writer) replaceInIndex(row storage.Row) error {
	if err := w.index.Replace(row); err != nil {
		return err
	}
	tombstones := w.index.Tombstones()
	return w.rows.add(tombstones[len(tombstones)-1])
}

// Repair has only blobs to set aside, since a log that is damaged takes no write.
func (w *writer) Repair() error {
	if err := w.readDoubtfulPacks(); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(w.unsound)) {
		tombstone := storage.NewTombstone(packedBlobs, id, storage.WasDamaged)
		if err := w.Append(tombstone); err != nil {
			return err
		}
		w.excused[id] = true
		w.outcome.Repaired = true
	}
	clear(w.unsound)
	clear(w.losses)
	return nil
}
