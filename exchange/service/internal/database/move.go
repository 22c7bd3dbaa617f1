package database

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
)

// move is what both stores keep of a move. The two cannot commit together, so the old one is marked first: an
// interruption then leaves no store that serves, and never two.
type move struct {
	ID     string `json:"id"`
	To     string `json:"to"`     // the name of the new store
	Format string `json:"format"` // the marker that the old one had
	Done   bool   `json:"done"`
}

// moveIn returns the move that a store was last part of, or nil.
func moveIn(meta Meta) (*move, error) {
	if meta[moveKey] == "" {
		return nil, nil
	}
	return wire.Decode[move]([]byte(meta[moveKey]))
}

// Moved says what [Move] did.
type Moved struct {
	To   string // the name of the new store
	Rows int64  // none if an earlier call had copied them
}

// Move copies a SQLite store that no other process has open into an empty PostgreSQL database, and marks the file so
// that nothing serves or exports from it again. The same call finishes a move that was interrupted.
func Move(ctx context.Context, path, url string) (Moved, error) {
	if postgres.IsURL(path) || !postgres.IsURL(url) {
		return Moved{}, errors.New("a store moves from a SQLite file to a URL that starts with postgres://")
	}
	from, meta, err := openAlone(ctx, path)
	if err != nil {
		return Moved{}, err
	}
	defer from.Close()
	to, err := connect(ctx, url)
	if err != nil {
		return Moved{}, err
	}
	defer to.Close()
	m, err := moveIn(meta)
	if err != nil {
		return Moved{}, err
	}
	if m == nil {
		m = &move{ID: rand.Text(), To: to.name, Format: meta[formatKey]}
	}
	moved := Moved{To: to.name}
	switch arrived, err := to.hasReceived(ctx, m); {
	case err != nil:
		return Moved{}, err
	case arrived:
	case m.Done:
		return Moved{}, fmt.Errorf("%s was moved to %s, and knows of nothing since; "+
			"to make another store of it, use `odexa-evidence service restore`", path, m.To)
	case m.To != to.name:
		return Moved{}, fmt.Errorf("a move of %s to %s was interrupted, and may have arrived; finish that one", path, m.To)
	default:
		if moved.Rows, err = m.copy(ctx, from, to); err != nil {
			return Moved{}, err
		}
	}
	m.Done = true
	return moved, m.mark(ctx, from)
}

// openAlone opens a store that no other process has open, and keeps them all out.
func openAlone(ctx context.Context, path string) (*fileDB, Meta, error) {
	if err := store.CheckWritable(path); err != nil {
		return nil, nil, err
	}
	db, err := openAnyFile(path, sqlite.Options{
		Access: sqlite.ReadWrite, Wait: time.Second, Pragmas: []string{"locking_mode(exclusive)"},
	})
	if err != nil {
		return nil, nil, fmt.Errorf("cannot open the store: %w", err)
	}
	var meta Meta
	err = db.Transact(ctx, Exclusive, func(tx Tx) (err error) {
		if meta, err = ReadMeta(ctx, tx); err != nil {
			return err
		}
		return meta.RefuseBackup()
	})
	if err == nil {
		err = db.upgrade(ctx)
	}
	if err == nil {
		return db, meta, nil
	}
	db.Close()
	if sqlite.Code(err)&0xff == sqlite3.SQLITE_BUSY {
		err = errors.New("another process has it open; stop the service first")
	}
	return nil, nil, fmt.Errorf("cannot move %s: %w", path, err)
}

// hasReceived reports whether the database holds the rows of that move.
func (db *serverDB) hasReceived(ctx context.Context, m *move) (bool, error) {
	meta, err := ReadMeta(ctx, db)
	if errors.Is(err, errNoTables) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("cannot move to %s: %w", db.name, err)
	}
	theirs, err := moveIn(meta)
	return theirs != nil && theirs.ID == m.ID, err
}

func (m *move) copy(ctx context.Context, from *fileDB, to *serverDB) (rows int64, err error) {
	marked := false
	rows, err = to.fill(ctx, from, func(tx Tx) error {
		err := errors.Join(setMeta(tx, formatKey, m.Format), setMeta(tx, moveKey, string(wire.Encode(m))), tx.Flush())
		if err == nil {
			err = m.mark(ctx, from)
		}
		marked = err == nil
		return err
	})
	if err != nil && marked {
		err = fmt.Errorf("%w; %s no longer serves, so run the same command again", err, from.Name())
	}
	return rows, err
}

func (m *move) mark(ctx context.Context, old *fileDB) error {
	return old.Transact(ctx, Exclusive, func(tx Tx) error {
		return errors.Join(setMeta(tx, formatKey, store.MovedTo+m.To), setMeta(tx, moveKey, string(wire.Encode(m))))
	})
}
