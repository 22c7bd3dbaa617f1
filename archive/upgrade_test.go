package archive

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/trust"
)

const frozenNext = "../fixtures/archive/next" + bundle.Extension

func (f file) format() string { return column[string](f, "SELECT value FROM meta")[0] }

// exportAll writes every snapshot to a file, in the chain's order.
func (f file) exportAll() (bundles []string) {
	for i, id := range column[string](f, "SELECT snapshot_id FROM snapshots ORDER BY number") {
		var packed bytes.Buffer
		ok(f.t, f.use(func(a *Archive) error {
			_, err := a.Export(f.t.Context(), id, &packed, types.ExportOptions{})
			return err
		}))
		bundles = append(bundles, filepath.Join(f.t.TempDir(), fmt.Sprint(i, bundle.Extension)))
		ok(f.t, os.WriteFile(bundles[i], packed.Bytes(), 0o666))
	}
	return bundles
}

func TestOnlyAWriteThatAddsSomethingUpgrades(t *testing.T) {
	thorough(t)
	f := frozen(t, "format1.db")
	before, bundles := f.bytes(), f.exportAll()
	if imported := f.add(bundles[0]); imported.Upgraded || imported.Repaired || !bytes.Equal(f.bytes(), before) {
		t.Errorf("a snapshot that was there gave %+v, or changed the file", imported)
	}
	if _, err := f.try(corpus("history/first"+bundle.Extension), types.ImportOptions{}); err == nil || !bytes.Equal(f.bytes(), before) {
		t.Errorf("an untrusted bundle gave %v, or changed the file", err)
	}
	if imported := f.add(frozenNext); !imported.Upgraded || f.format() != "odexa-archive-3" {
		t.Errorf("got %+v", imported)
	}
	f.wantBundles(append(bundles, frozenNext))
}

func TestEveryEarlierHeadAndEveryViewOutlastsTheUpgrade(t *testing.T) {
	thorough(t)
	old, upgraded := frozen(t, "format1.db"), frozen(t, "format1.db")
	upgraded.add(frozenNext)
	for _, head := range column[string](old, "SELECT previous_head FROM summaries") {
		upgraded.wantSound(5, head)
	}
	for _, view := range []string{"snapshots", "agreements", "findings", "unresolved_copies"} {
		names := "SELECT name FROM pragma_table_info('" + view + "')"
		if got, want := column[string](upgraded, names), column[string](old, names); !slices.Equal(got, want) {
			t.Fatalf("%s has the columns %q, want %q", view, got, want)
		}
		for _, name := range column[string](old, names) {
			if view == "agreements" || name == "conflict_ids" {
				continue // one has moved on, and the other numbers rows afresh
			}
			values := fmt.Sprintf("SELECT quote(%s) FROM %s WHERE snapshot_id IN (SELECT snapshot_id FROM snapshots WHERE number < 5) ORDER BY 1", name, view)
			if got, want := column[string](upgraded, values), column[string](old, values); len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("%s.%s has %q, want %q", view, name, got, want)
			}
		}
	}
}

func TestTheUpgradeKeepsUntrustedSnapshots(t *testing.T) {
	thorough(t)
	f := frozen(t, "format1.db")
	earlierRoots, bundles := f.roots, f.exportAll()
	f.roots = historyRoots()
	other := corpus("history/first" + bundle.Extension)
	if imported := f.add(other); !imported.Upgraded {
		t.Fatalf("got %+v", imported)
	}
	if report := f.check(types.CheckOptions{}); !report.Intact() || report.Totals.Untrusted != 4 || report.Totals.Snapshots != 5 {
		t.Errorf("got %+v", report)
	}
	f.wantBundles(append(bundles, other))
	f.roots = earlierRoots
	if report := f.check(types.CheckOptions{}); !report.Intact() || report.Totals.Untrusted != 1 {
		t.Errorf("under the earlier trust file, got %+v", report)
	}
	f.roots = new(trust.Roots)
	if report := f.check(types.CheckOptions{}); !report.Intact() {
		t.Errorf("under no trust, got %+v", report)
	}
}

func TestAChangedByteInFormat1FailsOutlastsTheUpgradeAndIsRepaired(t *testing.T) {
	thorough(t)
	good := frozen(t, "format1.db")
	head, bundles := good.wantSound(4, "").Head, good.exportAll()
	type damage struct {
		name, statement string
		holdsEvidence   bool
		args            []any
	}
	var damages []damage
	add := func(name, statement string, holdsEvidence bool, args ...any) {
		damages = append(damages, damage{name, statement, holdsEvidence, args})
	}
	for _, table := range []string{"blobs", "imports", "summaries", "conflicts", "set_aside"} {
		counting := fmt.Sprintf("SELECT 'id = ' || id FROM %s WHERE id NOT IN (SELECT row_id FROM set_aside WHERE table_name = '%[1]s')", table)
		if table == "blobs" {
			counting += " AND kind = 'manifest'" // the next snapshot would bring some of the others
		}
		rows := column[string](good, counting)
		holdsEvidence := table != "set_aside"
		add(table+"/delete", "DELETE FROM "+table+" WHERE "+rows[0], holdsEvidence)
		for i, name := range column[string](good, "SELECT name FROM pragma_table_info('"+table+"')") {
			row := rows[i%len(rows)]
			value := column[any](good, fmt.Sprintf("SELECT %s FROM %s WHERE %s", name, table, row))[0]
			add(table+"/"+name, fmt.Sprintf("UPDATE %s SET %s = ? WHERE %s", table, name, row), holdsEvidence, changeOneByte(value))
		}
	}
	add("a member", "UPDATE blobs SET zstd = x'00' WHERE kind = 'member' AND id = (SELECT max(id) FROM blobs WHERE kind = 'member')", false)
	for _, d := range rounds.Sample(8, damages) {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			f := good.clone(t)
			f.tamper(d.statement, d.args...)
			if report := f.check(types.CheckOptions{}); report.Intact() {
				t.Fatalf("the damage went unnoticed: %+v", report)
			}
			if !f.add(frozenNext).Upgraded {
				t.Fatal("the archive was not upgraded")
			}
			if report := f.check(types.CheckOptions{}); d.holdsEvidence && report.Intact() {
				t.Errorf("the upgrade hid the damage: %+v", report)
			}
			f.add(bundles...)
			f.wantSound(5, head)
			f.wantBundles(append(slices.Clone(bundles), frozenNext))
		})
	}
}
