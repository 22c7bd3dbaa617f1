// Package archive keeps verified snapshots in one append-only SQLite file.
// Start with [OpenOrCreate] and [Archive.Import]; [Archive.Check] reads every
// byte back. docs/archive.md gives the schema.
//
// An archive holds evidence only, and nothing in it grants access. It has no
// secret, so whoever can write the file can remove a whole import unnoticed,
// unless a head from [Archive.Head] was kept elsewhere. Only Check and
// [Archive.Source] lead to a verification: the other readers repeat what an
// import recorded.
package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const (
	formatMarker  = "odexa-archive-1"
	applicationID = 0x4f445841 // "ODXA"

	// lockWait outlasts any import. A caller's context ends the wait sooner.
	lockWait = 24 * time.Hour
)

// Damaged is the code of a fault in the archive itself, rather than in the
// evidence. Any method's error may be a [verify.Faults] with this code.
const Damaged verify.Code = "archive_damaged"

const (
	hintThisSnapshot = "import a good copy of this snapshot again, under a trust file that accepts it; that repairs it"
	hintEachSnapshot = "import a good copy of each snapshot that `archive check` names; if it names none, import any one again with --repair"
	hintAnySnapshot  = "import any snapshot again; that restores it"
	hintRebuild      = "restore the file from a backup, or export each snapshot that is intact and import it into a new archive"
)

func damage(hint, format string, args ...any) wire.Faults {
	return wire.WithHint(hint, wire.Faultf(Damaged, format, args...))
}

// Archive is an open archive. It is safe for concurrent use, also by several
// processes.
type Archive struct {
	db       *sql.DB
	path     string
	writable bool
	// writing queues this process's imports, which SQLite would have poll.
	writing chan struct{}
	// derivation is currentDerivation, except in tests of a later release.
	derivation int64
	// unsound is why SQLite refused the file, if it had to be opened leniently.
	unsound wire.Faults
}

// Open opens an archive for reading. It changes nothing, except to roll back an
// interrupted import. A missing or empty archive is an error.
func Open(ctx context.Context, path string) (*Archive, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no archive: %w; check the name, or make one with `import`", err)
	}
	a, err := open(ctx, path, false, readOnly)
	if faults, damaged := errors.AsType[wire.Faults](err); damaged {
		// This pragma has SQLite pass over a definition that it cannot parse, and over a
		// file cut short, so that whatever is intact can still be checked and exported.
		if a, err = open(ctx, path, false, readOnly, "writable_schema(1)"); err == nil {
			a.unsound = faults
		}
	}
	return a, err
}

// readOnly is no read-only connection, since rolling back needs write access.
// SQLite does without, if it cannot have it.
const readOnly = "query_only(1)"

// OpenOrCreate opens an archive for importing too. If there is none, the file
// appears with the first snapshot that is accepted.
func OpenOrCreate(ctx context.Context, path string) (*Archive, error) { return open(ctx, path, true) }

func open(ctx context.Context, path string, writable bool, pragmas ...string) (*Archive, error) {
	options := sqlite.Options{Access: sqlite.ReadWrite, Wait: lockWait, OwnSync: true, Pragmas: pragmas}
	if writable {
		options.Access = sqlite.Create
	}
	db, err := sqlite.Open(path, options)
	if err != nil {
		return nil, err
	}
	a := &Archive{db: db, path: path, writable: writable, writing: make(chan struct{}, 1), derivation: currentDerivation}
	var exists bool
	if err = a.refuseOtherDatabase(ctx); err == nil {
		exists, err = a.exists(ctx)
	}
	if err == nil && !exists && !writable {
		err = a.errEmpty()
	}
	if err != nil {
		db.Close()
		return nil, a.explain(ctx, err)
	}
	return a, nil
}

// Close releases the archive.
func (a *Archive) Close() error { return a.db.Close() }

func (a *Archive) errEmpty() error {
	return fmt.Errorf("the archive %s is empty; check the name, or fill it with `import`", a.path)
}

