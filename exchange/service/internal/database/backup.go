package database

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
)

// Backup writes a consistent copy of either kind of database as one new SQLite file, marked as a backup.
func Backup(ctx context.Context, db DB, path string) error {
	draft, err := newDraft(path)
	if err != nil {
		return err
	}
	defer draft.discard()
	madeAt := wire.TimeOf(db.Now())
	if err := draft.copyFrom(ctx, db); err != nil {
		return err
	}
	mark := func(tx Tx) error { return setMeta(tx, backupKey, madeAt.String()) }
	if err := draft.change(ctx, sqlite.Options{}, mark); err != nil {
		return err
	}
	return draft.publish()
}

// FromBackup makes a new store from a backup, or makes nothing. complete is given the path of a SQLite store with the
// backup's rows, which it must close again. FromBackup returns the new store's name, without any password.
func FromBackup(ctx context.Context, name, backup string, complete func(path string) error) (string, error) {
	if !postgres.IsURL(name) {
		return name, fileFromBackup(ctx, name, backup, complete)
	}
	to, err := connect(ctx, name)
	if err != nil {
		return "", err
	}
	defer to.Close()
	// The copy would refuse too, but only after all the work.
	if _, err := ReadMeta(ctx, to); err == nil {
		return "", to.taken()
	}
	dir, err := os.MkdirTemp("", "odexa-restore-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "store.db")
	if err := fileFromBackup(ctx, path, backup, complete); err != nil {
		return "", err
	}
	from, err := openFile(ctx, path)
	if err != nil {
		return "", err
	}
	defer from.Close()
	_, err = to.fill(ctx, from, Tx.Flush)
	return to.name, err
}

func fileFromBackup(ctx context.Context, path, backup string, complete func(path string) error) error {
	draft, err := newDraft(path)
	if err != nil {
		return err
	}
	defer draft.discard()
	if err := copyBackup(ctx, backup, draft); err != nil {
		return err
	}
	if err := complete(draft.path); err != nil {
		return err
	}
	return draft.publish()
}

// copyBackup takes a store that was moved away for a backup too.
func copyBackup(ctx context.Context, path string, to *draft) error {
	if store.CheckPath(path) != nil {
		return errors.New("a backup is a file; make one of a database with `odexa-evidence service backup`")
	}
	backup, err := openAnyFile(path, sqlite.Options{Access: sqlite.ReadOnly})
	if err != nil {
		return fmt.Errorf("cannot open the backup: %w", err)
	}
	defer backup.Close()
	meta, err := ReadMeta(ctx, backup)
	if err != nil {
		return fmt.Errorf("cannot restore from %s: %w", path, err)
	}
	format := meta[formatKey]
	if m, err := moveIn(meta); err != nil {
		return fmt.Errorf("cannot restore from %s: %w", path, err)
	} else if m != nil {
		format = m.Format
	}
	if err := to.copyFrom(ctx, backup); err != nil {
		return err
	}
	return to.change(ctx, sqlite.Options{WAL: true}, func(tx Tx) error {
		unmark := tx.Exec(`DELETE FROM meta WHERE key IN ($1, $2)`, backupKey, moveKey)
		return errors.Join(unmark, setMeta(tx, formatKey, format))
	})
}
