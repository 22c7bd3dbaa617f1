// Package store keeps a provider's evidence tables (docs/format.md, section 9) in
// SQLite: it creates them, appends to them, and opens them for an export.
package store

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// Schema creates the evidence tables.
//
//go:embed schema.sql
var Schema string

// A writer uses the same rows as a reader.
type (
	Kind         = tables.Kind
	Agreement    = tables.Agreement
	DocumentKind = tables.DocumentKind
)

const (
	AuthorityDocument = tables.AuthorityDocument
	PolicyDocument    = tables.PolicyDocument
	TermsDocument     = tables.TermsDocument
)

// ErrAbsent says that the store has no such row.
var ErrAbsent = tables.ErrAbsent

// KindOf returns the kind of store that holds agreements of a profile.
func KindOf(profile wire.Profile) Kind { return Kind{Storage: profile.Storage, Paid: profile.Paid} }

// Store is an open provider's store.
type Store struct {
	DB   *sql.DB
	Path string
	Kind Kind
}

// MovedTo begins the marker of a store that was moved, and is followed by where to. No release knows such a marker, so
// none serves or exports from rows that are no longer the latest.
const MovedTo = "moved to "

// CheckPath refuses a name that no file has, and that is meant for a server.
func CheckPath(name string) error {
	_, err := os.Lstat(name)
	if err != nil && (strings.Contains(name, "://") || strings.Contains(strings.ToLower(name), "password=")) {
		return errors.New("a store is a SQLite file or a URL that starts with postgres://; " +
			"what was given is not shown, since it may hold a password")
	}
	return nil
}

// CheckWritable is [CheckPath], and refuses a store that this user must not open for writing.
func CheckWritable(path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	if sqlite.WouldLockOwnerOut(path) {
		return fmt.Errorf("this user cannot write the store %s, and would leave files beside it that lock its "+
			"owner out; run this as its owner", path)
	}
	return nil
}

// Open opens an existing store for writing.
func Open(ctx context.Context, path string) (*Store, error) {
	if err := CheckWritable(path); err != nil {
		return nil, err
	}
	db, err := sqlite.Open(path, sqlite.Options{Access: sqlite.ReadWrite, Pragmas: []string{undoInMemory}})
	if err != nil {
		return nil, fmt.Errorf("cannot open the store: %w", err)
	}
	s := &Store{DB: db, Path: path}
	s.Kind, err = readKind(path, func(read func(*tables.Reader) error) error {
		return s.Read(ctx, func(tx *Tx) error { return read(tx.Reader) })
	})
	if err != nil {
		db.Close()
		return nil, s.explainLockout(err)
	}
	return s, nil
}

// undoInMemory spares each commit a temporary file for the pages that its savepoints could restore.
const undoInMemory = "temp_store(memory)"

func readKind(path string, within func(read func(*tables.Reader) error) error) (Kind, error) {
	var marker string
	err := within(func(r *tables.Reader) (err error) {
		marker, err = r.Marker()
		return err
	})
	switch code := sqlite.Code(err); {
	case strings.HasPrefix(marker, MovedTo):
		return Kind{}, fmt.Errorf("the store %s was moved to %s; use that one, and if it holds no store, "+
			"run `odexa-evidence service move` again", path, wire.Quote(strings.TrimPrefix(marker, MovedTo)))
	case err == nil:
		return tables.KindMarked(path, marker)
	case code == sqlite3.SQLITE_NOTADB:
		return Kind{}, fmt.Errorf("%s is not a SQLite database; name the provider's store", path)
	case code == sqlite3.SQLITE_ERROR || errors.Is(err, ErrAbsent):
		return Kind{}, tables.Unmarked(path)
	}
	return Kind{}, fmt.Errorf("cannot read the store %s: %w", path, err)
}

// explainLockout names the files that SQLite needs, since its own message does not.
func (s *Store) explainLockout(err error) error {
	if !sqlite.IsDenied(err) {
		return err
	}
	return fmt.Errorf("%w; this user must be able to write %s, its folder, and any -wal and -shm files that another "+
		"user left beside it", err, s.Path)
}

// PageSize is the pragma of a new store. A report's row is over half of a 4 KiB page, which would waste the rest.
const PageSize = "page_size(16384)"

// Create makes a new, private store in WAL mode. more is further SQL that runs
// in the same transaction, for a service's own tables.
func Create(ctx context.Context, path string, kind Kind, more string) (*Store, error) {
	if err := CheckPath(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot create the store: %w", err)
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	pragmas := []string{PageSize, undoInMemory}
	db, err := sqlite.Open(path, sqlite.Options{Access: sqlite.ReadWrite, WAL: true, Pragmas: pragmas})
	if err != nil {
		return nil, err
	}
	s := &Store{db, path, kind}
	err = s.Write(ctx, func(tx *Tx) error {
		if _, err := tx.ExecContext(ctx, Schema+more); err != nil {
			return err
		}
		return tx.Writer(`INSERT INTO meta VALUES ('format', ?)`, kind.Marker())
	})
	if err != nil {
		db.Close()
		os.Remove(path)
		return nil, fmt.Errorf("cannot create the store %s: %w", path, err)
	}
	return s, nil
}

// Close closes the store.
func (s *Store) Close() error { return s.DB.Close() }

// Tx is one transaction on a store.
type Tx struct {
	*sql.Tx
	*tables.Reader
	Writer
}

// Read runs read on one consistent snapshot.
func (s *Store) Read(ctx context.Context, read func(*Tx) error) error {
	return transact(ctx, s.DB, &sql.TxOptions{ReadOnly: true}, read)
}

// Write runs write under the write lock, and commits unless it fails.
func (s *Store) Write(ctx context.Context, write func(*Tx) error) error {
	locked := sync.OnceFunc(progress.Waiting(ctx, "the store "+s.Path))
	defer locked()
	return s.explainLockout(transact(ctx, s.DB, nil, func(tx *Tx) error {
		locked()
		return write(tx)
	}))
}

func transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	exec := func(statement string, args ...any) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	}
	if err := work(&Tx{tx, tables.NewReader(ctx, tx, tables.SQLite), exec}); err != nil {
		return err
	}
	return tx.Commit()
}
