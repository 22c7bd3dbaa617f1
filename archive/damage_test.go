package archive

import (
	"bytes"
	"database/sql"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
)

// wantRepairable requires a check to fail, and to pass once bundles are imported again.
func (f file) wantRepairable(head string, bundles []string) {
	f.t.Helper()
	damage := f.check(types.CheckOptions{})
	if damage.Intact() {
		f.t.Fatalf("the damage went unnoticed: %+v", damage)
	}
	asksForRepair := slices.ContainsFunc(damage.Faults, func(fault wire.Fault) bool {
		return strings.Contains(fault.Message, "of the ledger") && strings.Contains(fault.Hint, "--repair")
	})
	repaired := false
	for _, path := range bundles {
		repaired = must(f.try(path, types.ImportOptions{Repair: asksForRepair})).Repaired || repaired
	}
	if report := f.wantSound(len(bundles), head); !repaired || report.Head != head {
		f.t.Errorf("repaired %v, with the head %s; want %s", repaired, report.Head, head)
	}
}

func (f file) tablesWithRows() []string {
	return slices.DeleteFunc(column[string](f, "SELECT name FROM sqlite_schema WHERE type = 'table'"), func(table string) bool {
		return column[int](f, "SELECT count(*) FROM "+table)[0] == 0
	})
}

func changeOneByte(value any) any {
	switch value := value.(type) {
	case int64:
		return value + 256
	case string:
		return string(changeOneByte([]byte(value)).([]byte))
	case []byte:
		value[len(value)/2] ^= 1
		return value
	}
	return "" // for NULL
}

func TestAnyChangedByteOrDeletedRowFailsAndIsRepaired(t *testing.T) {
	t.Parallel()
	w := troubled(t)
	w.stampBeside(w.bundles[1])
	good := newFile(t, w.roots(), w.bundles...)
	// An earlier repair, so that set_aside has a row too.
	good.tamper("UPDATE pieces SET seal = x'00' WHERE id = 3")
	good.add(w.bundles[0])
	head := good.wantSound(3, "").Head

	var harms []harm
	add := func(name, statement string, args ...any) {
		harms = append(harms, harm{name, tampering(statement, args...).apply})
	}
	for _, table := range good.tablesWithRows() {
		rows := []string{"true"}
		if table != "meta" {
			rows = column[string](good, fmt.Sprintf("SELECT 'id = ' || id FROM %s WHERE NOT ('%[1]s' = 'pieces' AND id = 3) ORDER BY id DESC", table))
		}
		for _, row := range rows {
			add(table+"/delete "+row, "DELETE FROM "+table+" WHERE "+row)
		}
		// The columns take turns among the rows, starting at the newest.
		for i, name := range column[string](good, "SELECT name FROM pragma_table_info('"+table+"')") {
			row := rows[i%len(rows)]
			value := column[any](good, fmt.Sprintf("SELECT %s FROM %s WHERE %s", name, table, row))[0]
			add(table+"/"+name, fmt.Sprintf("UPDATE %s SET %s = ? WHERE %s", table, name, row), changeOneByte(value))
		}
	}
	const skippableFrame = "x'502a4d1800000000'"
	add("same bytes once unpacked", "UPDATE pieces SET frame = CAST(frame || "+skippableFrame+" AS BLOB) WHERE id = 4")
	add("same bytes of another type", "UPDATE subjects SET origin = CAST(origin AS BLOB)")
	add("a row that was set aside", "UPDATE pieces SET frame = x'01' WHERE id = 3")
	add("every piece", "UPDATE pieces SET frame = x'', digest = 'x', kind = 0")
	add("every import", "DELETE FROM imports")
	add("every summary", "DELETE FROM summaries")
	add("a row added to meta", "INSERT INTO meta VALUES ('token', 'secret')")
	for _, number := range []string{"1", "2", "3"} {
		add("both rows of import "+number, "DELETE FROM imports WHERE number = "+number+"; DELETE FROM summaries WHERE number = "+number)
	}
	good.eachHarm(t, rounds.Sample(unlessShort(24, 4), harms), func(_ *testing.T, damaged file) {
		damaged.wantRepairable(head, w.bundles)
	})
}

func TestTriggersRefuseChanges(t *testing.T) {
	thorough(t)
	w := troubled(t)
	w.stampBeside(w.bundles[1])
	f := newFile(t, w.roots(), w.bundles...)
	f.tamper("UPDATE imports SET seal = x'00' WHERE id = 1")
	f.add(w.bundles[0])
	for _, table := range f.tablesWithRows() {
		first := column[string](f, "SELECT name FROM pragma_table_info('"+table+"')")[0]
		for _, statement := range []string{"DELETE FROM %[1]s", "UPDATE %s SET %s = %[2]s", "REPLACE INTO %[1]s SELECT * FROM %[1]s"} {
			f.sql(func(db *sql.DB) {
				if _, err := db.Exec(fmt.Sprintf(statement, table, first)); err == nil || !strings.Contains(err.Error(), "append-only") {
					t.Errorf("%s on %s: got %v", statement, table, err)
				}
			})
		}
	}
}

