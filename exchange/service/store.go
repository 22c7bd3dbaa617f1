package service

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watchdb"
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
		return newStore(db, tenant), nil
	}
	return nil, fmt.Errorf("revision %d of the authority of %s appoints no service %s; the origin adds one with `odexa-evidence origin appoint`",
		authority.Revision, authority.Origin, wire.Quote(setup.ServiceID))
}

// Open opens a store that [Create] made.
func Open(ctx context.Context, path string) (*Store, error) {
	db, err := store.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	var format, text string
	var tenant *api.Tenant
	err = db.DB.QueryRowContext(ctx, `SELECT a.value, b.value FROM meta a, meta b WHERE a.key = 'service_format' AND b.key = 'service_tenant'`).Scan(&format, &text)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		err = errors.New("it holds evidence tables only, so another program fills it; make a new store with `odexa-evidence service init`")
	case err == nil && format != tablesFormat:
		err = fmt.Errorf("its service tables have the format %s; use the release that made it, or a later one", wire.Quote(format))
	case err == nil:
		tenant, err = wire.Decode[api.Tenant]([]byte(text))
	}
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("cannot serve from %s: %w", path, err)
	}
	return newStore(db, *tenant), nil
}

func newStore(db *store.Store, tenant api.Tenant) *Store {
	const connections = 8
	db.DB.SetMaxOpenConns(connections)
	db.DB.SetMaxIdleConns(connections)
	return &Store{db, tenant, &watchdb.Table{DB: db.DB, Also: keepRevision}, &statements{db: db.DB}}
}

// keepRevision makes a revision part of the evidence. A party whose key it lists
// would make every bundle that names the party faulty, so the party is barred.
func keepRevision(ctx context.Context, tx *sql.Tx, revision *wire.Revision) error {
	// The service's terms could be the very bytes of a revision.
	_, err := tx.ExecContext(ctx, `INSERT INTO documents VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET kind = ?2`, revision.Digest.String(), store.AuthorityDocument, revision.Bytes)
	for _, listed := range revision.Body.Services {
		for _, key := range listed.Keys {
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT OR IGNORE INTO barred_parties SELECT party_id FROM parties WHERE kid = ?`, api.KidOf(key.JWK))
			}
		}
	}
	return err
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
