package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
)

// Visitor reads a database that another program writes, and leaves nothing that
// would hinder that program. It is safe for concurrent use.
//
// To lock a WAL database, a reader creates its -wal and -shm files if they are
// absent. In a read-only folder it cannot, and files that belong to another user
// lock the writer out. Without a -wal file the database has no writer and holds
// all its rows, so such a reader does without locks.
type Visitor struct {
	path     string
	locked   *sql.DB
	unlocked *sql.DB // nil if the reader may create the two files
}

// Visit opens the database at path read-only.
func Visit(ctx context.Context, path string) (*Visitor, error) {
	locked, err := Open(path, Options{Access: ReadOnly})
	if err != nil {
		return nil, err
	}
	v := &Visitor{path: path, locked: locked}
	if createsFilesForOwner(path) && !IsDenied(readSchema(ctx, locked)) {
		return v, nil
	}
	unlocked, err := Open(path, Options{Access: ReadOnly, Immutable: true})
	if err != nil {
		locked.Close()
		return nil, err
	}
	// A connection without locks would keep the pages that it has read for ever.
	unlocked.SetMaxIdleConns(0)
	if !HasLog(path) && !isInWALMode(ctx, unlocked) {
		return v, unlocked.Close()
	}
	v.unlocked = unlocked
	return v, nil
}

func readSchema(ctx context.Context, db *sql.DB) error {
	var version int
	return db.QueryRowContext(ctx, `PRAGMA schema_version`).Scan(&version)
}

// isInWALMode reads the file's header through SQLite, since closing a descriptor
// of our own would drop every lock that this process has on the file.
func isInWALMode(ctx context.Context, unlocked *sql.DB) (wal bool) {
	err := unlocked.QueryRowContext(ctx, `SELECT substr(data, 19, 1) = x'02' FROM sqlite_dbpage WHERE pgno = 1`).Scan(&wal)
	return err == nil && wal
}

// Use calls read, which makes one transaction. What it read counts only if Use
// returns no error. To act on it sooner, read first calls confirm.
func (v *Visitor) Use(read func(db *sql.DB, confirm func() error) error) error {
	heldByLock := func() error { return nil }
	if v.unlocked == nil {
		return read(v.locked, heldByLock)
	}
	before, err := os.Stat(v.path)
	if err != nil {
		return err
	}
	if HasLog(v.path) {
		if !mayExist(v.path, "-shm") {
			return errors.New("it has a -wal file and no -shm file; run this as its owner, " +
				"who must be able to write to its folder")
		}
		return read(v.locked, heldByLock)
	}
	confirmed := false
	readErr := read(v.unlocked, func() error {
		confirmed = true
		return v.checkUnchanged(before)
	})
	if confirmed {
		return readErr
	}
	if err := v.checkUnchanged(before); err != nil {
		return err
	}
	return readErr
}

func (v *Visitor) checkUnchanged(before os.FileInfo) error {
	after, err := os.Stat(v.path)
	if err != nil {
		return err
	}
	if !os.SameFile(before, after) || after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
		return fmt.Errorf("%s was written while it was read without a lock; try again, or run this as its owner", v.path)
	}
	return nil
}

// Close closes the database.
func (v *Visitor) Close() error {
	if v.unlocked == nil {
		return v.locked.Close()
	}
	return errors.Join(v.locked.Close(), v.unlocked.Close())
}
