package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// source is a SQLite store that is open for an export.
type source struct {
	*sqlite.Visitor
	path string
	kind Kind
}

// OpenSource opens a store for reading, beside any live writer.
func OpenSource(ctx context.Context, path string) (tables.Source, error) {
	if err := CheckPath(path); err != nil {
		return nil, err
	}
	visitor, err := sqlite.Visit(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the store: %w", err)
	}
	s := &source{Visitor: visitor, path: path}
	s.kind, err = readKind(path, func(read func(*tables.Reader) error) error { return s.Read(ctx, read) })
	if err != nil {
		visitor.Close()
		return nil, err
	}
	return s, nil
}

func (s *source) Name() string { return s.path }
func (s *source) Kind() Kind   { return s.kind }

func (s *source) Read(ctx context.Context, read func(*tables.Reader) error) error {
	return s.Use(func(db *sql.DB, confirm func() error) error {
		return transact(ctx, db, &sql.TxOptions{ReadOnly: true}, func(tx *Tx) error {
			tx.Reader.Confirm = confirm
			return read(tx.Reader)
		})
	})
}
