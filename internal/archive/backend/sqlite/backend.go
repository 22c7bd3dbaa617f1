// Package sqlite keeps an archive's rows in one SQLite file. It reads formats 1
// and 2 as they are, and upgrades them with the first write.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

const (
	lockWait = 250 * time.Millisecond

	// readOnly is no read-only connection, since rolling back needs write access.
	// SQLite does without, if it cannot have it.
	readOnly = "query_only(1)"
	// lenient has SQLite skip a definition that it cannot parse, and over a
	// file cut short, so that whatever is intact can still be checked and exported.
	lenient = "writable_schema(1)"
)

// Backend is a [storage.Backend].
type Backend struct {
	path   string
	db     *sql.DB
	shared *session
	// writing queues this process's writes, which SQLite would have poll.
	writing *semaphore.Weighted
	// refusal is why SQLite refused the file, if it had to be opened leniently.
	refusal wire.Faults

	converting sync.Mutex
	converted  *conversion // of a file in format 1
}

// OpenToRead opens an archive for reading. It changes nothing, except to roll back an interrupted write.
func OpenToRead(ctx context.Context, path string) (*Backend, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no archive: %w; check the name, or make one with `import`", err)
	}
	h, err := open(ctx, path, sqlite.ReadWrite, readOnly)
	faults, damaged := errors.AsType[wire.Faults](err)
	if !damaged {
		return h, err
	}
	h, err = open(ctx, path, sqlite.ReadWrite, readOnly, lenient)
	if err != nil {
		return nil, err
	}
	h.refusal = faults
	return h, nil
}

// OpenToWrite opens an archive for writing too. The first write creates the file.
func OpenToWrite(ctx context.Context, path string) (*Backend, error) {
	return open(ctx, path, sqlite.Create)
}

func open(ctx context.Context, path string, access sqlite.Access, pragmas ...string) (*Backend, error) {
	db, err := sqlite.Open(path, sqlite.Options{Access: access, Wait: lockWait, OwnSync: true, Pragmas: pragmas})
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(runtime.GOMAXPROCS(0) + 2)
	h := &Backend{path: path, db: db, shared: newSession(db, path), writing: semaphore.NewWeighted(1)}
	err = h.refuseOtherDatabase(ctx)
	if err == nil {
		_, err = h.format(ctx)
	}
	if err != nil {
		db.Close()
		return nil, explain(ctx, h.path, err)
	}
	return h, nil
}

func (h *Backend) Name() string { return h.path }

// SpoolFolder returns the file's own folder. That must have room for the bytes anyway, and the system's
// temporary folder may be memory.
func (h *Backend) SpoolFolder() string { return filepath.Dir(h.path) }

func (h *Backend) Close() error { return h.db.Close() }

func (h *Backend) Read(ctx context.Context, options storage.ReadOptions) (_ storage.Reader, err error) {
	defer func() { err = explain(ctx, h.path, err) }()
	format, err := h.format(ctx)
	switch {
	case err != nil:
		return nil, err
	case format == nil:
		return nil, storage.ErrAbsent
	case format == format1:
		return h.readFormat1(ctx, options)
	}
	return h.readRows(ctx, format)
}

// refuseOtherDatabase looks at the file in a way that cannot change it. An
// ordinary connection would checkpoint a store's write-ahead log, or create one.
func (h *Backend) refuseOtherDatabase(ctx context.Context) error {
	db, err := sqlite.Open(h.path, sqlite.Options{
		Access: sqlite.ReadOnly, Wait: lockWait, Immutable: !sqlite.HasLog(h.path),
	})
	if err != nil {
		return nil
	}
	defer db.Close()
	s := newSession(db, h.path)
	// Without locks, an archive that is being written may not be readable.
	found, err := readHeader(ctx, s)
	if err != nil || found.applicationID == applicationID || found.objects == 0 {
		return nil
	}
	_, err = identify(ctx, s)
	return err
}

type header struct{ applicationID, objects int64 }

func readHeader(ctx context.Context, s *session) (header, error) {
	numbers, err := s.numbers(ctx, `SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id`)
	if err != nil {
		return header{}, err
	}
	return header{numbers[0], numbers[1]}, nil
}