func TestChangedSchemaFailsAndIsRestored(t *testing.T) {
	thorough(t)
	w := troubled(t)
	good := newFile(t, w.roots(), w.bundles[0])
	head := good.wantSound(1, "").Head
	changes := []string{
		"DROP VIEW findings; CREATE VIEW findings AS SELECT * FROM conflicts WHERE false",
		"CREATE TRIGGER swallow BEFORE INSERT ON pieces BEGIN SELECT RAISE(IGNORE); END",
	}
	changes = append(changes, column[string](good, "SELECT 'DROP ' || type || ' ' || name FROM sqlite_schema WHERE type <> 'table'")...)
	for _, change := range rounds.Sample(10, changes) {
		t.Run(change, func(t *testing.T) {
			f := good.clone(t)
			f.sql(func(db *sql.DB) { must(db.Exec(change)) })
			f.wantRepairable(head, w.bundles[:1])
		})
	}
	for change, intact := range map[string]bool{
		"DROP TABLE pieces": false, "DROP TABLE set_aside": false, "DROP TABLE meta": false, "ALTER TABLE imports ADD COLUMN token": false,
		"CREATE TABLE tokens (secret)": false, "VACUUM": true, "ANALYZE": true,
	} {
		f := good.clone(t)
		f.sql(func(db *sql.DB) { must(db.Exec(change)) })
		if report := f.check(types.CheckOptions{}); report.Intact() != intact {
			t.Errorf("%s: got %+v", change, report)
		}
	}
}

