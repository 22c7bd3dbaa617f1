// Package storage is the agreement service's SQLite database: its schema, its transactions and group commit, the
// writing of each record with its indexes, and its backups. It signs nothing, and knows no request.
package storage

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watchdb"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

//go:embed schema.sql
var schema string

// tablesFormat marks the service's own tables, as the key "format" marks the evidence tables.
const tablesFormat = "odexa-service-1"

// DB is a service's database. Several processes may have it open.
type DB struct {
	*store.Store
	Tenant  api.Tenant
	History *watchdb.Table

	statements *sqlite.Statements
	unprepared sync.Map                              // of the queries that a transaction has run, and could not prepare
	parsed     *lru.Cache[wire.ID, *rules.Agreement] // an agreement's records never change
	file       sqlite.File
}

// Create makes a database for a tenant. It never replaces a file.
func Create(ctx context.Context, path string, kind store.Kind, tenant api.Tenant) (*DB, error) {
	const meta = "INSERT INTO meta VALUES ('service_format', '%s'), ('service_tenant', CAST(x'%x' AS TEXT));"
	tables, err := store.Create(ctx, path, kind,
		schema+watchdb.Schema+fmt.Sprintf(meta, tablesFormat, wire.Encode(tenant)))
	if err != nil {
		return nil, err
	}
	return newDB(tables, path, tenant)
}

// Open opens a database that Create or a restore made. It refuses a backup.
func Open(ctx context.Context, path string) (*DB, error) {
	tables, err := store.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	tenant, err := tenantOf(ctx, tables.DB)
	if err == nil {
		err = refuseBackup(ctx, tables.DB)
	}
	if err != nil {
		tables.Close()
		return nil, fmt.Errorf("cannot serve from %s: %w", path, err)
	}
	return newDB(tables, path, *tenant)
}

// newDB closes tables if it fails.
func newDB(tables *store.Store, path string, tenant api.Tenant) (_ *DB, err error) {
	const connections, maxParsed = 8, 4096
	tables.DB.SetMaxOpenConns(connections)
	tables.DB.SetMaxIdleConns(connections)
	history := &watchdb.Table{DB: tables.DB, Also: insertRevision}
	db := &DB{Store: tables, Tenant: tenant, History: history, statements: sqlite.NewStatements(tables.DB)}
	db.parsed, _ = lru.New[wire.ID, *rules.Agreement](maxParsed)
	if db.file, err = sqlite.FileAt(path); err != nil {
		tables.Close()
		return nil, err
	}
	return db, nil
}

func tenantOf(ctx context.Context, db *sql.DB) (*api.Tenant, error) {
	var format, text string
	err := db.QueryRowContext(ctx,
		`SELECT a.value, b.value FROM meta a, meta b WHERE a.key = 'service_format' AND b.key = 'service_tenant'`).
		Scan(&format, &text)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, errors.New("it holds evidence tables only, so another program fills it; " +
			"make a new store with `odexa-evidence service init`")
	case err != nil:
		return nil, err
	case format != tablesFormat:
		return nil, fmt.Errorf("its service tables have the format %s; use the release that made it, or a later one",
			wire.Quote(format))
	}
	return wire.Decode[api.Tenant]([]byte(text))
}

// CheckInPlace fails once the store's path leads to another file than was opened.
func (db *DB) CheckInPlace() error {
	if db.file.CheckInPlace() != nil {
		return fmt.Errorf(
			"the store %s was moved, replaced or removed while it was open; put it back, or restart the service",
			db.file.Path)
	}
	return nil
}
