// Package sqlite opens SQLite databases so that any path names the right file
// and every pooled connection has the same settings.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Access is SQLite's mode parameter.
type Access string

const (
	ReadOnly  Access = "ro"
	ReadWrite Access = "rw"
	Create    Access = "rwc"
)

// Options say how to open a database.
type Options struct {
	Access Access
	// WAL turns the write-ahead log on. Otherwise the file's mode is left alone.
	WAL bool
	// Immutable reads without locks, and without any rows still in a -wal file.
	Immutable bool
	// Wait is how long to wait for a lock; 30 seconds if zero.
	Wait time.Duration
	// OwnSync leaves PRAGMA synchronous to the caller. It needs a read lock, and
	// no context can end a wait for one while a connection is being opened.
	OwnSync bool
	// Pragmas, such as "page_size(16384)", are run on every connection.
	Pragmas []string
}

// Open opens the database at path. Commits are durable, and a transaction takes
// the write lock when it begins unless it is declared read-only.
func Open(path string, options Options) (*sql.DB, error) {
	switch info, err := os.Stat(path); {
	case err != nil && options.Access != Create:
		return nil, err
	case err != nil:
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder, not a database", path)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file, so it cannot be a database", path)
	}
	absolute, err := files.Resolve(path)
	if err != nil {
		return nil, fmt.Errorf("cannot find the folder of %s: %w; check that it exists", path, err)
	}
	if options.Wait == 0 {
		options.Wait = 30 * time.Second
	}
	query := url.Values{
		"mode":          {string(options.Access)},
		"_txlock":       {"immediate"},
		"_busy_timeout": {strconv.FormatInt(options.Wait.Milliseconds(), 10)},
		"_pragma":       slices.Clone(options.Pragmas),
	}
	// On macOS a plain fsync leaves a commit in the drive's cache.
	query.Add("_pragma", "fullfsync(1)")
	if !options.OwnSync {
		query.Add("_pragma", "synchronous(full)")
	}
	if options.WAL {
		query.Set("_journal_mode", "WAL")
	}
	if options.Immutable {
		query.Set("immutable", "1")
	}
	// The URL form escapes ?, # and %. A Windows drive needs a slash before it.
	name := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/"), RawQuery: query.Encode(),
	}
	return sql.Open("sqlite", name.String())
}

// HasLog reports whether a write-ahead log may lie beside the database that path
// leads to. If so, the file alone may lack committed rows.
func HasLog(path string) bool { return mayExist(path, "-wal") }

func mayExist(path, suffix string) bool {
	resolved, err := files.Resolve(path)
	if err == nil {
		_, err = os.Stat(resolved + suffix)
	}
	return !errors.Is(err, os.ErrNotExist)
}

// Code returns the extended SQLite result code in err, or 0.
func Code(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code()
	}
	return 0
}

// IsDenied reports whether SQLite could not open or write one of a database's files.
func IsDenied(err error) bool {
	primary := Code(err) & 0xff
	return primary == sqlite3.SQLITE_READONLY || primary == sqlite3.SQLITE_CANTOPEN
}

// Querier is a database or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Each calls scan for every row of a query.
func Each(ctx context.Context, q Querier, scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Write runs work in a transaction under the write lock, and commits unless it fails.
func Write(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
