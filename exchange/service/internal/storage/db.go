// Package storage reads and writes the agreement service's rows, in SQLite or PostgreSQL: each record with its indexes,
// under its agreement's lock, and many in one commit. It signs nothing, and knows no request.
package storage

import (
	"context"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// tenantKey is the key of the Tenant in the table meta.
const tenantKey = "service_tenant"

// DB is a service's store. Several processes may have it open.
type DB struct {
	database.DB
	Kind    store.Kind
	Tenant  api.Tenant
	History *History

	parsed *lru.Cache[wire.ID, *rules.Agreement] // an agreement's records never change
	keys   *lru.Cache[wire.ID, []wire.Party]     // a party's keys are only ever added to
}

// Create makes a store for a tenant. It replaces nothing.
func Create(ctx context.Context, name string, kind store.Kind, tenant api.Tenant) (*DB, error) {
	db, err := database.Create(ctx, name, kind, database.Meta{
		database.ServiceFormatKey: database.ServiceFormat, tenantKey: string(wire.Encode(tenant)),
	})
	if err != nil {
		return nil, err
	}
	return newDB(db, kind, tenant), nil
}

// Open opens a store that Create, a move or a restore made. It refuses a backup.
func Open(ctx context.Context, name string) (*DB, error) {
	db, err := database.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	opened, err := describe(ctx, db)
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("cannot serve from %s: %w", db.Name(), err)
	}
	return opened, nil
}

func describe(ctx context.Context, db database.DB) (*DB, error) {
	meta, err := database.ReadMeta(ctx, db)
	if err != nil {
		return nil, err
	}
	if err := meta.RefuseBackup(); err != nil {
		return nil, err
	}
	kind, err := meta.Kind(db.Name())
	if err != nil {
		return nil, err
	}
	tenant, err := wire.Decode[api.Tenant]([]byte(meta[tenantKey]))
	if err != nil {
		return nil, err
	}
	return newDB(db, kind, *tenant), nil
}

func newDB(connections database.DB, kind store.Kind, tenant api.Tenant) *DB {
	const maxCached = 4096
	db := &DB{DB: connections, Kind: kind, Tenant: tenant}
	db.History = &History{db: db}
	db.parsed, _ = lru.New[wire.ID, *rules.Agreement](maxCached)
	db.keys, _ = lru.New[wire.ID, []wire.Party](maxCached)
	return db
}

// Usage counts the agreements, and the bytes that the store takes.
func (db *DB) Usage(ctx context.Context) (agreements, bytes int64, err error) {
	err = db.Transact(ctx, database.Snapshot, func(tx *Tx) error {
		return tx.row(db.Dialect().Usage).Scan(&agreements, &bytes)
	})
	return agreements, bytes, err
}
