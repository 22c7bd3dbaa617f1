package sqlhome

import (
	"context"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/internal/record"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// The sizes are in KiB. Many snapshots touch the indexes all over, and need the large one.
const (
	largeCache = "PRAGMA cache_size = -32768"
	smallCache = "PRAGMA cache_size = -2048"
)

// writer is a [record.Writer].
type writer struct {
	*reader
	nextIDs map[record.Table]int64
	changed bool
	outcome record.Outcome
}

func (h *Home) newWriter(ctx context.Context, s *session) *writer {
	return &writer{reader: h.newReader(ctx, s), nextIDs: map[record.Table]int64{}}
}

func (h *Home) Write(ctx context.Context, options record.WriteOptions, change func(record.Writer) error) error {
	select {
	case h.writing <- struct{}{}:
		defer func() { <-h.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return h.explain(ctx, h.write(ctx, options, change))
}

func (h *Home) write(ctx context.Context, options record.WriteOptions, change func(record.Writer) error) error {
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
	s := &session{db: conn, name: h.path}
	defer s.close()
	cache, begin := largeCache, "BEGIN IMMEDIATE"
	if options.Large {
		// It spills any cache, and a spill would wait for readers in silence.
		cache, begin = smallCache, "BEGIN EXCLUSIVE"
	}
	// A commit is the removal of the journal, which only EXTRA makes durable.
	if err := s.run(ctx, "PRAGMA synchronous = EXTRA", cache, begin); err != nil {
		return err
	}
	w := h.newWriter(ctx, s)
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

// prepareFormat leaves the file in format 2, with a whole schema.
func (w *writer) prepareFormat() error {
	found, err := w.home.identify(w.ctx, w.session)
	if err != nil {
		return err
	}
	if found == nil {
		w.outcome.Created = true
		w.changed = true
		return w.run(w.ctx, format2.whole()...)
	}
	if err := w.restoreSchema(found); err != nil {
		return err
	}
	if found == format1 {
		return w.upgrade()
	}
	return w.loadAsides()
}

// restoreSchema puts back the parts that hold no evidence.
func (w *writer) restoreSchema(f *format) error {
	departures, err := f.departures(w.ctx, w.session)
	if err != nil {
		return err
	}
	for _, d := range departures {
		if d.fatal {
			return d.Faults
		}
		if len(d.remedy) > 0 {
			w.noteMended()
		}
		if err := w.run(w.ctx, d.remedy...); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) noteMended() {
	w.outcome.Mended = true
	w.changed = true
}

func (w *writer) Outcome() record.Outcome { return w.outcome }

func (w *writer) Append(row record.Row) error {
	var err error
	if subject, ok := row.(*record.Subject); ok {
		err = w.removeSubject(subject.ID)
	} else {
		err = w.giveID(row)
	}
	if err != nil {
		return w.explain(err)
	}
	w.changed = true
	w.listed.Store(nil)
	return w.explain(w.insert(w.ctx, string(row.Table()), record.Sealed(row)))
}

func (w *writer) giveID(row record.Row) error {
	table := row.Table()
	if w.nextIDs[table] == 0 {
		highest, err := w.numbers(w.ctx, "SELECT max(id) FROM "+string(table))
		if err != nil {
			return err
		}
		// An id that was set aside stays so, even if its row has since gone.
		for at := range w.aside {
			if at.Table == table {
				highest[0] = max(highest[0], at.ID)
			}
		}
		w.nextIDs[table] = max(highest[0], 0) + 1
	}
	record.SetID(row, w.nextIDs[table])
	w.nextIDs[table]++
	return nil
}

func (w *writer) Replace(row record.Row) error {
	return w.setAside(&record.Aside{Place: record.PlaceOf(row), Reason: record.WasReplaced, Fingerprint: record.Fingerprint(row)})
}

func (w *writer) setAside(aside *record.Aside) error {
	aside.At = wire.TimeOf(time.Now())
	if aside.Place.Table != record.Subjects {
		w.aside[aside.Place] = append(w.aside[aside.Place], aside.Fingerprint)
	}
	delete(w.unsound, aside.Place)
	w.asides = append(w.asides, aside)
	return w.Append(aside)
}

// removeSubject moves whatever holds an id into the record of damage.
func (w *writer) removeSubject(id int64) error {
	columns, err := w.byID(record.Subjects, id)
	if columns == nil {
		return err
	}
	guard := format2.creating("subjects_no_delete")[0]
	if err := w.run(w.ctx, "DROP TRIGGER subjects_no_delete", deleting(record.Subjects, id), guard); err != nil {
		return err
	}
	w.noteMended()
	return w.setAside(remains(record.Subjects, "", columns))
}

// remains keeps a damaged row whose place is about to vanish.
func remains(table record.Table, prefix record.Table, columns []any) *record.Aside {
	return &record.Aside{
		Place:       record.Place{Table: prefix + table, ID: idOf(columns)},
		Reason:      record.WasDamaged,
		Fingerprint: record.HashColumns(table, columns),
		Remains:     record.AppendColumns(nil, columns),
	}
}

func (w *writer) Mend() error {
	if err := w.reindex(); err != nil {
		return w.explain(err)
	}
	for _, table := range record.Tables {
		if err := w.Each(table, func(record.Row) error { return nil }); err != nil {
			return err
		}
	}
	for _, at := range w.unsoundPlaces() {
		w.noteMended()
		var err error
		if at.Table == record.Subjects {
			err = w.removeSubject(at.ID)
		} else {
			err = w.setAside(&record.Aside{Place: at, Reason: record.WasDamaged, Fingerprint: w.unsound[at]})
		}
		if err != nil {
			return w.explain(err)
		}
	}
	return nil
}

// reindex mends an index entry that was damaged, or no longer matches its row.
func (w *writer) reindex() error {
	before, err := checkPages(w.ctx, w.session)
	if err != nil || len(before) == 0 {
		return err
	}
	if err := w.run(w.ctx, "REINDEX"); err != nil {
		return err
	}
	w.listed.Store(nil)
	clear(w.badIndexes)
	after, err := checkPages(w.ctx, w.session)
	if len(after) < len(before) {
		w.noteMended()
	}
	return err
}