func TestRowsForgedWithTheirSealsFail(t *testing.T) {
	thorough(t)
	w := troubled(t)
	good := newFile(t, w.roots(), w.bundles...)
	head := good.wantSound(3, "").Head
	for name, change := range map[string]func(file){
		"verdict": func(f file) { forge(f, "retention = 'exceeded'", func(s *storage.Summary) { s.Retention = "within" }) },
		"time": func(f file) {
			forge(f, "true", func(s *storage.Summary) { s.SnapshotAt, s.Derivation = s.SnapshotAt+1, 99 })
		},
		"signer": func(f file) { forge(f, "true", func(s *storage.Summary) { s.Signer = "someone" }) },
		"dates":  func(f file) { forge(f, "true", func(s *storage.Summary) { s.Dates[0]++ }) },
		"principal": func(f file) {
			forge(f, "agreement_id = 'two'", func(s *storage.AgreementRow) { s.PrincipalID = "someone" })
		},
		"version":   func(f file) { forge(f, "true", func(s *storage.Summary) { s.Copies, s.Derivation = 0, 0 }) },
		"conflicts": func(f file) { forge(f, "true", func(s *storage.Summary) { s.LastDetail = 1 }) },
		"finding":   func(f file) { forge(f, "seconds > 0", func(c *storage.Detail) { c.Seconds = 1 }) },
		"member":    func(f file) { forge(f, "kind = 1", func(b *storage.Blob) { b.Frame = []byte{0} }) },
		"signature": func(f file) {
			forge(f, "kind = 2", func(b *storage.Blob) {
				b.Envelope = b.Envelope[:len(b.Envelope)-20] + "AAAAAAAAAA" + b.Envelope[len(b.Envelope)-10:]
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := good.clone(t)
			change(f)
			if got := statuses(f.check(types.CheckOptions{})); strings.Count(got, "damaged") != 1 {
				t.Errorf("got %s, want one snapshot damaged", got)
			}
			f.wantRepairable(head, w.bundles)
		})
	}
}

func TestDamageNamesEachSnapshotAffectedAndOneCopyRepairsAll(t *testing.T) {
	t.Parallel()
	w := troubled(t)
	f := newFile(t, w.roots(), w.bundles...)
	before := f.wantSound(3, "")
	f.tamper("UPDATE pieces SET frame = x'00' WHERE digest = (SELECT offer FROM subjects WHERE agreement_id = 'one')")

	report := f.check(types.CheckOptions{Known: []string{before.Snapshots[0].SnapshotID, before.Snapshots[1].SnapshotID}})
	if statuses(report) != "damaged damaged sound" || report.Snapshots[0].Known || report.Snapshots[1].Faults[0].Member != wire.OfferPath {
		t.Fatalf("got %+v", report)
	}
	if _, err := f.export(before.Snapshots[0].SnapshotID); !wire.IsVerdict(err) {
		t.Errorf("the export of a damaged snapshot gave %v", err)
	}
	const rows = "SELECT id || hex(frame) FROM pieces ORDER BY id"
	damaged := column[string](f, rows)
	// A new snapshot must not come to rest on the damaged copy.
	w.Wait(day)
	if imported := f.add(w.export("one")); !imported.Added || !imported.Repaired {
		t.Errorf("got %+v", imported)
	}
	f.wantSound(4, before.Head)
	if !slices.Equal(column[string](f, rows)[:len(damaged)], damaged) {
		t.Error("the repair did more than append")
	}
}

func TestRepairOptionFindsRowsThatNoSnapshotLeadsTo(t *testing.T) {
	thorough(t)
	w := troubled(t)
	f := newFile(t, w.roots(), w.bundles...)
	f.tamper("INSERT INTO pieces VALUES (1000, 1, 'junk', NULL, 0, x'00', NULL, x'00')")
	if f.add(w.bundles[0]); f.check(types.CheckOptions{}).Intact() {
		t.Fatal("the added row went unnoticed")
	}
	if !must(f.try(w.bundles[0], types.ImportOptions{Repair: true})).Repaired {
		t.Error("nothing was repaired")
	}
	f.wantSound(3, "")
}

func TestOnlyAKeptHeadShowsAWholeImportRemoved(t *testing.T) {
	thorough(t)
	w := troubled(t)
	older := newFile(t, w.roots(), w.bundles[:2]...)
	newer := older.clone(t)
	newer.add(w.bundles[2])
	head := newer.wantSound(3, older.wantSound(2, "").Head).Head
	if older.check(types.CheckOptions{Head: head}).Intact() {
		t.Error("an older file passed under a newer head")
	}
	if newFile(t, w.roots(), w.bundles[0], w.bundles[2]).check(types.CheckOptions{Head: head}).Intact() {
		t.Error("a file rebuilt without one snapshot passed")
	}
	// Short of that, the files that an import added give its removal away.
	newer.tamper("DELETE FROM imports WHERE number = 3; DELETE FROM summaries WHERE number = 3;" +
		"DELETE FROM pieces WHERE id = (SELECT max(id) FROM pieces WHERE kind = 2)")
	if newer.check(types.CheckOptions{}).Intact() {
		t.Error("stored files without a snapshot passed")
	}
	newer.add(w.bundles[2])
	newer.wantSound(3, head)
}

func TestDamagedPagesAreDamage(t *testing.T) {
	thorough(t)
	const pageSize, fileHeader = 4096, 100
	w := troubled(t)
	good := newFile(t, w.roots(), w.bundles...)
	data, random := good.bytes(), rand.NewChaCha8([32]byte{})
	f := good.clone(t)
	wantDamage := func(name string, damaged []byte) {
		ok(t, os.WriteFile(f.path, damaged, 0o666))
		report := f.check(types.CheckOptions{})
		if report.Intact() || len(report.Faults) == 0 || report.Faults[0].Code != Damaged {
			t.Errorf("%s: got %+v", name, report)
		}
		// An import may succeed or be refused, but for no other reason.
		if _, err := f.try(w.bundles[1], types.ImportOptions{}); err != nil && !wire.IsVerdict(err) {
			t.Errorf("%s: the import gave %v", name, err)
		}
	}
	var pages []int
	for page := 0; page < len(data); page += pageSize {
		pages = append(pages, page)
	}
	for _, page := range rounds.Sample(12, pages) {
		damaged := bytes.Clone(data)
		random.Read(damaged[max(page, fileHeader) : page+pageSize])
		wantDamage(fmt.Sprint("page at ", page), damaged)
	}
	wantDamage("cut short", data[:len(data)/2])
}

func TestChangedByteInAnIndexIsRepaired(t *testing.T) {
	thorough(t)
	w := troubled(t)
	good := newFile(t, w.roots(), w.bundles...)
	before := good.wantSound(3, "")
	data, digits := good.bytes(), must(hex.DecodeString(before.Snapshots[2].SnapshotID[len("sha256:"):][:14]))
	found := 0
	// The id stands in three tables and three indexes, and perhaps in unused space.
	for at := 0; bytes.Contains(data[at:], digits); at++ {
		at += bytes.Index(data[at:], digits)
		f, damaged := good.clone(t), bytes.Clone(data)
		damaged[at+3] ^= 0x40
		ok(t, os.WriteFile(f.path, damaged, 0o666))
		if !f.check(types.CheckOptions{}).Intact() {
			found++
			f.wantRepairable(before.Head, w.bundles)
		}
	}
	if found != 6 {
		t.Errorf("noticed %d changes, want 6", found)
	}
}

func TestFiguresFromAnotherReleaseAreNotTampering(t *testing.T) {
	thorough(t)
	w := troubled(t)
	old := newFile(t, w.roots(), w.bundles...)
	later := old.clone(t)
	later.derivation = derive.Version + 1
	later.wantSound(3, "")

	forge(later, "true", func(s *storage.Summary) { s.Retention = "within" }) // as if the earlier rules gave that
	if !later.wantSound(3, "").Snapshots[2].Outdated || !later.add(w.bundles[2]).Repaired || later.wantSound(3, "").Snapshots[2].Outdated {
		t.Error("an outdated row was not noted, or not brought up to date")
	}

	forge(old, "true", func(s *storage.Summary) { s.Retention, s.Derivation = "within", derive.Version+1 })
	if report := old.check(types.CheckOptions{}); !report.Intact() || statuses(report) != "sound sound unchecked" || old.add(w.bundles[2]).Repaired {
		t.Errorf("a later release's row must be neither believed nor replaced: %+v", report)
	}
}
