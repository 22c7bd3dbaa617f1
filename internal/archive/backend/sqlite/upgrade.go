package sqlite

import (
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// oldTables starts the name under which a table of format 1 is remembered.
const oldTables storage.Table = "format1."

// upgrade turns format 1 into format 3, inside the write's own transaction. It
// verifies nothing, so it keeps untrusted and damaged snapshots as they are.
func (w *writer) upgrade() error {
	file := newScanner(w.ctx, w.session)
	old, err := readOldRows(file)
	if err != nil {
		return err
	}
	damaged, err := old.damagedRows()
	if err != nil {
		return err
	}
	if err := w.replaceSchema(); err != nil {
		return err
	}
	if err := old.convert(w); err != nil {
		return err
	}
	for _, tombstone := range damaged {
		if err := w.addTombstone(tombstone); err != nil {
			return err
		}
	}
	if err := w.moveOldBlobs(file); err != nil {
		return err
	}
	if len(file.failures) > 0 { // rows that cannot be read now would be gone for good
		return file.Damage()
	}
	w.outcome.Upgraded, w.outcome.WasFormat1 = true, true
	w.outcome.Repaired = w.outcome.Repaired || len(file.unsound) > 0
	w.changed = true
	return w.session.run(w.ctx, "DROP TABLE blobs")
}

// addFormat3 turns format 2 into format 3, which changes no row but the marker.
func (w *writer) addFormat3() error {
	statements := slices.Concat([]string{"DROP TABLE meta"}, format3.creating("meta"), format3.marking())
	for _, o := range format3.objects {
		if !slices.Contains(format2.objects, o) {
			statements = append(statements, o.sql)
		}
	}
	w.outcome.Upgraded, w.changed = true, true
	return w.session.run(w.ctx, statements...)
}

// damagedRows returns what is left of each row that does not count, but for blobs.
func (o *oldRows) damagedRows() (damaged []*storage.Tombstone, err error) {
	places := o.unsoundPlaces()
	for _, tombstone := range o.tombstones {
		if tombstone.Place.Table != oldBlobs && !slices.Contains(places, tombstone.Place) {
			places = append(places, tombstone.Place)
		}
	}
	for _, at := range places {
		if !slices.Contains([]storage.Table{conflicts, storage.Imports, storage.Summaries, storage.Tombstones}, at.Table) {
			continue
		}
		columns, err := o.byID(at.Table, at.ID)
		if err != nil {
			return nil, err
		}
		if columns != nil {
			damaged = append(damaged, salvage(at.Table, oldTables, columns))
		}
	}
	return damaged, nil
}

// replaceSchema creates the tables of format 3, and drops all of format 1 but the table of blobs.
func (w *writer) replaceSchema() error {
	var statements []string
	for _, o := range slices.Backward(format1.objects) {
		if o.name != string(oldBlobs) {
			statements = append(statements, o.drop())
		}
	}
	return w.session.run(w.ctx, append(statements, format3.whole()...)...)
}

// moveOldBlobs converts the blobs of format 1. It frees the pages of each for the next, so that the file
// hardly grows.
func (w *writer) moveOldBlobs(file *scanner) error {
	return file.scan(oldBlobs, "*", largeRows, func(columns []any) error {
		if err := w.session.run(w.ctx, deleting(oldBlobs, idOf(columns))); err != nil {
			return err
		}
		blob := file.blobOf(columns)
		if blob == nil {
			return w.addTombstone(salvage(oldBlobs, oldTables, columns))
		}
		return w.Append(blob)
	})
}

func deleting(table storage.Table, id int64) string {
	return fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id)
}
