//go:build !wasm

package bundle

import (
	"context"
	"crypto"
	"errors"
	"io"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/store"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// Store is a provider's store, open for reading beside any live writer. It is
// safe for concurrent use.
type Store struct {
	source   tables.Source
	exporter *export.Exporter
}

// OpenStore opens a database with the tables of docs/format.md, section 9. No
// other table is ever read. name is a SQLite file, or a postgres:// URL, which the
// PG* variables complete. No error holds the URL's password.
func OpenStore(ctx context.Context, name string) (*Store, error) {
	source, err := export.OpenSource(ctx, name)
	if err != nil {
		return nil, err
	}
	return &Store{source, export.New(source)}, nil
}

// Schema returns the SQL that creates a store's tables in "sqlite" or "postgres".
func Schema(database string) (string, error) {
	switch database {
	case "sqlite":
		return store.Schema, nil
	case "postgres", "postgresql":
		return postgres.Schema, nil
	}
	return "", errors.New("the database must be sqlite or postgres")
}

// Close closes the store.
func (s *Store) Close() error { return s.source.Close() }

// Agreements lists the store's agreement ids, sorted.
func (s *Store) Agreements(ctx context.Context) (ids []string, err error) {
	err = s.exporter.Read(ctx, func(r *tables.Reader) error {
		ids, err = r.AgreementIDs()
		return err
	})
	return ids, err
}

// Stray is rows of one table that no bundle takes: those of a log under an id that
// no agreement has, or documents of an unknown kind.
type Stray struct {
	Table, Column string
	Value         *string // of the column; nil for NULL
	Rows          int64
}

// Strays lists the rows that no export would take. A sound store has none.
func (s *Store) Strays(ctx context.Context) (strays []Stray, err error) {
	err = s.exporter.Read(ctx, func(r *tables.Reader) error {
		found, err := r.Strays()
		for _, stray := range found {
			strays = append(strays, Stray(stray))
		}
		return err
	})
	return strays, err
}

// BuildOptions apply to one [Store.Build]. The zero value is ready.
type BuildOptions struct {
	// At is the snapshot's time, which may not precede the agreement's latest
	// row. Zero means now. The same rows and time give the same snapshot id.
	At time.Time
	// Profile demands one profile by its short name, such as "storage-free".
	Profile string
	// ReferenceCrypto is as in verify.Options.
	ReferenceCrypto bool
}

// Build writes one consistent snapshot of an agreement to w, signed with the
// service's key, and returns its snapshot id. What it writes passes through the
// verifier, trusting the store's own authority documents, so the error is a
// verify.Faults if an auditor would refuse the bundle. After any error, throw
// away what was written.
func (s *Store) Build(
	ctx context.Context, w io.Writer, agreementID string, key crypto.Signer, options BuildOptions,
) (snapshotID string, err error) {
	err = s.exporter.With(ctx, agreementID, export.Options(options), func(snapshot *export.Snapshot) error {
		facts, err := snapshot.Write(ctx, w, key)
		if err == nil {
			snapshotID = facts.Snapshot.String()
		}
		return err
	})
	return snapshotID, err
}
