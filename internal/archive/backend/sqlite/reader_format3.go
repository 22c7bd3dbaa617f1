package sqlite

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// format3Tables are those that a file in format 2 lacks. A reader takes them for empty.
var format3Tables = []storage.Table{
	storage.Shipments, storage.ShippedRows, storage.Ledger, storage.Renewals, storage.Discards,
}

func (r *reader) lacks(table storage.Table) bool {
	return r.format == format2 && slices.Contains(format3Tables, table)
}

func (r *reader) Shipped(snapshot wire.Digest) ([]*storage.Shipped, error) {
	rows, err := find[storage.Shipped](r, "substr(snapshot, 1, 7) = ?", snapshot[:indexedBytes])
	return slices.DeleteFunc(rows, func(row *storage.Shipped) bool { return row.Snapshot != snapshot }), err
}

func (r *reader) Postings(kind string, digest *wire.Digest) ([]*storage.Posting, error) {
	if digest == nil {
		return find[storage.Posting](r, "kind = ?", kind)
	}
	rows, err := find[storage.Posting](r, "kind = ? AND substr(digest, 1, 7) = ?", kind, digest[:indexedBytes])
	return slices.DeleteFunc(rows, func(row *storage.Posting) bool { return row.Digest != *digest }), err
}

func (r *reader) NewestPostings(count int) ([]*storage.Posting, error) {
	return find[storage.Posting](r, "true ORDER BY id DESC LIMIT ?", count)
}

func (r *reader) CountStamps(token wire.Digest) (int64, error) {
	const statement = "SELECT group_concat(id) FROM stamps WHERE substr(token, 1, 7) = ? AND +id <= ?"
	columns, err := r.aggregate(storage.Stamps, statement, token[:indexedBytes], r.scanner.lastID(storage.Stamps))
	if err != nil {
		return 0, err
	}
	return int64(len(r.listedIDs(storage.Stamps, columns[0]))), nil
}
