package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"runtime"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// Index holds copies of rows whose backend is elsewhere, so that they can be looked
// up. It is not durable, and is for one process. It is safe for concurrent use.
type Index struct {
	db      *sql.DB
	session *session
}

// indexName is what a message calls an index.
const indexName = "(its local index)"

// OpenIndex creates the file if need be. With no path the index is a temporary
// file, which lasts until nothing refers to the index or its readers.
func OpenIndex(ctx context.Context, path string) (*Index, error) {
	db, err := openIndexFile(path)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	x := &Index{db: db, session: newSession(db, indexName)}
	runtime.AddCleanup(x.session, func(db *sql.DB) { db.Close() }, db)
	statements := []string{
		"PRAGMA locking_mode = EXCLUSIVE", "PRAGMA journal_mode = TRUNCATE", "PRAGMA synchronous = OFF", largeCache,
		"CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, note BLOB NOT NULL)",
	}
	if err := x.session.run(ctx, append(statements, indexObjects("table")...)...); err != nil {
		db.Close()
		return nil, explainIndex(err)
	}
	return x, nil
}

func openIndexFile(path string) (*sql.DB, error) {
	if path == "" {
		return sql.Open("sqlite", "")
	}
	return sqlite.Open(path, sqlite.Options{Access: sqlite.Create, OwnSync: true})
}

// indexObjects makes format 2's tables or indexes. Of two rows with one id, the first stays.
func indexObjects(kind string) (statements []string) {
	lenient := strings.NewReplacer("TABLE ", "TABLE IF NOT EXISTS ", "INDEX ", "INDEX IF NOT EXISTS ", "PRIMARY KEY",
		"PRIMARY KEY ON CONFLICT IGNORE")
	for _, o := range format2.objects {
		if o.kind == kind {
			statements = append(statements, lenient.Replace(o.sql))
		}
	}
	return statements
}

// explainIndex adds a next step to SQLite's error. It never gives a fault, since an index holds no
// evidence.
func explainIndex(err error) error {
	if sqlite.Code(err) == 0 {
		return err
	}
	return fmt.Errorf("cannot use the bucket's local index: %v; check the free space of the cache folder and the "+
		"temporary folder", err)
}

func (x *Index) Close() error { return x.db.Close() }

// Read is as [storage.Backend.Read].
func (x *Index) Read(ctx context.Context) (storage.Reader, error) {
	r := newReader(ctx, x.session)
	return r, explainIndex(r.freeze())
}

// Notes returns what [IndexWriter.Note] was given, in order.
func (x *Index) Notes(ctx context.Context) (notes [][]byte, err error) {
	rows, err := x.session.query(ctx, "SELECT note FROM notes ORDER BY id")
	for _, row := range rows {
		note, _ := row[0].([]byte)
		notes = append(notes, note)
	}
	return notes, explainIndex(err)
}

// IndexWriter is one transaction.
type IndexWriter struct{ *writer }

// Write keeps all that change adds, or after an error nothing. Readers wait for it.
func (x *Index) Write(ctx context.Context, change func(IndexWriter) error) (err error) {
	defer func() { err = explainIndex(err) }()
	conn, err := x.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer conn.ExecContext(context.Background(), "ROLLBACK")
	s := newSession(conn, indexName)
	defer s.statements.Close()
	if err := s.run(ctx, "BEGIN"); err != nil {
		return err
	}
	w := newWriter(ctx, s)
	if err := w.loadTombstones(); err != nil {
		return err
	}
	if err := change(IndexWriter{w}); err != nil {
		return err
	}
	// The first write fills the tables, which is quicker before they have indexes.
	return s.run(context.WithoutCancel(ctx), append(indexObjects("index"), "COMMIT")...)
}

// Insert adds a row that has its id.
func (w IndexWriter) Insert(row storage.Row) error {
	w.listed.Store(nil)
	return w.session.insert(w.ctx, string(row.Table()), storage.WithChecksum(row))
}

// Note keeps some bytes beside the rows.
func (w IndexWriter) Note(note []byte) error {
	return w.session.insert(w.ctx, "notes", []any{nil, note})
}
