package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"

	sqlite3 "modernc.org/sqlite/lib"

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

// indexObjects makes the format's tables or indexes. Of two rows with one id, the first stays.
func indexObjects(kind string) (statements []string) {
	lenient := strings.NewReplacer("TABLE ", "TABLE IF NOT EXISTS ", "INDEX ", "INDEX IF NOT EXISTS ", "PRIMARY KEY",
		"PRIMARY KEY ON CONFLICT IGNORE")
	for _, o := range format3.objects {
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

// Export writes the index as a SQLite file. It reads pages through the connection, since a temporary index has
// no name.
func (x *Index) Export(ctx context.Context, w io.Writer) error {
	return explainIndex(sqlite.Each(uninterrupted, x.db, func(rows *sql.Rows) error {
		var page sql.RawBytes
		if err := cmp.Or(ctx.Err(), rows.Scan(&page)); err != nil {
			return err
		}
		_, err := w.Write(page)
		return err
	}, "SELECT data FROM sqlite_dbpage ORDER BY pgno"))
}

// IsIndex reports whether a file from elsewhere has just the settings and definitions that this release gives an
// index. Only then may it be opened as one, since its triggers or views would run. It does not read the rows.
func IsIndex(ctx context.Context, path string) (bool, error) {
	if plain, err := hasPlainHeader(path); !plain {
		return false, err
	}
	model, err := OpenIndex(ctx, "")
	if err != nil {
		return false, err
	}
	defer model.Close()
	if err := model.Write(ctx, func(IndexWriter) error { return nil }); err != nil {
		return false, err
	}
	const definitions = "SELECT type, name, tbl_name, sql FROM sqlite_schema ORDER BY name"
	want, err := model.session.query(ctx, definitions)
	if err != nil {
		return false, explainIndex(err)
	}
	db, err := sqlite.Open(path, sqlite.Options{Access: sqlite.ReadOnly, Immutable: true, OwnSync: true})
	if err != nil {
		return false, err
	}
	defer db.Close()
	got, err := newSession(db, indexName).query(ctx, definitions)
	return err == nil && reflect.DeepEqual(got, want), unlessUnreadable(err)
}

// hasPlainHeader reports whether a file starts as a SQLite database in UTF-8 with a rollback journal.
func hasPlainHeader(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	header, err := io.ReadAll(io.LimitReader(file, 60))
	return len(header) == 60 && string(header[18:20]) == "\x01\x01" && string(header[56:]) == "\x00\x00\x00\x01", err
}

// unlessUnreadable drops an error that comes from what a file holds.
func unlessUnreadable(err error) error {
	if unreadable(err) || sqlite.Code(err) == sqlite3.SQLITE_NOTADB {
		return nil
	}
	return explainIndex(err)
}

// Equals reports whether a file that passed [IsIndex] answers every query as this index does. For that it must
// have the same rows and notes, and its own indexes must lead to just those.
func (x *Index) Equals(ctx context.Context, path string) (bool, error) {
	path, err := filepath.Abs(path) // or it might be taken for a URL
	if err != nil {
		return false, err
	}
	comparisons, err := x.comparisons(ctx)
	if err != nil {
		return false, explainIndex(err)
	}
	if _, err := x.db.ExecContext(uninterrupted, "ATTACH ? AS other", path); err != nil {
		return false, explainIndex(err)
	}
	defer x.db.ExecContext(uninterrupted, "DETACH other")
	if err := x.session.run(ctx, strings.Replace(largeCache, "cache_size", "other.cache_size", 1)); err != nil {
		return false, explainIndex(err)
	}
	var verdict string
	if err := x.db.QueryRowContext(ctx, "PRAGMA other.integrity_check(1)").Scan(&verdict); verdict != "ok" {
		return false, unlessUnreadable(err)
	}
	for _, comparison := range comparisons {
		var same bool
		if err := x.db.QueryRowContext(ctx, comparison).Scan(&same); !same {
			return false, unlessUnreadable(err)
		}
	}
	return true, nil
}

// comparisons returns, for each table, a query that says whether the database "other" has the same rows in it.
// Types are compared too, since SQL takes 1.0 for 1 and a row's checksum does not.
func (x *Index) comparisons(ctx context.Context) (queries []string, err error) {
	tables, err := x.session.query(ctx, `
		SELECT t.name, group_concat(format('a."%w" IS b."%w" AND typeof(a."%w") = typeof(b."%w")',
			c.name, c.name, c.name, c.name), ' AND '), max(iif(c.pk, c.name, NULL))
		FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' GROUP BY t.name`)
	for _, table := range tables {
		queries = append(queries, fmt.Sprintf(`
			SELECT count(*) = (SELECT count(*) FROM main.%[1]s) AND count(*) = (SELECT count(*) FROM other.%[1]s)
			FROM main.%[1]s a NOT INDEXED CROSS JOIN other.%[1]s b NOT INDEXED USING ("%[3]s") WHERE %[2]s`, table...))
	}
	return queries, err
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
