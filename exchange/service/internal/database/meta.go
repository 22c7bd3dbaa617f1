package database

import (
	"context"
	"errors"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// The keys of the table meta.
const (
	formatKey = "format"         // the marker of the evidence tables
	backupKey = "service_backup" // marks a backup, with when it was made
	moveKey   = "service_move"   // a [move], in both of its stores
	// ServiceFormatKey has the marker of the service's own tables.
	ServiceFormatKey = "service_format"
)

// ServiceFormat marks the service's own tables.
const ServiceFormat = "odexa-service-1"

// Meta is the rows of the table meta.
type Meta map[string]string

// ReadMeta reads the meta rows of a database that has the service's tables, in a format that this release knows.
func ReadMeta(ctx context.Context, q Querier) (Meta, error) {
	meta := Meta{}
	err := q.Each(ctx, func(row Row) error {
		var key, value string
		err := row.Scan(&key, &value)
		meta[key] = value
		return err
	}, `SELECT key, value FROM meta`)
	switch format, known := meta[ServiceFormatKey]; {
	case sqlState(err) == undefinedTable:
		return nil, errNoTables
	case err != nil:
		return nil, err
	case !known:
		return nil, errors.New("it holds evidence tables only, so another program fills it; " +
			"make a new store with `odexa-evidence service init`")
	case format != ServiceFormat:
		return nil, fmt.Errorf("its service tables have the format %s; use the release that made it, or a later one",
			wire.Quote(format))
	}
	return meta, nil
}

var errNoTables = errors.New("it holds no store; make one with `odexa-evidence service init` or `service move`, " +
	"or name its schema with search_path=SCHEMA in the URL's query")

// Kind returns the kind of agreement that the store called name holds.
func (m Meta) Kind(name string) (store.Kind, error) { return tables.KindMarked(name, m[formatKey]) }

// RefuseBackup fails for a backup, which must never serve.
func (m Meta) RefuseBackup() error {
	if madeAt, isBackup := m[backupKey]; isBackup {
		return fmt.Errorf("it is a backup of %s, and knows of no revocation since; "+
			"make a store of it with `odexa-evidence service restore`", wire.Quote(madeAt))
	}
	return nil
}

func setMeta(tx Tx, key, value string) error {
	return tx.Exec(`INSERT INTO meta VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = $2`, key, value)
}
