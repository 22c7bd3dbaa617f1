package sqlhome

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// reader is a [record.Reader] of format 2.
type reader struct {
	*scanner
	home   *Home
	spares *spares
	asides []*record.Aside
	// listed spares a second listing of the subject that was asked for last.
	listed atomic.Pointer[summaryList]
}

// newReader sees later rows too, until it is told to stop at the present.
func (h *Home) newReader(ctx context.Context, s *session) *reader {
	return &reader{scanner: newScanner(ctx, s), home: h}
}

func (h *Home) readFormat2(ctx context.Context) (record.Reader, error) {
	r := h.newReader(ctx, h.shared)
	r.spares = &spares{byTable: map[record.Table]*session{}}
	// A subject's id is a hash, and says nothing of its age.
	err := r.stopAtPresent(record.Pieces, record.Details, record.Imports, record.Summaries, record.Stamps, record.Asides)
	if err != nil {
		return nil, err
	}
	return r, r.loadAsides()
}

func (r *reader) loadAsides() (err error) {
	r.asides, err = r.readAsides(func(aside *record.Aside, columns []any) bool { return record.Unseal(aside, columns) })
	// A damaged subject is taken out, since its successor needs the same id.
	for at := range r.aside {
		if at.Table == record.Subjects {
			delete(r.aside, at)
		}
	}
	return err
}

func (r *reader) explain(err error) error { return r.home.explain(r.ctx, err) }

func (r *reader) unseal(row record.Row, columns []any) bool {
	return r.counts(row.Table(), columns, func() bool { return record.Unseal(row, columns) })
}

// indexedBytes is how much of a digest an index holds.
const indexedBytes = 7

func (r *reader) Pieces(kind record.PieceKind, digest wire.Digest) ([]*record.Piece, error) {
	pieces, err := find[record.Piece](r, "substr(digest, 1, 7) = ?", digest[:indexedBytes])
	return slices.DeleteFunc(pieces, func(piece *record.Piece) bool { return piece.Kind != kind || piece.Digest != digest }), err
}

func (r *reader) Snapshots(hexPrefix string) ([]wire.Digest, error) {
	bound := func(filler string) []byte {
		padded, _ := hex.DecodeString((hexPrefix + strings.Repeat(filler, 2*indexedBytes))[:2*indexedBytes])
		return padded
	}
	imports, err := find[record.Import](r, "substr(snapshot, 1, 7) BETWEEN ? AND ? LIMIT 16", bound("0"), bound("f"))
	if err != nil {
		return nil, err
	}
	manifests, err := find[record.Piece](r, "substr(digest, 1, 7) BETWEEN ? AND ? AND kind = ? LIMIT 16", bound("0"), bound("f"), int64(record.ManifestPiece))
	var ids []wire.Digest
	for _, imported := range imports {
		ids = append(ids, imported.Snapshot)
	}
	for _, manifest := range manifests {
		ids = append(ids, manifest.Digest)
	}
	return record.Starting(hexPrefix, ids), err
}

func (r *reader) Subject(id int64) (*record.Subject, error) {
	columns, err := r.byID(record.Subjects, id)
	subject := new(record.Subject)
	if columns == nil || !r.unseal(subject, columns) {
		return nil, r.explain(err)
	}
	return subject, nil
}

func (r *reader) Relatives(subject *record.Subject) ([]*record.Subject, error) {
	found, err := find[record.Subject](r, "(agreement_hash = ? OR substr(offer, 1, 7) = ?)", subject.AgreementHash, subject.Offer[:indexedBytes])
	return slices.DeleteFunc(found, func(other *record.Subject) bool { return !subject.Related(other) }), err
}

func (r *reader) Details(subject int64) ([]*record.Detail, error) {
	details, err := find[record.Detail](r, "subject = ?", subject)
	return slices.DeleteFunc(details, func(row *record.Detail) bool { return row.Subject != subject }), err
}

func (r *reader) DetailIDs(subject int64) ([]int64, error) {
	const statement = "SELECT group_concat(id) FROM details WHERE subject = ? AND +id <= ?"
	columns, err := r.aggregate(record.Details, statement, subject, r.lastID(record.Details))
	if err != nil {
		return nil, err
	}
	return r.listedIDs(record.Details, columns[0]), nil
}

