package sqlite

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// reader is a [storage.Reader] of format 2 or 3.
type reader struct {
	format  *format
	ctx     context.Context
	session *session
	scanner *scanner
	// refusal is why SQLite refused the file, if it had to be opened leniently.
	refusal    wire.Faults
	spares     *spares
	tombstones []*storage.Tombstone
	// listed spares a second listing of the agreement row that was asked for last.
	listed atomic.Pointer[summaryList]
}

// newReader returns a reader that sees later rows too, until it is frozen.
func newReader(ctx context.Context, s *session) *reader {
	return &reader{format: format3, ctx: ctx, session: s, scanner: newScanner(ctx, s)}
}

func (h *Backend) readRows(ctx context.Context, f *format) (storage.Reader, error) {
	r := newReader(ctx, h.shared)
	r.format, r.refusal = f, h.refusal
	r.spares = &spares{byTable: map[storage.Table]*session{}}
	return r, r.freeze()
}

// freeze has the reader see the rows as they are now.
func (r *reader) freeze() error {
	// An agreement row's id is a hash, and says nothing of its age.
	tables := slices.DeleteFunc(slices.Clone(storage.Tables), func(table storage.Table) bool {
		return table == storage.AgreementRows || r.lacks(table)
	})
	if err := r.scanner.stopAtPresent(tables...); err != nil {
		return err
	}
	return r.loadTombstones()
}

func (r *reader) loadTombstones() (err error) {
	r.tombstones, err = r.scanner.readTombstones(func(tombstone *storage.Tombstone, columns []any) bool {
		return storage.FillIfUnchanged(tombstone, columns)
	})
	// A damaged agreement row is taken out, since its successor needs the same id.
	for at := range r.scanner.tombstone {
		if at.Table == storage.AgreementRows {
			delete(r.scanner.tombstone, at)
		}
	}
	return err
}

func (r *reader) explain(err error) error { return explain(r.ctx, r.session.name, err) }

func (r *reader) fillRow(row storage.Row, columns []any) bool {
	return r.scanner.isSound(row.Table(), columns, func() bool { return storage.FillIfUnchanged(row, columns) })
}

// indexedBytes is how much of a digest an index holds.
const indexedBytes = 7

func (r *reader) Blobs(kind storage.BlobKind, digest wire.Digest) ([]*storage.Blob, error) {
	blobs, err := find[storage.Blob](r, "substr(digest, 1, 7) = ?", digest[:indexedBytes])
	return slices.DeleteFunc(blobs, func(blob *storage.Blob) bool {
		return blob.Kind != kind || blob.Digest != digest
	}), err
}

func (r *reader) Snapshots(hexPrefix string) ([]wire.Digest, error) {
	bound := func(filler string) []byte {
		padded, _ := hex.DecodeString((hexPrefix + strings.Repeat(filler, 2*indexedBytes))[:2*indexedBytes])
		return padded
	}
	imports, err := find[storage.Import](r, "substr(snapshot, 1, 7) BETWEEN ? AND ? LIMIT 16", bound("0"), bound("f"))
	if err != nil {
		return nil, err
	}
	manifests, err := find[storage.Blob](r, "substr(digest, 1, 7) BETWEEN ? AND ? AND kind = ? LIMIT 16",
		bound("0"), bound("f"), int64(storage.ManifestBlob))
	var ids []wire.Digest
	for _, imported := range imports {
		ids = append(ids, imported.Snapshot)
	}
	for _, manifest := range manifests {
		ids = append(ids, manifest.Digest)
	}
	return storage.Starting(hexPrefix, ids), err
}

func (r *reader) AgreementRow(id int64) (*storage.AgreementRow, error) {
	columns, err := r.scanner.byID(storage.AgreementRows, id)
	agreementRow := new(storage.AgreementRow)
	if columns == nil || !r.fillRow(agreementRow, columns) {
		return nil, r.explain(err)
	}
	return agreementRow, nil
}

func (r *reader) Related(agreementRow *storage.AgreementRow) ([]*storage.AgreementRow, error) {
	found, err := find[storage.AgreementRow](r, "(agreement_hash = ? OR substr(offer, 1, 7) = ?)",
		agreementRow.AgreementHash, agreementRow.Offer[:indexedBytes])
	return slices.DeleteFunc(found, func(other *storage.AgreementRow) bool { return !agreementRow.Related(other) }), err
}

func (r *reader) Details(agreementRow int64) ([]*storage.Detail, error) {
	details, err := find[storage.Detail](r, "subject = ?", agreementRow)
	return slices.DeleteFunc(details, func(row *storage.Detail) bool { return row.AgreementRow != agreementRow }), err
}

func (r *reader) DetailIDs(agreementRow int64) ([]int64, error) {
	const statement = "SELECT group_concat(id) FROM details WHERE subject = ? AND +id <= ?"
	columns, err := r.aggregate(storage.Details, statement, agreementRow, r.scanner.lastID(storage.Details))
	if err != nil {
		return nil, err
	}
	return r.listedIDs(storage.Details, columns[0]), nil
}

