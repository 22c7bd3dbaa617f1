package archive

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// schemaText is frozen with the format: a check holds an archive to it exactly.
//
//go:embed schema.sql
var schemaText string

// object is a table, index, view or trigger.
type object struct{ kind, name, sql string }

// schema lists every object of the format, each after those that it needs.
var schema = func() (objects []object) {
	add := func(statement string) {
		words := strings.Fields(statement)
		objects = append(objects, object{strings.ToLower(words[1]), words[2], statement})
	}
	for statement := range strings.SplitSeq(strings.TrimRight(schemaText, ";\n"), ";\n\n") {
		add(statement)
	}
	const refuse = "BEGIN SELECT RAISE(ABORT, 'the archive is append-only'); END"
	for _, table := range slices.Clone(objects) {
		if table.kind != "table" {
			continue
		}
		key := "id"
		if table.name == "meta" {
			key = "key"
		}
		add(fmt.Sprintf("CREATE TRIGGER %s_no_update BEFORE UPDATE ON %[1]s %s", table.name, refuse))
		add(fmt.Sprintf("CREATE TRIGGER %s_no_delete BEFORE DELETE ON %[1]s %s", table.name, refuse))
		// INSERT OR REPLACE deletes a row without running the delete trigger.
		add(fmt.Sprintf("CREATE TRIGGER %s_no_replace BEFORE INSERT ON %[1]s WHEN EXISTS (SELECT 1 FROM %[1]s WHERE %s = NEW.%[2]s) %s", table.name, key, refuse))
	}
	return objects
}()

const insertMarker = "INSERT INTO meta VALUES ('format', '" + formatMarker + "')"

func createSchema(ctx context.Context, conn *sql.Conn) error {
	statements := []string{fmt.Sprintf("PRAGMA application_id = %d", applicationID)}
	for _, o := range schema {
		statements = append(statements, o.sql)
	}
	statements = append(statements, insertMarker)
	_, err := conn.ExecContext(ctx, strings.Join(statements, ";\n"))
	return err
}

// departure is one way in which an archive's schema is not the format's.
type departure struct {
	wire.Faults
	// remedy is the SQL that puts it right, if that can lose nothing.
	remedy string
	// fatal says that rows cannot safely be added.
	fatal bool
}

func schemaDepartures(ctx context.Context, q sqlite.Querier) (departures []departure, err error) {
	found := map[string]object{}
	// ANALYZE adds the sqlite_stat tables, which change no result.
	err = sqlite.Each(ctx, q, func(rows *sql.Rows) error {
		var o object
		err := rows.Scan(&o.kind, &o.name, &o.sql)
		found[o.kind+" "+o.name] = o
		return err
	}, `SELECT coalesce(type, ''), coalesce(name, ''), coalesce(sql, '') FROM sqlite_schema WHERE name NOT GLOB 'sqlite_stat[1-4]' OR type <> 'table'`)
	drop := func(o object) string {
		return fmt.Sprintf(`DROP %s IF EXISTS "%s";`, o.kind, strings.ReplaceAll(o.name, `"`, `""`))
	}
	for _, want := range schema {
		key := want.kind + " " + want.name
		if found[key] != want {
			d := departure{Faults: damage(hintAnySnapshot, "the %s is missing or altered", key), remedy: drop(want) + want.sql}
			if want.kind == "table" {
				d = departure{Faults: wire.WithHint(hintRebuild, d.Faults), fatal: true}
			}
			departures = append(departures, d)
		}
		delete(found, key)
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		extra := found[key]
		d := departure{Faults: damage("drop it with sqlite3, and keep your own tables and views in another database",
			"the %s %s is no part of an archive", extra.kind, wire.Quote(extra.name))}
		if extra.kind == "trigger" { // it could swallow the rows of an import
			d.remedy = drop(extra)
		}
		departures = append(departures, d)
	}
	return departures, err
}

// checkMarker requires that meta holds the format marker and nothing else.
func checkMarker(ctx context.Context, q sqlite.Querier) (wire.Faults, error) {
	var exact bool
	err := q.QueryRowContext(ctx, `SELECT count(*) = 1 AND total(key = 'format' AND value = ?) = 1 FROM meta`, formatMarker).Scan(&exact)
	if exact || err != nil && !unreadable(err) {
		return nil, err
	}
	return damage(hintAnySnapshot, "the table meta does not hold the format marker alone"), nil
}

// checkHeader covers the fields of SQLite's file header that its own check
// passes over, and that would stop an import or a reader without write access.
func checkHeader(ctx context.Context, q sqlite.Querier) (wire.Faults, error) {
	var header []byte
	err := q.QueryRowContext(ctx, "SELECT data FROM sqlite_dbpage WHERE pgno = 1").Scan(&header)
	if unreadable(err) { // checkPages has said so
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	const rollbackJournal, writeAheadLog = "\x01\x01", "\x02\x02"
	versions, firstFree, freePages := string(header[18:20]), binary.BigEndian.Uint32(header[32:]), binary.BigEndian.Uint32(header[36:])
	switch {
	case versions == writeAheadLog:
		return damage("run `PRAGMA journal_mode = DELETE` on it with sqlite3", "the file was switched to a write-ahead log, so a copy of it may lack the latest imports"), nil
	case versions != rollbackJournal || (firstFree == 0) != (freePages == 0):
		return damage(hintRebuild, "SQLite's file header is damaged"), nil
	}
	return nil, nil
}

// checkPages has SQLite check its own pages, and the indexes against the tables.
func checkPages(ctx context.Context, q sqlite.Querier) (faults wire.Faults, err error) {
	const hint = "import any snapshot again with --repair, which rebuilds the indexes; if that does not help, " + hintRebuild
	err = sqlite.Each(ctx, q, func(rows *sql.Rows) error {
		var complaint string
		err := rows.Scan(&complaint)
		if complaint != "ok" {
			faults = append(faults, damage(hint, "SQLite finds the file damaged: %s", strings.Join(strings.Fields(complaint), " "))...)
		}
		return err
	}, "PRAGMA integrity_check(10)")
	if unreadable(err) {
		return append(faults, damage(hintRebuild, "SQLite finds the file damaged: %v", err)...), nil
	}
	return faults, err
}
