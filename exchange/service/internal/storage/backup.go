package storage

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// backupKey marks a backup in the table meta. Its value is when the backup was made.
const backupKey = "service_backup"

func refuseBackup(ctx context.Context, db *sql.DB) error {
	var madeAt string
	isBackup, err := Found(db.QueryRowContext(ctx, `SELECT value FROM meta WHERE key = ?`, backupKey).Scan(&madeAt))
	if isBackup {
		return fmt.Errorf("it is a backup of %s, and knows of no revocation since; "+
			"make a store of it with `odexa-evidence service restore`", wire.Quote(madeAt))
	}
	return err
}

// Backup writes a consistent copy as one new file, marked so that [Open] refuses it.
func (db *DB) Backup(ctx context.Context, path string) error {
	draft, err := newDraft(path)
	if err != nil {
		return err
	}
	defer draft.discard()
	madeAt := wire.TimeOf(time.Now())
	if err := draft.copyFrom(ctx, db.DB, db.Path); err != nil {
		return err
	}
	if err := draft.exec(ctx, sqlite.Options{}, `INSERT INTO meta VALUES (?, ?)`, backupKey, madeAt.String()); err != nil {
		return err
	}
	return draft.publish()
}

// FromBackup makes a new database at path from a backup, once fill has succeeded on it. Otherwise it makes nothing.
func FromBackup(ctx context.Context, path, backup string, fill func(*DB) error) error {
	draft, err := newDraft(path)
	if err != nil {
		return err
	}
	defer draft.discard()
	if err := copyBackup(ctx, backup, draft); err != nil {
		return err
	}
	db, err := Open(ctx, draft.path)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(db), db.Close()); err != nil {
		return err
	}
	return draft.publish()
}

func copyBackup(ctx context.Context, path string, to *draft) error {
	backup, err := sqlite.Open(path, sqlite.Options{Access: sqlite.ReadOnly})
	if err != nil {
		return fmt.Errorf("cannot open the backup: %w", err)
	}
	defer backup.Close()
	if _, err := tenantOf(ctx, backup); err != nil {
		return fmt.Errorf("cannot restore from %s: %w", path, err)
	}
	if err := to.copyFrom(ctx, backup, path); err != nil {
		return err
	}
	return to.exec(ctx, sqlite.Options{WAL: true}, `DELETE FROM meta WHERE key = ?`, backupKey)
}

// draft is a database under a hidden name, which appears at target whole or not at all.
type draft struct{ path, target string }

// companions end the names of the files that SQLite keeps beside a database.
var companions = []string{"-wal", "-shm", "-journal"}

func newDraft(target string) (*draft, error) {
	if _, err := os.Lstat(target); err == nil {
		return nil, fmt.Errorf("%w, and is never replaced; choose another name", &files.ExistsError{Path: target})
	}
	for _, suffix := range companions {
		if _, err := os.Lstat(target + suffix); err == nil {
			return nil, fmt.Errorf("%s is left from an earlier database, and would damage a new one of that name; "+
				"move it away with that database, or choose another name", target+suffix)
		}
	}
	dir, _ := filepath.Split(target)
	d := &draft{path: dir + "." + rand.Text() + ".partial", target: target}
	file, err := os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", target, errors.Unwrap(err))
	}
	return d, file.Close()
}

// copyFrom fills the draft with one snapshot of source, including the rows that are still in its -wal file.
func (d *draft) copyFrom(ctx context.Context, source *sql.DB, name string) error {
	// SQLite would take a relative name that begins with "file:" for a URI.
	path, err := files.Resolve(d.path)
	if err != nil {
		return err
	}
	if _, err := source.ExecContext(ctx, `VACUUM INTO ?`, path); err != nil {
		return fmt.Errorf("cannot copy %s to %s: %w", name, d.target, err)
	}
	return nil
}

// exec runs one statement on the draft. Its durable commit also flushes the copy.
func (d *draft) exec(ctx context.Context, options sqlite.Options, statement string, args ...any) error {
	options.Access = sqlite.ReadWrite
	db, err := sqlite.Open(d.path, options)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement, args...)
	if err := errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("cannot write %s: %w", d.target, err)
	}
	return nil
}

// publish gives the draft its name. Nothing may have it open.
func (d *draft) publish() error {
	if sqlite.HasLog(d.path) {
		return fmt.Errorf("cannot write %s: its last rows could not be merged into it; check that the disk has room",
			d.target)
	}
	return files.Publish(d.path, d.target)
}

func (d *draft) discard() {
	os.Remove(d.path)
	for _, suffix := range companions {
		os.Remove(d.path + suffix)
	}
}
