package archive

import (
	"bytes"
	"database/sql"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func TestNoImportTakesALostLinksPlace(t *testing.T) {
	thorough(t)
	w := troubled(t)
	good := newFile(t, w.roots(), w.bundles...)
	head := good.wantSound(3, "").Head
	w.Wait(day)
	later := w.export("two")
	for name, damage := range map[string]string{
		"a whole import in the middle": "DELETE FROM imports WHERE number = 2; DELETE FROM summaries WHERE number = 2;" +
			"DELETE FROM pieces WHERE id = (SELECT id FROM pieces WHERE kind = 2 ORDER BY id LIMIT 1 OFFSET 1)",
		"both rows of two imports": "DELETE FROM imports WHERE number < 3; DELETE FROM summaries WHERE number < 3",
		"both rows of the last":    "UPDATE imports SET imported_at = 'x' WHERE number = 3; UPDATE summaries SET signer = 'x' WHERE number = 3",
	} {
		for _, order := range [][]string{{later, w.bundles[1], w.bundles[2], w.bundles[0]}, {w.bundles[1], w.bundles[0], w.bundles[2], later}} {
			t.Run(name, func(t *testing.T) {
				f := good.clone(t)
				f.tamper(damage)
				f.add(order...)
				f.wantSound(4, head)
			})
		}
	}
}

func TestAForkIsNotCalledConsistentWhileItsOtherSideIsDamaged(t *testing.T) {
	thorough(t)
	snapshot := func(name string) string { return corpus("history/" + name + bundle.Extension) }
	f := newFile(t, historyRoots(), snapshot("first"), snapshot("second"))
	f.tamper("UPDATE summaries SET signer = 'x' WHERE number = 2")
	for range 2 { // the first import sets the row aside
		if got := f.add(snapshot("fork")); got.Compared != 1 || got.Uncompared != 1 {
			t.Errorf("got %+v", got)
		}
	}
	f.add(snapshot("second"))
	if got := f.add(snapshot("fork")); got.Uncompared != 0 || len(got.Divergences) != 1 || f.wantSound(3, "").SetAside != 1 {
		t.Errorf("after the repair, got %+v", got)
	}
}

func TestEvidenceComesOutOfAFileThatSQLiteRefuses(t *testing.T) {
	thorough(t)
	w := troubled(t)
	good := newFile(t, w.roots(), w.bundles...)
	first, data := good.wantSound(3, "").Snapshots[0].SnapshotID, good.bytes()
	longer := bytes.Clone(data)
	longer[31]++ // the number of pages, so that the file seems cut short
	for name, damaged := range map[string][]byte{
		"view":      bytes.ReplaceAll(data, []byte("CREATE VIEW findings"), []byte("CREATE WIEW findings")),
		"trigger":   bytes.ReplaceAll(data, []byte("RAISE(ABORT"), []byte("RAISE(ABOUT")),
		"cut short": longer,
	} {
		t.Run(name, func(t *testing.T) {
			f := good.clone(t)
			ok(t, os.WriteFile(f.path, damaged, 0o666))
			a := must(Open(t.Context(), f.path))
			defer a.Close()
			if report := must(a.Check(t.Context(), f.roots, types.CheckOptions{})); report.Intact() || statuses(report) != "sound sound sound" {
				t.Errorf("got %+v", report)
			}
			if listed, err := a.list(t.Context()); len(listed) != 3 || !wire.IsVerdict(err) {
				t.Errorf("listed %d snapshots, with %v", len(listed), err)
			}
			var packed bytes.Buffer
			must(a.Export(t.Context(), first, &packed, types.ExportOptions{}))
			original := must(bundle.Open(w.bundles[0]))
			defer original.Close()
			if !slices.Equal(contents(bundle.NewReader(&packed)), contents(original)) || !bytes.Equal(f.bytes(), damaged) {
				t.Error("the export differs, or reading changed the file")
			}
		})
	}
}

func TestAHeaderThatWouldStopAnImportIsDamage(t *testing.T) {
	thorough(t)
	good := newFile(t, historyRoots(), corpus("history/first"+bundle.Extension))
	for offset, flip := range map[int]byte{18: 2, 36: 1, 39: 1} {
		f, data := good.clone(t), good.bytes()
		data[offset] ^= flip
		ok(t, os.WriteFile(f.path, data, 0o666))
		if f.check(types.CheckOptions{}).Intact() {
			t.Errorf("a change to byte %d went unnoticed", offset)
		}
	}
	good.sql(func(db *sql.DB) { must(db.Exec("PRAGMA journal_mode = WAL")) })
	if report := good.check(types.CheckOptions{}); len(report.Faults) != 1 || !strings.Contains(report.Faults[0].Hint, "journal_mode = DELETE") {
		t.Fatalf("got %+v", report)
	}
	good.sql(func(db *sql.DB) { must(db.Exec("PRAGMA journal_mode = DELETE")) })
	good.wantSound(1, "")
}
