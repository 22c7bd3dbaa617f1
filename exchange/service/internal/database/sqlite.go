package database

import (
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/watchdb"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

//go:embed sqlite.sql
var firstFileSchema string

// statusLimitsSchema is apart from the rest, since a store of an earlier release lacks it, and gains it when opened.
const statusLimitsSchema = `CREATE TABLE IF NOT EXISTS status_limits (
    agreement_id TEXT PRIMARY KEY,
    rested_at    INTEGER NOT NULL  -- from when it may have a whole burst of statuses again
);`

var fileSchema = firstFileSchema + watchdb.Schema + statusLimitsSchema

// fileDB is a database in SQLite. It runs its queries prepared.
type fileDB struct {
	store      *store.Store
	file       sqlite.File
	statements *sqlite.Statements
	unprepared sync.Map // of the queries that a transaction has run, and that statements lacks
}

func createFile(ctx context.Context, path string, kind store.Kind, meta map[string]string) (DB, error) {
	schema := fileSchema
	for key, value := range meta {
		schema += fmt.Sprintf("INSERT INTO meta VALUES (CAST(x'%x' AS TEXT), CAST(x'%x' AS TEXT));", key, value)
	}
	tables, err := store.Create(ctx, path, kind, schema)
	if err != nil {
		return nil, err
	}
	return newFileDB(tables, fileConnections)
}

func openFile(ctx context.Context, path string) (DB, error) {
	tables, err := store.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	db, err := newFileDB(tables, fileConnections)
	if err != nil {
		return nil, err
	}
	// What cannot serve is left as it is, for the caller to refuse.
	if meta, err := ReadMeta(ctx, db); err != nil || meta.RefuseBackup() != nil {
		return db, nil
	}
	if err := db.upgrade(ctx); err != nil {
		db.Close()
		return nil, fmt.Errorf("cannot open the store %s: %w", path, err)
	}
	return db, nil
}

// openAnyFile opens a file on one connection, whatever it holds.
func openAnyFile(path string, options sqlite.Options) (*fileDB, error) {
	connections, err := sqlite.Open(path, options)
	if err != nil {
		return nil, err
	}
	return newFileDB(&store.Store{DB: connections, Path: path}, 1)
}

const fileConnections = 8

// newFileDB closes tables if it fails.
func newFileDB(tables *store.Store, connections int) (*fileDB, error) {
	tables.DB.SetMaxOpenConns(connections)
	tables.DB.SetMaxIdleConns(connections)
	file, err := sqlite.FileAt(tables.Path)
	if err != nil {
		tables.Close()
		return nil, err
	}
	return &fileDB{store: tables, file: file, statements: sqlite.NewStatements(tables.DB)}, nil
}

// upgrade adds what a store of an earlier release lacks. That release still opens it.
func (db *fileDB) upgrade(ctx context.Context) error {
	_, err := db.store.DB.ExecContext(ctx, statusLimitsSchema)
	return err
}

func (db *fileDB) Name() string   { return db.store.Path }
func (db *fileDB) Now() time.Time { return time.Now() }
func (db *fileDB) Close() error   { return db.store.Close() }

func (db *fileDB) Dialect() Dialect {
	return Dialect{
		InList: `IN (SELECT value FROM json_each($1))`,
		// No row of ledgers is ever deleted, so the last rowid counts them without a scan.
		Usage: `SELECT (SELECT coalesce(max(rowid), 0) FROM ledgers), page_count * page_size
			FROM pragma_page_count, pragma_page_size`,
	}
}

// Check fails once the store's path leads to another file than was opened.
func (db *fileDB) Check(context.Context) error {
	if db.file.CheckInPlace() != nil {
		return fmt.Errorf(
			"the store %s was moved, replaced or removed while it was open; put it back, or restart the service",
			db.file.Path)
	}
	return nil
}

func (db *fileDB) Each(ctx context.Context, scan func(Row) error, query string, args ...any) error {
	statement, err := db.statements.Prepare(ctx, query)
	if err != nil {
		return err
	}
	return sqlite.EachPrepared(ctx, statement, func(rows *sql.Rows) error { return scan(rows) }, args...)
}

func (db *fileDB) Transact(ctx context.Context, mode Mode, work func(Tx) error) error {
	defer db.prepareNew()
	if mode == Snapshot {
		return db.store.Read(ctx, func(tx *store.Tx) error { return work(db.newTx(ctx, tx)) })
	}
	return db.store.Write(ctx, func(tx *store.Tx) error {
		if err := db.Check(ctx); err != nil {
			return err
		}
		return work(db.newTx(ctx, tx))
	})
}

// prepareNew prepares the queries that transactions have met. One that fails is prepared by each.
func (db *fileDB) prepareNew() {
	for query := range db.unprepared.Range {
		db.unprepared.Delete(query)
		db.statements.Prepare(context.Background(), query.(string))
	}
}

type fileTx struct {
	ctx        context.Context
	tx         *sql.Tx
	db         *fileDB
	statements map[string]*sql.Stmt // which end with it
}

func (db *fileDB) newTx(ctx context.Context, tx *store.Tx) *fileTx {
	return &fileTx{ctx, tx.Tx, db, map[string]*sql.Stmt{}}
}

// prepare returns a query's statement for this transaction. A new query is prepared for all once the transaction has
// ended, since that takes another connection.
func (tx *fileTx) prepare(query string) (statement *sql.Stmt, err error) {
	if statement := tx.statements[query]; statement != nil {
		return statement, nil
	}
	if shared := tx.db.statements.Cached(query); shared != nil {
		statement = tx.tx.StmtContext(tx.ctx, shared)
	} else {
		tx.db.unprepared.Store(query, true)
		statement, err = tx.tx.PrepareContext(tx.ctx, query)
	}
	tx.statements[query] = statement
	return statement, err
}

func (tx *fileTx) Each(ctx context.Context, scan func(Row) error, query string, args ...any) error {
	statement, err := tx.prepare(query)
	if err != nil {
		return err
	}
	return sqlite.EachPrepared(ctx, statement, func(rows *sql.Rows) error { return scan(rows) }, args...)
}

func (tx *fileTx) Exec(query string, args ...any) error {
	statement, err := tx.prepare(query)
	if err == nil {
		_, err = statement.ExecContext(tx.ctx, args...)
	}
	return err
}

func (tx *fileTx) Prefetch(scan func(Row) error, query string, args ...any) error {
	return tx.Each(tx.ctx, scan, query, args...)
}

func (tx *fileTx) Flush() error { return nil }

func (tx *fileTx) Try(work func() bool) error {
	if err := tx.Exec("SAVEPOINT job"); err != nil {
		return err
	}
	if !work() {
		return tx.Exec("ROLLBACK TO job; RELEASE job")
	}
	return tx.Exec("RELEASE job")
}
