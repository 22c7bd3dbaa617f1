package sqlhome

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// reader is a [record.Reader] of format 2.
type reader struct {
	*scanner
	home   *Home
	spares *spares
	asides []*record.Aside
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

func (r *reader) Summaries(subject int64, around wire.Time) ([]*record.Summary, error) {
	if around != 0 {
		const fromLastBefore = `subject = ?2 AND snapshot_at >= (
			SELECT snapshot_at FROM summaries WHERE subject = ?2 AND snapshot_at < ?3 AND +id <= ?1 ORDER BY snapshot_at DESC LIMIT 1)`
		found, err := find[record.Summary](r, fromLastBefore, subject, int64(around))
		// That last one may be damaged.
		if err != nil || slices.ContainsFunc(found, func(s *record.Summary) bool { return s.SnapshotAt < around }) {
			return found, err
		}
	}
	return find[record.Summary](r, "subject = ?", subject)
}

func (r *reader) Tally(subject int64) (record.Tally, error) {
	const statement = "SELECT count(DISTINCT number), sum(departs) FROM summaries WHERE subject = ? AND +id <= ?"
	counts, err := r.count(record.Summaries, statement, subject, r.lastID(record.Summaries))
	if err != nil {
		return record.Tally{}, err
	}
	return record.Tally{Snapshots: counts[0], Departing: counts[1]}, nil
}

func (r *reader) Details(subject int64) ([]*record.Detail, error) {
	return find[record.Detail](r, "subject = ?", subject)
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
	return r.entries("number BETWEEN ? AND ?", first, last)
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
	counts, err := r.count(record.Imports, statement, r.lastID(record.Imports))
	if err != nil {
		return last, false, err
	}
	for at := range r.aside {
		if at.Table == record.Imports {
			counts[0]--
		}
	}
	return last, counts[0] == last.Number, nil
}

func (r *reader) Stamps(number int64) ([]*record.Stamp, error) {
	return find[record.Stamp](r, "number = ?", number)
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