// DetailOwners relies on an import appending its details in one run, whose end
// its summary names. A summary that was set aside still tells that.
func (r *reader) DetailOwners(ids []int64) (map[int64]bool, error) {
	type run struct{ subject, end int64 }
	// nearest has the run that ends soonest after each id, and before the next.
	nearest := make([]run, len(ids))
	err := r.scan(record.Summaries, "id, subject, last_detail", smallRows, func(columns []any) error {
		subject, _ := columns[1].(int64)
		end, _ := columns[2].(int64)
		after, _ := slices.BinarySearch(ids, end+1)
		if i := after - 1; i >= 0 && (nearest[i].end == 0 || end < nearest[i].end) {
			nearest[i] = run{subject, end}
		}
		return nil
	})
	owners := map[int64]bool{}
	for _, found := range nearest {
		if found.end != 0 {
			owners[found.subject] = true
		}
	}
	return owners, r.explain(err)
}

func (r *reader) Log(subject int64) (record.Log, error) {
	steps, err := findAs(r, func(row *record.Detail, _ int64) *record.Step { return row.Step() }, "subject = ?", subject)
	slices.SortFunc(steps, func(a, b *record.Step) int { return cmp.Compare(a.ID, b.ID) })
	return steps, err
}

func (r *reader) Entry(snapshot wire.Digest) (record.Entry, error) {
	entries, err := r.entries("substr(snapshot, 1, 7) = ?", snapshot[:indexedBytes])
	for _, entry := range entries {
		if entry.Snapshot == snapshot {
			return entry, err
		}
	}
	return record.Entry{Link: record.Link{Snapshot: snapshot}}, err
}

func (r *reader) Entries(first, last int64) ([]record.Entry, error) {
	entries, err := r.entries("number BETWEEN ? AND ?", first, last)
	return slices.DeleteFunc(entries, func(e record.Entry) bool { return e.Number < first || e.Number > last }), err
}

func (r *reader) entries(condition string, args ...any) ([]record.Entry, error) {
	imports, err := find[record.Import](r, condition, args...)
	if err != nil {
		return nil, err
	}
	summaries, err := find[record.Summary](r, condition, args...)
	return record.Pair(imports, summaries), err
}

func (r *reader) Last() (last record.Link, whole bool, err error) {
	entries, err := r.entries("true ORDER BY number DESC LIMIT 16")
	if err != nil {
		return last, false, err
	}
	if len(entries) > 0 {
		last = entries[len(entries)-1].Link
	}
	// SQLite counts a whole table from the headers of an index's pages.
	const statement = "SELECT (SELECT count(*) FROM imports) - (SELECT count(*) FROM imports WHERE id > ?)"
	columns, err := r.aggregate(record.Imports, statement, r.lastID(record.Imports))
	if err != nil {
		return last, false, err
	}
	count, _ := columns[0].(int64)
	for at := range r.aside {
		if at.Table == record.Imports {
			count--
		}
	}
	return last, count == last.Number, nil
}

func (r *reader) Stamps(number int64) ([]*record.Stamp, error) {
	stamps, err := find[record.Stamp](r, "number = ?", number)
	return slices.DeleteFunc(stamps, func(row *record.Stamp) bool { return row.Number != number }), err
}

func (r *reader) StampRange(first, last int64) ([]*record.Stamp, error) {
	return find[record.Stamp](r, "id BETWEEN ? AND ?", first, last)
}

// LastStampPiece has a limit because no index leads to a kind of piece.
func (r *reader) LastStampPiece() (wire.Digest, error) {
	const searched = 1_000_000
	last, err := r.LastID(record.Pieces)
	if err != nil {
		return wire.Digest{}, err
	}
	const condition = "id BETWEEN ? AND ? AND kind = ? ORDER BY id DESC LIMIT 1"
	pieces, err := find[record.Piece](r, condition, last-searched, last, int64(record.StampPiece))
	if len(pieces) == 0 {
		return wire.Digest{}, err
	}
	return pieces[0].Digest, nil
}

func (r *reader) LastID(table record.Table) (int64, error) {
	if last, stopped := r.lastIDs[table]; stopped {
		return last, nil
	}
	columns, err := r.aggregate(table, "SELECT max(id) FROM "+string(table))
	if err != nil {
		return 0, err
	}
	return idOf(columns), nil
}

func (r *reader) Each(table record.Table, each func(record.Row) error) error {
	batch := smallRows
	if table == record.Pieces {
		batch = largeRows
	}
	return r.explain(r.scan(table, "*", batch, func(columns []any) error {
		row := table.New()
		if !r.unseal(row, columns) {
			return nil
		}
		return each(row)
	}))
}

func (r *reader) Asides() []*record.Aside { return r.asides }

func (r *reader) Inspect(depth record.Depth) (record.Inspection, error) {
	faults, badPages, err := r.home.inspect(r.ctx, r.session, format2, depth)
	if badPages && r.spares != nil {
		r.spares.distrustIndexes()
	}
	return record.Inspection{Faults: faults}, r.explain(err)
}
