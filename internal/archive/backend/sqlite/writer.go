package sqlite

import (
	"context"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// The sizes are in KiB. Many snapshots touch the indexes all over, and need the large one.
const (
	largeCache = "PRAGMA cache_size = -32768"
	smallCache = "PRAGMA cache_size = -2048"
)

// writer is a [storage.Writer].
type writer struct {
	*reader
	nextIDs map[storage.Table]int64
	changed bool
	outcome storage.Outcome
}

func newWriter(ctx context.Context, s *session) *writer {
	return &writer{reader: newReader(ctx, s), nextIDs: map[storage.Table]int64{}}
}

func (h *Backend) Write(
	ctx context.Context, options storage.WriteOptions, change func(storage.Writer) error,
) (err error) {
	if err := h.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.writing.Release(1)
	defer func() { err = explain(ctx, h.path, err) }()
	conn, err := h.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Otherwise each connection of the pool would come to hold a large cache.
	defer conn.ExecContext(context.Background(), smallCache)
	// database/sql would roll back in the background, and an interrupted process
	// could exit first. After a commit this does nothing.
	defer conn.ExecContext(context.Background(), "ROLLBACK")
	s := newSession(conn, h.path)
	defer s.statements.Close()
	cache, begin := largeCache, "BEGIN IMMEDIATE"
	if options.Large {
		// It spills any cache, and a spill would wait for readers in silence.
		cache, begin = smallCache, "BEGIN EXCLUSIVE"
	}
	// A commit is the removal of the journal, which only EXTRA makes durable.
	if err := s.run(ctx, "PRAGMA synchronous = EXTRA", cache, begin); err != nil {
		return err
	}
	w := newWriter(ctx, s)
	if err := w.prepareFormat(); err != nil {
		return err
	}
	if err := change(w); err != nil {
		return err
	}
	if !w.changed {
		return nil
	}
	return s.run(ctx, "COMMIT")
}

// prepareFormat creates or upgrades the file if need be, so that it has the whole schema of format 3.
func (w *writer) prepareFormat() error {
	found, err := identify(w.ctx, w.session)
	if err != nil {
		return err
	}
	if found == nil {
		w.outcome.Created = true
		w.changed = true
		return w.session.run(w.ctx, format3.whole()...)
	}
	if err := w.restoreSchema(found); err != nil {
		return err
	}
	if found == format1 {
		return w.upgrade()
	}
	if found == format2 {
		if err := w.addFormat3(); err != nil {
			return err
		}
	}
	return w.loadTombstones()
}

// restoreSchema puts back the parts that hold no evidence.
func (w *writer) restoreSchema(f *format) error {
	schemaFaults, err := f.schemaFaults(w.ctx, w.session)
	if err != nil {
		return err
	}
	for _, d := range schemaFaults {
		if d.fatal {
			return d.Faults
		}
		if len(d.remedy) > 0 {
			w.noteRepaired()
		}
		if err := w.session.run(w.ctx, d.remedy...); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) noteRepaired() {
	w.outcome.Repaired = true
	w.changed = true
}

func (w *writer) Outcome() storage.Outcome { return w.outcome }

func (w *writer) Append(row storage.Row) error {
	var err error
	if agreementRow, ok := row.(*storage.AgreementRow); ok {
		err = w.removeAgreementRow(agreementRow.ID)
	} else {
		err = w.GiveID(row)
	}
	if err != nil {
		return w.explain(err)
	}
	w.changed = true
	w.listed.Store(nil)
	return w.explain(w.session.insert(w.ctx, string(row.Table()), storage.WithChecksum(row)))
}

// GiveID gives a row the next id of its table.
func (w *writer) GiveID(row storage.Row) error {
	table := row.Table()
	if w.nextIDs[table] == 0 {
		highest, err := w.session.numbers(w.ctx, "SELECT max(id) FROM "+string(table))
		if err != nil {
			return err
		}
		// An id that was set aside stays so, even if its row has since gone.
		for at := range w.scanner.tombstone {
			if at.Table == table {
				highest[0] = max(highest[0], at.ID)
			}
		}
		w.nextIDs[table] = max(highest[0], 0) + 1
	}
	storage.SetID(row, w.nextIDs[table])
	w.nextIDs[table]++
	return nil
}

func (w *writer) Replace(row storage.Row) error {
	return w.addTombstone(&storage.Tombstone{
		Place: storage.PlaceOf(row), Reason: storage.WasReplaced, Fingerprint: storage.Fingerprint(row),
	})
}

func (w *writer) addTombstone(tombstone *storage.Tombstone) error {
	tombstone.At = wire.TimeOf(time.Now())
	if tombstone.Place.Table != storage.AgreementRows {
		w.scanner.tombstone[tombstone.Place] = append(w.scanner.tombstone[tombstone.Place], tombstone.Fingerprint)
	}
	delete(w.scanner.unsound, tombstone.Place)
	w.tombstones = append(w.tombstones, tombstone)
	return w.Append(tombstone)
}

// removeAgreementRow moves whatever holds an id into the record of damage.
func (w *writer) removeAgreementRow(id int64) error {
	columns, err := w.scanner.byID(storage.AgreementRows, id)
	if columns == nil {
		return err
	}
	guard := format3.creating("subjects_no_delete")[0]
	const dropGuard = "DROP TRIGGER subjects_no_delete"
	if err := w.session.run(w.ctx, dropGuard, deleting(storage.AgreementRows, id), guard); err != nil {
		return err
	}
	w.noteRepaired()
	return w.addTombstone(salvage(storage.AgreementRows, "", columns))
}

// salvage keeps a damaged row whose place is about to vanish.
func salvage(table storage.Table, prefix storage.Table, columns []any) *storage.Tombstone {
	return &storage.Tombstone{
		Place:       storage.Place{Table: prefix + table, ID: idOf(columns)},
		Reason:      storage.WasDamaged,
		Fingerprint: storage.HashColumns(table, columns),
		Salvage:     storage.AppendColumns(nil, columns),
	}
}

func (w *writer) Repair() error {
	if err := w.reindex(); err != nil {
		return w.explain(err)
	}
	for _, table := range storage.Tables {
		if err := w.Each(table, func(storage.Row) error { return nil }); err != nil {
			return err
		}
	}
	for _, at := range w.scanner.unsoundPlaces() {
		w.noteRepaired()
		var err error
		if at.Table == storage.AgreementRows {
			err = w.removeAgreementRow(at.ID)
		} else {
			fingerprint := w.scanner.unsound[at]
			err = w.addTombstone(&storage.Tombstone{Place: at, Reason: storage.WasDamaged, Fingerprint: fingerprint})
		}
		if err != nil {
			return w.explain(err)
		}
	}
	return nil
}

// reindex repairs an index entry that was damaged, or no longer matches its row.
func (w *writer) reindex() error {
	before, err := checkPages(w.ctx, w.session)
	if err != nil || len(before) == 0 {
		return err
	}
	if err := w.session.run(w.ctx, "REINDEX"); err != nil {
		return err
	}
	w.listed.Store(nil)
	clear(w.scanner.badIndexes)
	after, err := checkPages(w.ctx, w.session)
	if len(after) < len(before) {
		w.noteRepaired()
	}
	return err
}
