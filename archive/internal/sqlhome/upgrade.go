package sqlhome

import (
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
)

// oldTables starts the name under which a table of format 1 is remembered.
const oldTables record.Table = "format1."

// upgrade turns format 1 into format 2, inside the write's own transaction. It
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
	for _, aside := range damaged {
		if err := w.setAside(aside); err != nil {
			return err
		}
	}
	if err := w.moveBlobs(file); err != nil {
		return err
	}
	if len(file.failures) > 0 { // rows that cannot be read now would be gone for good
		return file.Damage()
	}
	w.outcome.Upgraded = true
	w.outcome.Mended = w.outcome.Mended || len(file.unsound) > 0
	w.changed = true
	return w.run(w.ctx, "DROP TABLE blobs")
}

// damagedRows returns what is left of each row that does not count, but for blobs.
func (o *oldRows) damagedRows() (damaged []*record.Aside, err error) {
	places := o.unsoundPlaces()
	for _, aside := range o.asides {
		if aside.Place.Table != blobs && !slices.Contains(places, aside.Place) {
			places = append(places, aside.Place)
		}
	}
	for _, at := range places {
		if !slices.Contains([]record.Table{conflicts, record.Imports, record.Summaries, record.Asides}, at.Table) {
			continue
		}
		columns, err := o.byID(at.Table, at.ID)
		if err != nil {
			return nil, err
		}
		if columns != nil {
			damaged = append(damaged, remains(at.Table, oldTables, columns))
		}
	}
	return damaged, nil
}

// replaceSchema leaves nothing of format 1 but the table of blobs.
func (w *writer) replaceSchema() error {
	var statements []string
	for _, o := range slices.Backward(format1.objects) {
		if o.name != string(blobs) {
			statements = append(statements, o.drop())
		}
	}
	return w.run(w.ctx, append(statements, format2.whole()...)...)
}

// moveBlobs frees each blob's pages for the next piece, so that the file hardly grows.
func (w *writer) moveBlobs(file *scanner) error {
	return file.scan(blobs, "*", largeRows, func(columns []any) error {
		if err := w.run(w.ctx, deleting(blobs, idOf(columns))); err != nil {
			return err
		}
		piece := file.pieceOf(columns)
		if piece == nil {
			return w.setAside(remains(blobs, oldTables, columns))
		}
		return w.Append(piece)
	})
}

func deleting(table record.Table, id int64) string {
	return fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id)
}
