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

// Table is a history in SQLite, which other processes may extend.
type Table struct {
	DB *sql.DB
	// Also, if set, runs in the transaction that keeps a revision.
	Also func(context.Context, *sql.Tx, *wire.Revision) error

	parsed atomic.Pointer[rules.Chain]
}

// Load returns the revisions kept so far.
func (t *Table) Load(ctx context.Context) (*rules.Chain, error) { return t.LoadIn(ctx, t.DB) }

// LoadIn is Load within a transaction. Only new rows are parsed.
func (t *Table) LoadIn(ctx context.Context, q sqlite.Querier) (*rules.Chain, error) {
	chain := t.parsed.Load()
	if chain == nil {
		chain = rules.NewChain(nil)
	}
	var newer []*wire.Revision
	err := sqlite.Each(ctx, q, func(rows *sql.Rows) error {
		var body []byte
		if err := rows.Scan(&body); err != nil {
			return err
		}
		revision, err := wire.ParseDoc[wire.Authority](body)
		newer = append(newer, revision)
		return err
	}, "SELECT body FROM revisions WHERE revision > ?", len(chain.Revisions()))
	if err != nil {
		return nil, fmt.Errorf("reading the kept authority: %w", err)
	}
	if len(newer) > 0 {
		chain = rules.NewChain(slices.Concat(chain.Revisions(), newer))
		t.parsed.Store(chain)
	}
	return chain, nil
}

// Append stores all of the revisions, or none.
func (t *Table) Append(ctx context.Context, revisions []*wire.Revision) error {
	return sqlite.Write(ctx, t.DB, func(tx *sql.Tx) error {
		for _, revision := range revisions {
			if err := t.insert(ctx, tx, revision); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *Table) insert(ctx context.Context, tx *sql.Tx, revision *wire.Revision) error {
	const insertOrRead = "INSERT INTO revisions VALUES (?, ?) ON CONFLICT DO UPDATE SET body = body RETURNING body"
	var kept []byte
	if err := tx.QueryRowContext(ctx, insertOrRead, revision.Body.Revision, revision.Bytes).Scan(&kept); err != nil {
		return err
	}
	if !bytes.Equal(kept, revision.Bytes) {
		return fmt.Errorf("%w: another revision %d is already known", authority.ErrFork, revision.Body.Revision)
	}
	if t.Also == nil {
		return nil
	}
	return t.Also(ctx, tx, revision)
}
