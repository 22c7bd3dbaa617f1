package watch

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// TableSchema makes the table that a [Table] reads.
const TableSchema = "CREATE TABLE revisions (revision INTEGER PRIMARY KEY, body BLOB NOT NULL);\n"

// Table is a history in SQLite, which other processes may extend.
type Table struct {
	DB *sql.DB
	// Also, if set, runs in the transaction that keeps a revision.
	Also func(context.Context, *sql.Tx, *wire.Revision) error

	parsed atomic.Pointer[rules.Chain]
}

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

func (t *Table) Append(ctx context.Context, revisions []*wire.Revision) error {
	tx, err := t.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	for _, revision := range revisions {
		var kept []byte
		err := tx.QueryRowContext(ctx, "INSERT INTO revisions VALUES (?, ?) ON CONFLICT DO UPDATE SET body = body RETURNING body",
			revision.Body.Revision, revision.Bytes).Scan(&kept)
		if err == nil && !bytes.Equal(kept, revision.Bytes) {
			err = forkOf(revision)
		}
		if err == nil && t.Also != nil {
			err = t.Also(ctx, tx, revision)
		}
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

// Folder is a history in files named by revision, as an origin keeps its own.
type Folder struct {
	Dir string

	mu     sync.Mutex
	parsed *rules.Chain
}

func (f *Folder) path(revision int) string {
	return filepath.Join(f.Dir, fmt.Sprintf("%06d.json", revision))
}

func (f *Folder) Load(context.Context) (*rules.Chain, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.parsed == nil {
		f.parsed = rules.NewChain(nil)
	}
	revisions := slices.Clip(f.parsed.Revisions())
	for {
		path := f.path(len(revisions) + 1)
		body, err := files.Read(path, wire.MaxFileBytes)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return nil, err
		}
		revision, err := wire.ParseDoc[wire.Authority](body)
		if err == nil && len(revisions) > 0 {
			err = rules.CheckLink(revisions[len(revisions)-1], revision)
		}
		if err != nil {
			return nil, fmt.Errorf("%s or the revision before it was changed, perhaps by re-saving; restore it from a copy: %w", path, err)
		}
		revisions = append(revisions, revision)
	}
	if len(revisions) > len(f.parsed.Revisions()) {
		f.parsed = rules.NewChain(revisions)
	}
	return f.parsed, nil
}

func (f *Folder) Append(_ context.Context, revisions []*wire.Revision) error {
	if err := os.MkdirAll(f.Dir, 0o777); err != nil {
		return err
	}
	for _, revision := range revisions {
		path := f.path(int(revision.Body.Revision))
		err := files.WriteBytes(path, files.Mode{}, revision.Bytes)
		if errors.Is(err, fs.ErrExist) {
			var kept []byte
			if kept, err = files.Read(path, wire.MaxFileBytes); err == nil && !bytes.Equal(kept, revision.Bytes) {
				err = forkOf(revision)
			}
		}
		if err != nil {
			return err
		}
	}
	return files.SyncDir(filepath.Dir(f.Dir))
}

// Memory is a history for one short command. The zero value is empty.
type Memory struct{ revisions []*wire.Revision }

func (m *Memory) Load(context.Context) (*rules.Chain, error) { return rules.NewChain(m.revisions), nil }

func (m *Memory) Append(_ context.Context, revisions []*wire.Revision) error {
	m.revisions = append(m.revisions, revisions...)
	return nil
}