// DetailOwners finds the owners from the summaries. It relies on an import appending its details in one
// run, whose end its summary names. A summary that was set aside still tells that.
func (r *reader) DetailOwners(ids []int64) (map[int64]bool, error) {
	type run struct{ agreementRow, end int64 }
	// nearest has the run that ends soonest after each id, and before the next.
	nearest := make([]run, len(ids))
	err := r.scanner.scan(storage.Summaries, "id, subject, last_detail", smallRows, func(columns []any) error {
		agreementRow, _ := columns[1].(int64)
		end, _ := columns[2].(int64)
		after, _ := slices.BinarySearch(ids, end+1)
		if i := after - 1; i >= 0 && (nearest[i].end == 0 || end < nearest[i].end) {
			nearest[i] = run{agreementRow, end}
		}
		return nil
	})
	owners := map[int64]bool{}
	for _, found := range nearest {
		if found.end != 0 {
			owners[found.agreementRow] = true
		}
	}
	return owners, r.explain(err)
}

func (r *reader) Log(agreementRow int64) (storage.Log, error) {
	steps, err := findAs(r, func(row *storage.Detail, _ int64) *storage.Step { return row.Step() }, "subject = ?",
		agreementRow)
	slices.SortFunc(steps, func(a, b *storage.Step) int { return cmp.Compare(a.ID, b.ID) })
	return steps, err
}

func (r *reader) Entry(snapshot wire.Digest) (storage.Entry, error) {
	entries, err := r.entries("substr(snapshot, 1, 7) = ?", snapshot[:indexedBytes])
	for _, entry := range entries {
		if entry.Snapshot == snapshot {
			return entry, err
		}
	}
	return storage.Entry{Link: storage.Link{Snapshot: snapshot}}, err
}

func (r *reader) Entries(first, last int64) ([]storage.Entry, error) {
	entries, err := r.entries("number BETWEEN ? AND ?", first, last)
	return slices.DeleteFunc(entries, func(e storage.Entry) bool { return e.Number < first || e.Number > last }), err
}

func (r *reader) entries(condition string, args ...any) ([]storage.Entry, error) {
	imports, err := find[storage.Import](r, condition, args...)
	if err != nil {
		return nil, err
	}
	summaries, err := find[storage.Summary](r, condition, args...)
	var discards []*storage.Discard
	if err == nil && r.scanner.lastID(storage.Discards) > 0 {
		discards, err = find[storage.Discard](r, condition, args...)
	}
	return storage.Pair(imports, summaries, discards), err
}

func (r *reader) Last() (last storage.Link, err error) {
	entries, err := r.entries("true ORDER BY number DESC LIMIT 16")
	if len(entries) > 0 {
		last = entries[len(entries)-1].Link
	}
	return last, err
}

func (r *reader) CountImports() (int64, error) {
	// SQLite counts a whole table from the headers of an index's pages.
	const statement = "SELECT (SELECT count(*) FROM imports) - (SELECT count(*) FROM imports WHERE id > ?)"
	columns, err := r.aggregate(storage.Imports, statement, r.scanner.lastID(storage.Imports))
	if err != nil {
		return 0, err
	}
	count, _ := columns[0].(int64)
	for at := range r.scanner.tombstone {
		if at.Table == storage.Imports {
			count--
		}
	}
	return count, nil
}

func (r *reader) Stamps(number int64) ([]*storage.Stamp, error) {
	stamps, err := find[storage.Stamp](r, "number = ?", number)
	return slices.DeleteFunc(stamps, func(row *storage.Stamp) bool { return row.Number != number }), err
}

func (r *reader) StampRange(first, last int64) ([]*storage.Stamp, error) {
	return find[storage.Stamp](r, "id BETWEEN ? AND ?", first, last)
}

// LastStampBlob has a limit because no index leads to a kind of blob.
func (r *reader) LastStampBlob() (wire.Digest, error) {
	const searched = 1_000_000
	last, err := r.LastID(storage.Blobs)
	if err != nil {
		return wire.Digest{}, err
	}
	const condition = "id BETWEEN ? AND ? AND kind = ? ORDER BY id DESC LIMIT 1"
	blobs, err := find[storage.Blob](r, condition, last-searched, last, int64(storage.StampBlob))
	if len(blobs) == 0 {
		return wire.Digest{}, err
	}
	return blobs[0].Digest, nil
}

func (r *reader) LastID(table storage.Table) (int64, error) {
	if last, stopped := r.scanner.lastIDs[table]; stopped || r.lacks(table) {
		return last, nil
	}
	columns, err := r.aggregate(table, "SELECT max(id) FROM "+string(table))
	if err != nil {
		return 0, err
	}
	return idOf(columns), nil
}

func (r *reader) Each(table storage.Table, each func(storage.Row) error) error {
	if r.lacks(table) {
		return nil
	}
	batch := smallRows
	if table == storage.Blobs || table == storage.Shipments {
		batch = largeRows
	}
	return r.explain(r.scanner.scan(table, "*", batch, func(columns []any) error {
		row := table.New()
		if !r.fillRow(row, columns) {
			return nil
		}
		return each(row)
	}))
}

func (r *reader) Damage() wire.Faults { return r.scanner.Damage() }

func (r *reader) Tombstones() []*storage.Tombstone { return r.tombstones }

func (r *reader) Inspect(depth storage.Depth) (storage.Inspection, error) {
	f := r.format
	if f == format2 && depth != storage.Refusal { // it may have been upgraded since
		if now, _ := identify(r.ctx, r.session); now == format3 {
			f = now
		}
	}
	faults, badPages, err := inspect(r.ctx, r.session, r.refusal, f, depth)
	if badPages && r.spares != nil {
		r.spares.always.Store(true)
	}
	return storage.Inspection{Faults: faults}, r.explain(err)
}
