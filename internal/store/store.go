// Package store reads and appends to the evidence tables of a provider's store
// (docs/format.md, section 9). It never reads any other table.
package store

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"os"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

//go:embed schema.sql
var schema string

// Kind is the storage and paid choices, which a store fixes for all its agreements.
type Kind struct{ Storage, Paid bool }

// KindOf returns the kind of store that holds agreements of a profile.
func KindOf(profile wire.Profile) Kind { return Kind{profile.Storage, profile.Paid} }

var markers = map[Kind]string{
	{}:                          "free-agreement-1",
	{Paid: true}:                "paid-agreement-1",
	{Storage: true}:             "storage-agreement-1",
	{Storage: true, Paid: true}: "storage-paid-agreement-1",
}

// Marker is the store's meta value for the key "format".
func (k Kind) Marker() string { return markers[k] }

// Profile adds the third choice, which an offer makes.
func (k Kind) Profile(offer *wire.Offer) wire.Profile {
	return wire.Profile{Storage: k.Storage, Paid: k.Paid, Asset: offer.AssetDigest != nil}
}

// Store is an open provider's store.
type Store struct {
	DB   *sql.DB
	Path string
	Kind Kind
}

// OpenReadOnly opens a store beside any live writer.
func OpenReadOnly(ctx context.Context, path string) (*Store, error) {
	s, err := open(ctx, path, sqlite.Options{Access: sqlite.ReadOnly})
	if code := sqlite.Code(err); code == sqlite3.SQLITE_READONLY_DIRECTORY || code == sqlite3.SQLITE_CANTOPEN {
		// A WAL database cannot be locked in a read-only folder. Without a -wal
		// file it has no writer, and holds all its rows.
		if !sqlite.HasLog(path) {
			return open(ctx, path, sqlite.Options{Access: sqlite.ReadOnly, Immutable: true})
		}
	}
	return s, err
}

// Open opens an existing store for writing.
func Open(ctx context.Context, path string) (*Store, error) {
	return open(ctx, path, sqlite.Options{Access: sqlite.ReadWrite})
}

func open(ctx context.Context, path string, options sqlite.Options) (*Store, error) {
	db, err := sqlite.Open(path, options)
	if err != nil {
		return nil, fmt.Errorf("cannot open the store: %w", err)
	}
	var marker string
	err = db.QueryRowContext(ctx, `SELECT value FROM meta WHERE key = 'format'`).Scan(&marker)
	for kind, known := range markers {
		if err == nil && marker == known {
			return &Store{db, path, kind}, nil
		}
	}
	db.Close()
	switch code := sqlite.Code(err); {
	case err == nil:
		return nil, fmt.Errorf("%s is not a provider's store of a known kind: its format is %s (see docs/format.md, section 9)", path, wire.Quote(marker))
	case code == sqlite3.SQLITE_NOTADB:
		return nil, fmt.Errorf("%s is not a SQLite database; name the provider's store", path)
	case code == sqlite3.SQLITE_ERROR || errors.Is(err, sql.ErrNoRows):
		return nil, fmt.Errorf("%s is not a provider's store: it has no meta row with the key 'format' (see docs/format.md, section 9)", path)
	}
	return nil, fmt.Errorf("cannot read the store %s: %w", path, err)
}

// Create makes a new, private store in WAL mode. more is further SQL that runs
// in the same transaction, for a service's own tables.
func Create(ctx context.Context, path string, kind Kind, more string) (*Store, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot create the store: %w", err)
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	// A report's row is over half of a 4 KiB page, which would waste the rest.
	db, err := sqlite.Open(path, sqlite.Options{Access: sqlite.ReadWrite, WAL: true, Pragmas: []string{"page_size(16384)"}})
	if err != nil {
		return nil, err
	}
	s := &Store{db, path, kind}
	err = s.Write(ctx, func(tx *Tx) error {
		if _, err := tx.ExecContext(ctx, schema+more); err != nil {
			return err
		}
		return tx.exec(`INSERT INTO meta VALUES ('format', ?)`, kind.Marker())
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
	ctx context.Context
}

// Read runs read on one consistent snapshot.
func (s *Store) Read(ctx context.Context, read func(*Tx) error) error {
	return s.transact(ctx, &sql.TxOptions{ReadOnly: true}, read)
}

// Write runs write under the write lock, and commits unless it fails.
func (s *Store) Write(ctx context.Context, write func(*Tx) error) error {
	return s.transact(ctx, nil, write)
}

func (s *Store) transact(ctx context.Context, options *sql.TxOptions, work func(*Tx) error) error {
	tx, err := s.DB.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(&Tx{tx, ctx}); err != nil {
		return err
	}
	return tx.Commit()
}
