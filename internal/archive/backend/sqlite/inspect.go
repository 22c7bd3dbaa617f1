package sqlite

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// inspect looks at the file apart from its rows.
func inspect(
	ctx context.Context, s *session, refusal wire.Faults, f *format, depth storage.Depth,
) (faults wire.Faults, badPages bool, err error) {
	if depth == storage.Refusal {
		return slices.Clone(refusal), false, nil
	}
	var pages wire.Faults
	if depth == storage.Thorough {
		pages, err = checkPages(ctx, s)
		if err != nil {
			return nil, false, err
		}
	}
	faults = slices.Concat(refusal, pages)
	schemaFaults, err := f.schemaFaults(ctx, s)
	if err != nil {
		return nil, false, err
	}
	for _, d := range schemaFaults {
		faults = append(faults, d.Faults...)
	}
	header, err := checkHeader(ctx, s)
	return append(faults, header...), len(pages) > 0, err
}

// schemaFault is one way in which an archive's schema is not the format's.
type schemaFault struct {
	wire.Faults
	// remedy is the SQL that puts it right, if that can lose nothing.
	remedy []string
	// fatal says that rows cannot safely be added.
	fatal bool
}

func (f *format) schemaFaults(ctx context.Context, s *session) (schemaFaults []schemaFault, err error) {
	// ANALYZE adds the sqlite_stat tables, which change no result.
	rows, err := s.query(ctx,
		`SELECT type, name, sql FROM sqlite_schema WHERE name NOT GLOB 'sqlite_stat[1-4]' OR type <> 'table'`)
	if err != nil {
		return nil, err
	}
	found := map[string]object{}
	for _, row := range rows {
		o := object{fmt.Sprint(row[0]), fmt.Sprint(row[1]), fmt.Sprint(row[2])}
		found[o.kind+" "+o.name] = o
	}
	for _, want := range f.objects {
		key := want.kind + " " + want.name
		if found[key] != want {
			schemaFaults = append(schemaFaults, missing(want))
		}
		delete(found, key)
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		schemaFaults = append(schemaFaults, surplus(found[key]))
	}
	marker, err := f.checkMarker(ctx, s)
	return append(schemaFaults, marker...), err
}

func missing(want object) schemaFault {
	const message = "the %s %s is missing or altered"
	if want.kind == "table" {
		return schemaFault{Faults: storage.Damage(storage.HintRebuild, message, want.kind, want.name), fatal: true}
	}
	return schemaFault{
		Faults: storage.Damage(storage.HintAnySnapshot, message, want.kind, want.name),
		remedy: []string{want.drop(), want.sql},
	}
}

func surplus(extra object) schemaFault {
	const hint = "drop it with sqlite3, and keep your own tables and views in another database"
	d := schemaFault{Faults: storage.Damage(hint, "the %s %s is no part of an archive", extra.kind, wire.Quote(extra.name))}
	if extra.kind == "trigger" { // it could swallow the rows of an import
		d.remedy = []string{extra.drop()}
	}
	return d
}

// checkMarker requires that meta holds the format marker and nothing else.
func (f *format) checkMarker(ctx context.Context, s *session) ([]schemaFault, error) {
	exact, err := s.numbers(ctx, `SELECT count(*) = 1 AND total(key = 'format' AND value = ?) = 1 FROM meta`, f.marker)
	if err != nil && !unreadable(err) {
		return nil, err
	}
	if err == nil && exact[0] == 1 {
		return nil, nil
	}
	return []schemaFault{{
		Faults: storage.Damage(storage.HintAnySnapshot, "the table meta does not hold the format marker alone"),
		remedy: slices.Concat([]string{"DROP TABLE meta"}, f.creating("meta"), f.marking()),
	}}, nil
}

// fileHeader returns nil if SQLite cannot read it.
func fileHeader(ctx context.Context, s *session) ([]byte, error) {
	rows, err := s.query(ctx, "SELECT data FROM sqlite_dbpage WHERE pgno = 1")
	if unreadable(err) {
		return nil, nil
	}
	if len(rows) == 0 {
		return nil, err
	}
	page, _ := rows[0][0].([]byte)
	return page, nil
}

// checkHeader checks the fields of SQLite's file header that its own check skips, and that would stop an
// import or a reader without write access.
func checkHeader(ctx context.Context, s *session) (wire.Faults, error) {
	header, err := fileHeader(ctx, s)
	if header == nil {
		return nil, err
	}
	const rollbackJournal, writeAheadLog = "\x01\x01", "\x02\x02"
	versions := string(header[18:20])
	firstFree, freePages := binary.BigEndian.Uint32(header[32:]), binary.BigEndian.Uint32(header[36:])
	switch {
	case versions == writeAheadLog:
		const hint = "run `PRAGMA journal_mode = DELETE` on it with sqlite3"
		return storage.Damage(hint,
			"the file was switched to a write-ahead log, so a copy of it may lack the latest imports"), nil
	case versions != rollbackJournal || (firstFree == 0) != (freePages == 0):
		return storage.Damage(storage.HintRebuild, "SQLite's file header is damaged"), nil
	}
	return nil, nil
}

// checkPages has SQLite check its own pages, and the indexes against the tables.
func checkPages(ctx context.Context, s *session) (faults wire.Faults, err error) {
	note := func(row []any) {
		if complaint := fmt.Sprint(row[0]); complaint != "ok" {
			faults = append(faults, storage.Damage(storage.HintReindex, "SQLite finds the file damaged: %s",
				strings.Join(strings.Fields(complaint), " "))...)
		}
	}
	err = s.eachRow(ctx, ctx, note, "PRAGMA integrity_check(10)") // it is slow, so ctx may interrupt it
	if unreadable(err) {
		return append(faults, storage.Damage(storage.HintRebuild, "SQLite finds the file damaged: %v", err)...), nil
	}
	return faults, err
}
