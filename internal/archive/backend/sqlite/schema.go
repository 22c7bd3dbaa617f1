package sqlite

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

// applicationID spells "ODXA".
const applicationID = 0x4f445841

// A format's SQL is frozen with it: a check holds an archive to it exactly.
var (
	//go:embed format1.sql
	format1SQL string
	//go:embed format2.sql
	format2SQL string
	//go:embed format3.sql
	format3SQL string // what it adds to format 2

	format1 = &format{marker: "odexa-archive-1", objects: objectsOf(format1SQL)}
	format2 = &format{marker: "odexa-archive-2", objects: objectsOf(format2SQL)}
	format3 = &format{marker: "odexa-archive-3", objects: objectsOf(format2SQL + "\n" + format3SQL)}
)

type format struct {
	marker  string
	objects []object // each after those that it needs
}

// object is a table, index, view or trigger.
type object struct{ kind, name, sql string }

func (o object) drop() string {
	return fmt.Sprintf(`DROP %s IF EXISTS "%s"`, o.kind, strings.ReplaceAll(o.name, `"`, `""`))
}

// objectsOf adds to a schema the triggers that make it append-only.
func objectsOf(schema string) (objects []object) {
	add := func(statement string) {
		words := strings.Fields(statement)
		objects = append(objects, object{strings.ToLower(words[1]), words[2], statement})
	}
	for statement := range strings.SplitSeq(strings.TrimRight(schema, ";\n"), ";\n\n") {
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
		add(fmt.Sprintf("CREATE TRIGGER %s_no_replace BEFORE INSERT ON %[1]s WHEN EXISTS (SELECT 1 FROM %[1]s WHERE "+
			"%s = NEW.%[2]s) %s", table.name, key, refuse))
	}
	return objects
}

// creating returns the statements that make the objects whose names start with prefix.
func (f *format) creating(prefix string) (statements []string) {
	for _, o := range f.objects {
		if strings.HasPrefix(o.name, prefix) {
			statements = append(statements, o.sql)
		}
	}
	return statements
}

func (f *format) marking() []string {
	return []string{
		fmt.Sprintf("PRAGMA application_id = %d", applicationID),
		"PRAGMA user_version = " + strings.TrimPrefix(f.marker, "odexa-archive-"),
		"INSERT INTO meta VALUES ('format', '" + f.marker + "')",
	}
}

// whole returns the statements that make an empty archive.
func (f *format) whole() []string { return append(f.creating(""), f.marking()...) }
