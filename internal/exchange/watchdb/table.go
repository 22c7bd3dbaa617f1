// Package watchdb keeps the history of an origin's authority in a database, for a service or a gateway. It is separate
// from package watch so that an agent links no database.
package watchdb

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// Schema makes the table that a [Table] reads.
const Schema = "CREATE TABLE revisions (revision INTEGER PRIMARY KEY, body BLOB NOT NULL);\n"

// SelectNewer reads the revisions after a number.
const SelectNewer = "SELECT body FROM revisions WHERE revision > $1 ORDER BY revision"

// Table is a history in SQLite, which other processes may extend.
type Table struct {
	db    *sql.DB
	newer *sql.Stmt
	cache Cache
}

// OpenTable returns the history in a database that has [Schema].
func OpenTable(ctx context.Context, db *sql.DB) (*Table, error) {
	newer, err := db.PrepareContext(ctx, SelectNewer)
	return &Table{db: db, newer: newer}, err
}

// Load returns the revisions kept so far.
func (t *Table) Load(ctx context.Context) (*rules.Chain, error) { return t.load(ctx, t.newer) }

// LoadIn is Load within a transaction.
func (t *Table) LoadIn(ctx context.Context, tx *sql.Tx) (*rules.Chain, error) {
	return t.load(ctx, tx.StmtContext(ctx, t.newer))
}

func (t *Table) load(ctx context.Context, newer *sql.Stmt) (*rules.Chain, error) {
	return t.cache.Load(func(known int, each func(Row) error) error {
		return sqlite.EachPrepared(ctx, newer, func(rows *sql.Rows) error { return each(rows) }, known)
	})
}

// Append stores all of the revisions, or none.
func (t *Table) Append(ctx context.Context, revisions []*wire.Revision) error {
	return sqlite.Write(ctx, t.db, func(tx *sql.Tx) error {
		queryRow := func(query string, args ...any) Row { return tx.QueryRowContext(ctx, query, args...) }
		for _, revision := range revisions {
			if err := Insert(revision, queryRow); err != nil {
				return err
			}
		}
		return nil
	})
}

// Row is a row of the table, in SQLite or PostgreSQL.
type Row interface{ Scan(targets ...any) error }

// Cache holds the revisions that were parsed so far. The zero value is ready.
type Cache struct{ parsed atomic.Pointer[rules.Chain] }

// Load returns the revisions in the table, and parses only new rows. run runs [SelectNewer] with its one argument.
func (c *Cache) Load(run func(known int, each func(Row) error) error) (*rules.Chain, error) {
	chain := c.parsed.Load()
	if chain == nil {
		chain = rules.NewChain(nil)
	}
	var newer []*wire.Revision
	err := run(len(chain.Revisions()), func(row Row) error {
		var body []byte
		if err := row.Scan(&body); err != nil {
			return err
		}
		revision, err := wire.ParseDoc[wire.Authority](body)
		newer = append(newer, revision)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the kept authority: %w", err)
	}
	if len(newer) > 0 {
		chain = rules.NewChain(slices.Concat(chain.Revisions(), newer))
		c.parsed.Store(chain)
	}
	return chain, nil
}

// Insert adds a revision to the table. One that it has must be the same.
func Insert(revision *wire.Revision, queryRow func(query string, args ...any) Row) error {
	const insertOrRead = `INSERT INTO revisions VALUES ($1, $2)
		ON CONFLICT (revision) DO UPDATE SET body = revisions.body RETURNING body`
	var kept []byte
	if err := queryRow(insertOrRead, revision.Body.Revision, revision.Bytes).Scan(&kept); err != nil {
		return err
	}
	if !bytes.Equal(kept, revision.Bytes) {
		return fmt.Errorf("%w: another revision %d is already known", authority.ErrFork, revision.Body.Revision)
	}
	return nil
}
