package sqlite

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"
)

func TestAReadWithoutLocksDoesNotCountIfTheFileWasWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	open := func(options Options) *sql.DB {
		db, err := Open(path, options)
		if err != nil {
			t.Fatal(err)
		}
		return db
	}
	write := func(statement string) {
		db := open(Options{Access: Create, WAL: true})
		defer db.Close()
		if _, err := db.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
	write(`CREATE TABLE t (a)`)
	v := &Visitor{path: path, locked: open(Options{Access: ReadOnly}), unlocked: open(Options{Access: ReadOnly, Immutable: true})}
	defer v.Close()
	if err := v.Use(func(_ *sql.DB, confirm func() error) error { return confirm() }); err != nil {
		t.Errorf("with no writer, got %v", err)
	}
	for _, confirms := range []bool{false, true} {
		err := v.Use(func(_ *sql.DB, confirm func() error) error {
			write(`INSERT INTO t VALUES (zeroblob(100000))`)
			if confirms {
				return confirm()
			}
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "was written while it was read") {
			t.Errorf("got %v", err)
		}
	}
}