// format is identify, but does not create the file.
func (h *Backend) format(ctx context.Context) (*format, error) {
	if _, err := os.Stat(h.path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return identify(ctx, h.shared)
}

var anyArchiveMarker = regexp.MustCompile(`^odexa-archive-[1-9][0-9]*$`)

// identify returns nil for a database that holds nothing yet, and an error for
// one that is not an archive which this release reads.
func identify(ctx context.Context, s *session) (*format, error) {
	found, err := readHeader(ctx, s)
	if err != nil || found.objects == 0 {
		return nil, err
	}
	marker, err := readMarker(ctx, s)
	isOurs := marker == format1.marker || marker == format2.marker || marker == format3.marker
	switch {
	case err != nil:
		return nil, err
	case !isOurs && anyArchiveMarker.MatchString(marker):
		return nil, refuseLaterFormat(ctx, s, marker)
	case isOurs || found.applicationID == applicationID:
		return formatByTables(ctx, s) // a check names a marker that does not fit
	case strings.Contains(marker, "-agreement-"):
		return nil, fmt.Errorf("%s is a provider's store (%s), not an archive; `build` a bundle from it, "+
			"and import that into another file", s.name, wire.Quote(marker))
	}
	return nil, fmt.Errorf("%s is another program's SQLite database, not an archive; name another file", s.name)
}

// refuseLaterFormat tells a later format from a damaged marker. Every format from 3 on
// has its number in the file's header too.
func refuseLaterFormat(ctx context.Context, s *session, marker string) error {
	version, err := s.numbers(ctx, "SELECT user_version FROM pragma_user_version")
	if err != nil {
		return err
	}
	refusal := fmt.Errorf("%s has the newer format %s, and this release reads up to %s; use a newer release",
		s.name, marker, format3.marker)
	if version[0] != 3 {
		return refusal
	}
	return fmt.Errorf("%w; but its header says format 3, so the marker in the table meta is more likely damaged: "+
		"restore a backup", refusal)
}

func formatByTables(ctx context.Context, s *session) (*format, error) {
	counts, err := s.numbers(ctx, `SELECT count(*) FILTER (WHERE name IN ('blobs', 'conflicts')),
		count(*) FILTER (WHERE name IN ('pieces', 'subjects')),
		count(*) FILTER (WHERE name IN ('shipments', 'shipped', 'ledger', 'renewals', 'discards')),
		(SELECT user_version FROM pragma_user_version)
		FROM sqlite_schema WHERE type = 'table'`)
	switch {
	case err != nil:
		return nil, err
	case counts[0] > counts[1]:
		return format1, nil
	case counts[2] > 2 || counts[3] == 3: // a user's own table may have one of those names
		return format3, nil
	}
	return format2, nil
}

// readMarker returns "" if there is none.
func readMarker(ctx context.Context, s *session) (string, error) {
	rows, err := s.query(ctx, `SELECT value FROM meta WHERE key = 'format'`)
	if unreadable(err) {
		return "", nil
	}
	if len(rows) == 0 {
		return "", err
	}
	marker, _ := rows[0][0].(string)
	return marker, nil
}

// unreadable reports whether SQLite failed because of what the file holds. Its
// plain error, from statements that are fixed, means that the schema has changed.
func unreadable(err error) bool {
	code := sqlite.Code(err) & 0xff
	return code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_ERROR || code == sqlite3.SQLITE_TOOBIG
}

// explain turns SQLite's errors into damage, or a message with a next step.
func explain(ctx context.Context, path string, err error) error {
	code := sqlite.Code(err)
	primary := code & 0xff
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case code == 0:
		return err
	case unreadable(err):
		return storage.Damage(storage.HintRebuild, "SQLite cannot read the archive %s: %v", path, err)
	case primary == sqlite3.SQLITE_CONSTRAINT: // which no sound archive gives a new row
		return storage.Damage(storage.HintRebuild, "SQLite cannot add to the archive %s: %v", path, err)
	case primary == sqlite3.SQLITE_NOTADB:
		return fmt.Errorf("%s is not an archive: it is no SQLite database, or its first bytes are destroyed; "+
			"check the name", path)
	case code == sqlite3.SQLITE_READONLY_ROLLBACK:
		return fmt.Errorf("an import into %s was interrupted, and cannot be rolled back without write access; "+
			"copy it and %[1]s-journal to a folder that you can write to", path)
	case primary == sqlite3.SQLITE_READONLY || primary == sqlite3.SQLITE_CANTOPEN:
		return fmt.Errorf("cannot use the archive %s: %v; check the permissions of the file and its folder", path, err)
	}
	return fmt.Errorf("cannot use the archive %s: %v; check the disk and its free space, and try again", path, err)
}