// refuseOtherDatabase looks at the file in a way that cannot change it. An
// ordinary connection would checkpoint a store's write-ahead log, or create one.
func (a *Archive) refuseOtherDatabase(ctx context.Context) error {
	_, noLog := os.Stat(a.path + "-wal")
	db, err := sqlite.Open(a.path, sqlite.Options{Access: sqlite.ReadOnly, Immutable: noLog != nil})
	if err != nil {
		return nil
	}
	defer db.Close()
	// Without locks, an archive that is being written may not be readable.
	if id, tables, err := header(ctx, db); err != nil || id == applicationID || tables == 0 {
		return nil
	}
	_, err = a.identify(ctx, db)
	return err
}

func header(ctx context.Context, q sqlite.Querier) (id, tables int, err error) {
	err = q.QueryRowContext(ctx, `SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id`).Scan(&id, &tables)
	return id, tables, err
}

// exists reports whether the archive has been created, and does not create it.
func (a *Archive) exists(ctx context.Context) (bool, error) {
	if _, err := os.Stat(a.path); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return a.identify(ctx, a.db)
}

var anyArchiveMarker = regexp.MustCompile(`^odexa-archive-[1-9][0-9]*$`)

// identify returns false for a database that holds nothing yet, and an error
// for one that is not an archive of this format.
func (a *Archive) identify(ctx context.Context, q sqlite.Querier) (isArchive bool, err error) {
	id, tables, err := header(ctx, q)
	if err != nil || tables == 0 {
		return false, err
	}
	marker, err := readMarker(ctx, q)
	switch {
	case err != nil:
		return false, err
	case marker == formatMarker:
		return true, nil
	case anyArchiveMarker.MatchString(marker):
		return false, fmt.Errorf("%s has the newer format %s, and this release reads %s; use a newer release", a.path, marker, formatMarker)
	case id == applicationID: // Check names the damaged marker.
		return true, nil
	case strings.Contains(marker, "-agreement-"):
		return false, fmt.Errorf("%s is a provider's store (%s), not an archive; `build` a bundle from it, and import that into another file", a.path, wire.Quote(marker))
	}
	return false, fmt.Errorf("%s is another program's SQLite database, not an archive; name another file", a.path)
}

// readMarker returns "" if there is none.
func readMarker(ctx context.Context, q sqlite.Querier) (marker string, err error) {
	err = q.QueryRowContext(ctx, `SELECT coalesce(value, '') FROM meta WHERE key = 'format'`).Scan(&marker)
	if err == sql.ErrNoRows || sqlite.Code(err) == sqlite3.SQLITE_ERROR {
		return "", nil
	}
	return marker, err
}

// unreadable reports whether SQLite failed because of what the file holds. Its
// plain error, from statements that are fixed, means that the schema has changed.
func unreadable(err error) bool {
	code := sqlite.Code(err) & 0xff
	return code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_ERROR || code == sqlite3.SQLITE_TOOBIG
}

// explain turns SQLite's errors into damage, or a message with a next step.
func (a *Archive) explain(ctx context.Context, err error) error {
	code := sqlite.Code(err)
	switch primary := code & 0xff; {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case code == 0:
		return err
	case unreadable(err):
		return damage(hintRebuild, "SQLite cannot read the archive %s: %v", a.path, err)
	case primary == sqlite3.SQLITE_CONSTRAINT: // which no sound archive gives a new row
		return damage(hintRebuild, "SQLite cannot add to the archive %s: %v", a.path, err)
	case primary == sqlite3.SQLITE_NOTADB:
		return fmt.Errorf("%s is not an archive: it is no SQLite database, or its first bytes are destroyed; check the name", a.path)
	case code == sqlite3.SQLITE_READONLY_ROLLBACK:
		return fmt.Errorf("an import into %s was interrupted, and cannot be rolled back without write access; copy it and %[1]s-journal to a folder that you can write to", a.path)
	case primary == sqlite3.SQLITE_READONLY || primary == sqlite3.SQLITE_CANTOPEN:
		return fmt.Errorf("cannot use the archive %s: %w; check the permissions of the file and its folder", a.path, err)
	}
	return fmt.Errorf("cannot use the archive %s: %w; check the disk and its free space, and try again", a.path, err)
}
