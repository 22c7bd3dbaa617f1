package ledger

import (
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Writer adds postings, at the end of one transaction.
type Writer struct {
	rows    storage.Writer
	last    storage.Posting
	imports *int64 // once it is needed
	// Changed says that a row was appended.
	Changed bool
}

// NewWriter returns a writer that goes on from the newest posting.
func NewWriter(rows storage.Writer) (*Writer, error) {
	last, err := Last(rows)
	return &Writer{rows: rows, last: last}, err
}

// IsEmpty reports whether there is no posting yet.
func (w *Writer) IsEmpty() bool { return w.last.Number == 0 }

func (w *Writer) append(posting storage.Posting) error {
	w.Changed = true
	if posting.Number > w.last.Number {
		w.last = posting
	}
	return w.rows.Append(&posting)
}

func (w *Writer) appendTwice(posting storage.Posting) error {
	if err := w.append(posting); err != nil {
		return err
	}
	return w.append(posting)
}

// posted returns the count that the ledger last gave a thing.
func (w *Writer) posted(kind string, digest wire.Digest) (int64, error) {
	postings, err := w.rows.Postings(kind, &digest)
	var newest storage.Posting
	for _, posting := range postings {
		if posting.Number > newest.Number {
			newest = *posting
		}
	}
	return newest.Count, err
}

func (w *Writer) post(kind string, digest wire.Digest, count int64) error {
	if w.imports == nil {
		end, err := w.rows.Last()
		if err != nil {
			return err
		}
		w.imports = &end.Number
	}
	return w.appendTwice(storage.Posting{
		Number: w.last.Number + 1, Previous: w.last.Hash(), Kind: kind, Digest: digest, Count: count, Imports: *w.imports,
	})
}

// Post brings the ledger up to date for some tokens, renewals or shipments, of which the archive has gained.
func (w *Writer) Post(kind string, digests map[wire.Digest]bool) error {
	for _, digest := range sorted(digests) {
		posted, err := w.posted(kind, digest)
		if err != nil {
			return err
		}
		count := int64(1)
		if kind == storage.StampsPosting {
			count, err = w.rows.CountStamps(digest)
		}
		if err == nil && count > posted {
			err = w.post(kind, digest, count)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sorted[V any](m map[wire.Digest]V) []wire.Digest {
	return slices.SortedFunc(maps.Keys(m), func(a, b wire.Digest) int { return slices.Compare(a[:], b[:]) })
}

// PostAll is Post for every token, renewal and shipment in the archive.
func (w *Writer) PostAll() error {
	if err := postEach(w, storage.StampsPosting, func(row *storage.Stamp) wire.Digest { return row.Token }); err != nil {
		return err
	}
	if err := postEach(w, storage.RenewalPosting, func(row *storage.Renewal) wire.Digest { return row.Token }); err != nil {
		return err
	}
	return postEach(w, storage.ShipmentPosting, func(row *storage.Shipment) wire.Digest { return row.Digest })
}

func postEach[T any, P storage.RowOf[T]](w *Writer, kind string, digestOf func(P) wire.Digest) error {
	digests := map[wire.Digest]bool{}
	err := storage.Each(w.rows, func(row P) error {
		digests[digestOf(row)] = true
		return nil
	})
	if err != nil {
		return err
	}
	return w.Post(kind, digests)
}

// Follow appends the postings by which another archive's ledger goes on from this one. It reports
// false if that is not how they stand.
func (w *Writer) Follow(other *Ledger) (bool, error) {
	own := w.last
	if len(other.Broken) > 0 || own.Number > other.Last().Number || own.Number > 0 && other.Postings[own.Number-1] != own {
		return false, nil
	}
	for _, posting := range other.Postings[own.Number:] {
		if err := w.appendTwice(posting); err != nil {
			return false, err
		}
	}
	return true, nil
}

// Repair restores each lost row whose twin is left, and posts the loss of stamps, as their own
// tombstones record it. A head from before that loss then still fails, until they are put back.
func (w *Writer) Repair() error {
	l, err := Read(w.rows)
	if err != nil {
		return err
	}
	for _, posting := range l.unpaired {
		if err := w.append(posting); err != nil {
			return err
		}
	}
	if len(l.unpaired) > 0 { // so that Last finds the end, however many were restored
		if err := w.append(l.Last()); err != nil {
			return err
		}
	}
	claims := l.Claims(storage.StampsPosting, l.Last().Number)
	for _, token := range sorted(claims) {
		count, err := w.rows.CountStamps(token)
		if err == nil && count < claims[token].Count {
			err = w.post(storage.StampsPosting, token, count)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
