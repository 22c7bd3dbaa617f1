package database

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// draft is a database under a hidden name, which appears at target whole or not at all.
type draft struct{ path, target string }

// companions end the names of the files that SQLite keeps beside a database.
var companions = []string{"-wal", "-shm", "-journal"}

func newDraft(target string) (*draft, error) {
	if err := store.CheckPath(target); err != nil {
		return nil, err
	}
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

// copyFrom fills the draft with one snapshot of a store.
func (d *draft) copyFrom(ctx context.Context, source DB) (err error) {
	if file, isFile := source.(*fileDB); isFile {
		err = d.vacuumFrom(ctx, file)
	} else {
		err = d.insertFrom(ctx, source)
	}
	if err != nil {
		return fmt.Errorf("cannot copy %s to %s: %w", source.Name(), d.target, err)
	}
	return nil
}

// vacuumFrom also takes the rows that are still in the source's -wal file.
func (d *draft) vacuumFrom(ctx context.Context, source *fileDB) error {
	// SQLite would take a relative name that begins with "file:" for a URI.
	path, err := files.Resolve(d.path)
	if err != nil {
		return err
	}
	_, err = source.store.DB.ExecContext(ctx, `VACUUM INTO ?`, path)
	return err
}

func (d *draft) insertFrom(ctx context.Context, source DB) error {
	db, err := openAnyFile(d.path, sqlite.Options{Access: sqlite.ReadWrite, Pragmas: []string{store.PageSize}})
	if err != nil {
		return err
	}
	if _, err = db.store.DB.ExecContext(ctx, store.Schema+fileSchema); err == nil {
		err = db.Transact(ctx, Exclusive, func(tx Tx) error {
			_, err := copyRows(ctx, source, tx)
			return err
		})
	}
	return errors.Join(err, db.Close())
}

// change runs one transaction on the draft. Its durable commit also flushes the copy.
func (d *draft) change(ctx context.Context, options sqlite.Options, work func(Tx) error) error {
	options.Access = sqlite.ReadWrite
	db, err := openAnyFile(d.path, options)
	if err != nil {
		return err
	}
	if err := errors.Join(db.Transact(ctx, Exclusive, work), db.Close()); err != nil {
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
