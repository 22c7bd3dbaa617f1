package service

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watchdb"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

//go:embed schema.sql
var schema string

// tablesFormat marks the service's own tables, as the key "format" marks the evidence tables.
const tablesFormat = "odexa-service-1"

// Setup is what a store is made for. None of it can change later.
type Setup struct {
	// Authority is a revision that appoints ServiceID, as the origin serves it.
	// Only the binding and base URL are taken from it; it is not trusted.
	Authority []byte
	ServiceID string
	// Storage makes every agreement a storage agreement, and Paid a paid one.
	Storage, Paid bool
}

// Store is a service's SQLite database: the evidence tables of docs/format.md,
// and its credentials and indexes. Several processes may have it open.
type Store struct {
	db         *store.Store
	tenant     api.Tenant
	history    *watchdb.Table
	statements *statements
	path       string      // absolute, with its links as they were given
	file       os.FileInfo // what path led to when it was opened
}

// Create makes a store that only its owner can read. It never replaces a file.
func Create(ctx context.Context, path string, setup Setup) (*Store, error) {
	authority, err := wire.Decode[wire.Authority](setup.Authority)
	if err != nil {
		return nil, fmt.Errorf("that is not an authority document: %w", err)
	}
	for _, listed := range authority.Services {
		if string(listed.ServiceID) != setup.ServiceID {
			continue
		}
		tenant := api.Tenant{Binding: listed.Binding(authority.Origin), BaseURL: listed.BaseURL}
		marks := fmt.Sprintf("INSERT INTO meta VALUES ('service_format', '%s'), ('service_tenant', CAST(x'%s' AS TEXT));",
			tablesFormat, hex.EncodeToString(wire.Encode(tenant)))
		db, err := store.Create(ctx, path, store.Kind{Storage: setup.Storage, Paid: setup.Paid}, schema+watchdb.Schema+marks)
		if err != nil {
			return nil, err
		}
		return newStore(db, path, tenant)
	}
	return nil, fmt.Errorf("revision %d of the authority of %s appoints no service %s; the origin adds one with `odexa-evidence origin appoint`",
		authority.Revision, authority.Origin, wire.Quote(setup.ServiceID))
}

// Open opens a store that [Create] or [Restore] made. It refuses a backup.
func Open(ctx context.Context, path string) (*Store, error) {
	db, err := store.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	tenant, err := tenantOf(ctx, db.DB)
	if err == nil {
		err = refuseBackup(ctx, db.DB)
	}
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("cannot serve from %s: %w", path, err)
	}
	return newStore(db, path, *tenant)
}

func tenantOf(ctx context.Context, db *sql.DB) (*api.Tenant, error) {
	var format, text string
	err := db.QueryRowContext(ctx, `SELECT a.value, b.value FROM meta a, meta b WHERE a.key = 'service_format' AND b.key = 'service_tenant'`).Scan(&format, &text)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, errors.New("it holds evidence tables only, so another program fills it; make a new store with `odexa-evidence service init`")
	case err != nil:
		return nil, err
	case format != tablesFormat:
		return nil, fmt.Errorf("its service tables have the format %s; use the release that made it, or a later one", wire.Quote(format))
	}
	return wire.Decode[api.Tenant]([]byte(text))
}

// backupKey marks a backup in the table meta. Its value is when the backup was made.
const backupKey = "service_backup"

func refuseBackup(ctx context.Context, db *sql.DB) error {
	var madeAt string
	isBackup, err := found(db.QueryRowContext(ctx, `SELECT value FROM meta WHERE key = ?`, backupKey).Scan(&madeAt))
	if isBackup {
		return fmt.Errorf("it is a backup of %s, and knows of no revocation since; make a store of it with `odexa-evidence service restore`", wire.Quote(madeAt))
	}
	return err
}

// newStore closes db if it fails.
func newStore(db *store.Store, path string, tenant api.Tenant) (*Store, error) {
	const connections = 8
	db.DB.SetMaxOpenConns(connections)
	db.DB.SetMaxIdleConns(connections)
	st := &Store{db: db, tenant: tenant, history: &watchdb.Table{DB: db.DB, Also: insertRevision}, statements: &statements{db: db.DB}}
	var err error
	st.path, err = absolute(path)
	if err == nil {
		st.file, err = os.Stat(st.path)
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return st, nil
}

// absolute keeps the links in a path, unless a ".." would then be cleaned away wrongly.
func absolute(path string) (string, error) {
	if strings.Contains(path, "..") {
		return files.Resolve(path)
	}
	return filepath.Abs(path)
}

// insertRevision makes a revision part of the evidence.
func insertRevision(ctx context.Context, tx *sql.Tx, revision *wire.Revision) error {
	// The service's terms could be the very bytes of a revision.
	_, err := tx.ExecContext(ctx, `INSERT INTO documents VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET kind = ?2`, revision.Digest.String(), store.AuthorityDocument, revision.Bytes)
	if err != nil {
		return err
	}
	return barParties(ctx, tx, revision)
}

// ids returns the one column of a query.
func (st *Store) ids(ctx context.Context, query string, args ...any) (ids []wire.ID, err error) {
	err = sqlite.Each(ctx, st.db.DB, func(rows *sql.Rows) error {
		var id wire.ID
		if err := rows.Scan(&id); err != nil {
			return err
		}
		ids = append(ids, id)
		return nil
	}, query, args...)
	return ids, err
}

// Close closes the store. Close any [Service] on it first.
func (st *Store) Close() error { return st.db.Close() }

// BaseURL is the address beneath which the service's routes lie.
func (st *Store) BaseURL() string { return string(st.tenant.BaseURL) }

// Refresh fetches the origin's current authority, keeps every revision missed,
// and returns the newest one's number. An export is signed under the newest
// revision in the store, so an idle service must refresh to outlast a renewal or
// a new key. client may be nil.
func (st *Store) Refresh(ctx context.Context, client *http.Client) (int64, error) {
	seen, err := api.Observe(ctx, st.watch(client, time.Now))
	if err != nil {
		return 0, err
	}
	return int64(seen.Chain.Newest().Body.Revision), nil
}

func (st *Store) watch(client *http.Client, clock func() time.Time) *watch.Watch {
	if client == nil {
		client = http.DefaultClient
	}
	return &watch.Watch{Origin: st.tenant.Binding.Origin, HTTP: client, Clock: clock, History: st.history}
}

// found tells a missing row from a failure.
func found(err error) (bool, error) {
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}
