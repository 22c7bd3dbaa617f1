package archive

import (
	"cmp"
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// writer is one import's transaction.
type writer struct {
	*reader
	conn   *sql.Conn
	tables map[string]*appender

	appended          int
	created, repaired bool
}

type appender struct {
	insert *sql.Stmt
	lastID int64
}

// write runs store under the write lock, and commits if that changed anything.
func (a *Archive) write(ctx context.Context, store func(*writer) error) error {
	select {
	case a.writing <- struct{}{}:
		defer func() { <-a.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	conn, err := a.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// database/sql would roll back in the background, and an interrupted process
	// could exit first. After a commit this does nothing.
	defer conn.ExecContext(context.WithoutCancel(ctx), "ROLLBACK")
	// A commit is the removal of the journal, which only EXTRA makes durable.
	if _, err := conn.ExecContext(ctx, "PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE"); err != nil {
		return err
	}
	w := &writer{conn: conn, tables: map[string]*appender{}}
	defer func() {
		for _, table := range w.tables {
			table.insert.Close()
		}
	}()
	exists, err := a.identify(ctx, conn)
	if w.created = !exists; err == nil && exists {
		err = w.restoreSchema(ctx)
	} else if err == nil {
		err = createSchema(ctx, conn)
	}
	if err != nil {
		return err
	}
	if w.reader, err = newReader(ctx, conn); err != nil {
		return err
	}
	if err := store(w); err != nil || w.appended == 0 && !w.repaired {
		return err
	}
	_, err = conn.ExecContext(ctx, "COMMIT")
	return err
}

// restoreSchema puts back the parts that hold no evidence.
func (w *writer) restoreSchema(ctx context.Context) error {
	departures, err := schemaDepartures(ctx, w.conn)
	if err != nil {
		return err
	}
	var remedies []string
	for _, d := range departures {
		if d.fatal {
			return d.Faults
		}
		if d.remedy != "" {
			remedies = append(remedies, d.remedy)
		}
	}
	if faults, err := checkMarker(ctx, w.conn); err != nil {
		return err
	} else if len(faults) > 0 {
		remedies = append(remedies, "DROP TABLE meta")
		for _, o := range schema {
			if strings.HasPrefix(o.name, "meta") {
				remedies = append(remedies, o.sql)
			}
		}
		remedies = append(remedies, insertMarker)
	}
	if w.repaired = len(remedies) > 0; w.repaired {
		_, err = w.conn.ExecContext(ctx, strings.Join(remedies, ";\n"))
	}
	return err
}

// append gives a row its id and seal, and inserts it.
func (w *writer) append(r row) (err error) {
	fields, table := r.fields(), w.tables[r.table()]
	if table == nil {
		table = new(appender)
		// An id that was set aside stays so, even if its row has since gone.
		for at := range w.aside {
			if at.tableName == r.table() {
				table.lastID = max(table.lastID, at.row)
			}
		}
		if err := w.conn.QueryRowContext(w.ctx, "SELECT max(?, coalesce(max(id), 0)) FROM "+r.table(), table.lastID).Scan(&table.lastID); err != nil {
			return err
		}
		if table.insert, err = w.conn.PrepareContext(w.ctx, "INSERT INTO "+r.table()+" VALUES (?"+strings.Repeat(", ?", len(fields))+")"); err != nil {
			return err
		}
		w.tables[r.table()] = table
	}
	if err := w.ctx.Err(); err != nil {
		return err
	}
	table.lastID, w.appended = table.lastID+1, w.appended+1
	*fields[0].(*int64) = table.lastID
	// Watching the context would cost the driver a goroutine for every row.
	_, err = table.insert.Exec(encode(r)...)
	return err
}

// repair sets aside every damaged row in the archive. That hides no loss: a
// check still needs a sound row for all that the chain and the manifests name.
func (w *writer) repair() error {
	// An index entry may be what was damaged, or may no longer match its row.
	if complaints, err := checkPages(w.ctx, w.conn); err != nil {
		return err
	} else if len(complaints) > 0 {
		if _, err := w.conn.ExecContext(w.ctx, "REINDEX"); err != nil {
			return err
		}
		left, err := checkPages(w.ctx, w.conn)
		if err != nil {
			return err
		}
		w.repaired = w.repaired || len(left) < len(complaints)
	}
	c, err := w.catalog()
	if err != nil {
		return err
	}
	orphans, err := c.orphanConflicts()
	if err = cmp.Or(err, scan(w.reader, everyID, func(*blobRow) error { return nil })); err != nil {
		return err
	}
	for _, row := range orphans {
		w.unsound[place{row.table(), row.id}] = hashColumns(row.table(), encode(row))
	}
	for _, at := range w.unsoundPlaces() {
		if err := w.append(&asideRow{place: at, fingerprint: w.unsound[at], at: wire.TimeOf(time.Now())}); err != nil {
			return err
		}
		w.repaired = true
	}
	return nil
}
