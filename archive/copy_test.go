package archive

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

func (f file) copyTo(target file, options types.CopyOptions) (copied *types.Copied) {
	f.t.Helper()
	source, err := Open(f.t.Context(), f.path)
	ok(f.t, err)
	defer source.Close()
	ok(f.t, target.use(func(to *Archive) (err error) {
		copied, err = source.Copy(f.t.Context(), to, f.roots, options)
		return err
	}))
	return copied
}

// wantBundles requires the archive to give back exactly these, in the chain's order.
func (f file) wantBundles(bundles []string) {
	f.t.Helper()
	var ids []string
	ok(f.t, f.use(func(a *Archive) error {
		return history.EachEntry(must(a.read(f.t.Context())), 1, func(entry storage.Entry) error {
			ids = append(ids, entry.Snapshot.String())
			return nil
		})
	}))
	if len(ids) != len(bundles) {
		f.t.Fatalf("the archive has %d snapshots, want %d", len(ids), len(bundles))
	}
	for i, path := range bundles {
		original := must(bundle.Open(path))
		if !slices.Equal(contents(must(f.export(ids[i]))), contents(original)) {
			f.t.Errorf("the export of import %d differs", i+1)
		}
		original.Close()
	}
}

func TestCopyGivesTheSameHeadAndMergesTwoArchives(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := troubled(t)
		f, backup := newArchive(t, place, w.roots(), w.bundles[1], w.bundles[0]), newArchive(t, place, w.roots())
		head := f.wantSound(2, "").Head
		if copied := f.copyTo(backup, types.CopyOptions{}); copied.Added != 2 || !copied.Complete() || copied.FromHead != head || copied.ToHead != head {
			t.Errorf("got %+v", copied)
		}
		before := backup.bytes()
		if copied := f.copyTo(backup, types.CopyOptions{}); copied.Added != 0 || copied.Already != 2 || !bytes.Equal(backup.bytes(), before) {
			t.Errorf("a second copy gave %+v, or changed the file", copied)
		}
		if copied := newArchive(t, place, w.roots(), w.bundles[2], w.bundles[0]).copyTo(backup, types.CopyOptions{}); copied.Added != 1 || copied.Already != 1 {
			t.Errorf("the merge gave %+v", copied)
		}
		backup.wantSound(3, head)
		backup.wantBundles([]string{w.bundles[1], w.bundles[0], w.bundles[2]})
	})
}

func TestCopyFindsAForkBetweenTwoArchives(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		ours := newArchive(t, place, historyRoots(), corpus("history/second"+bundle.Extension))
		theirs := newArchive(t, place, historyRoots(), corpus("history/fork"+bundle.Extension))
		if copied := theirs.copyTo(ours, types.CopyOptions{}); copied.Diverging != 1 || ours.wantSound(2, "").Verdict() != types.Flagged {
			t.Errorf("got %+v", copied)
		}
	})
}

func TestCopyCarriesOnPastDamage(t *testing.T) {
	thorough(t)
	w := troubled(t)
	good := newFile(t, w.roots(), w.bundles...)
	for name, c := range map[string]struct {
		damage        string
		taken         []string
		left, missing int
	}{
		"one agreement's reports": {"UPDATE pieces SET frame = x'00' WHERE digest IN (SELECT base FROM pieces WHERE kind = 1)", w.bundles[2:], 2, 0},
		"a manifest":              {"UPDATE pieces SET frame = x'00' WHERE id = (SELECT min(id) FROM pieces WHERE kind = 2)", w.bundles[2:], 2, 0},
		"every derived row":       {"DELETE FROM summaries; DELETE FROM details; DELETE FROM subjects; DELETE FROM pieces WHERE kind = 3", w.bundles, 0, 0},
		"both rows of a link":     {"DELETE FROM imports WHERE number = 2; DELETE FROM summaries WHERE number = 2", w.bundles, 0, 0},
		"both rows of the last":   {"DELETE FROM imports WHERE number = 3; DELETE FROM summaries WHERE number = 3", w.bundles, 0, 0},
		"a whole import": {"DELETE FROM pieces WHERE kind = 2 AND digest = (SELECT snapshot FROM imports WHERE number = 2);" +
			"DELETE FROM imports WHERE number = 2; DELETE FROM summaries WHERE number = 2", []string{w.bundles[0], w.bundles[2]}, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f, rescue := good.clone(t), newFile(t, w.roots())
			f.tamper(c.damage)
			if copied := f.copyTo(rescue, types.CopyOptions{}); len(copied.Left) != c.left || copied.Missing != c.missing {
				t.Errorf("got %+v", copied)
			}
			rescue.wantSound(len(c.taken), "")
			rescue.wantBundles(c.taken)
		})
	}
}

func TestCopyDoesNotRepeatForgedFigures(t *testing.T) {
	thorough(t)
	w := troubled(t)
	f, rescue := newFile(t, w.roots(), w.bundles...), newFile(t, w.roots())
	head := f.wantSound(3, "").Head
	forge(f, "retention = 'exceeded'", func(s *storage.Summary) { s.Retention = "within" })
	f.copyTo(rescue, types.CopyOptions{})
	rescue.wantSound(3, head)
}

func TestCopyRecoversAllWithAnyIndexPageOrMetaZeroed(t *testing.T) {
	thorough(t)
	n := newNightly(t, 3, march)
	n.night(3)
	n.night(3)
	n.stampBeside(n.bundles[0])
	current := newFile(t, n.roots(), n.bundles...)
	for name, good := range map[string]file{"format 2": current, "format 1": frozen(t, "format1.db")} {
		before, data := good.check(types.CheckOptions{}), good.bytes()
		pages := column[int](good, "SELECT pageno FROM dbstat WHERE name = 'meta' OR name IN (SELECT name FROM sqlite_schema WHERE type = 'index')")
		if len(pages) < 4 {
			t.Fatalf("%s has only the pages %v", name, pages)
		}
		for _, page := range rounds.Sample(3, pages) {
			t.Run(fmt.Sprint(name, " page ", page), func(t *testing.T) {
				const pageSize = 4096
				f, rescue, damaged := good.clone(t), newFile(t, good.roots), bytes.Clone(data)
				clear(damaged[(page-1)*pageSize : page*pageSize])
				ok(t, os.WriteFile(f.path, damaged, 0o666))
				copied := f.copyTo(rescue, types.CopyOptions{})
				if !copied.Complete() || copied.ToHead != before.Head || len(copied.Damage) == 0 || copied.Stamps != before.Totals.Stamped {
					t.Errorf("got %+v", copied)
				}
				rescue.wantSound(before.Imports, before.Head)
			})
		}
	}
}

func TestUntrustedSnapshotsAreCopiedOnlyOnRequestAndNeverListedAsSound(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := troubled(t)
		f := newArchive(t, place, w.roots(), w.bundles...)
		head := f.wantSound(3, "").Head
		f.roots = w.revoking("service")
		target := newArchive(t, place, f.roots)
		if copied := f.copyTo(target, types.CopyOptions{}); copied.Added != 0 || len(copied.Left) != 3 || copied.Left[0].Status != types.StatusUntrusted {
			t.Errorf("got %+v", copied)
		}
		if copied := f.copyTo(target, types.CopyOptions{KeepUntrusted: true}); copied.Untrusted != 3 || !copied.Complete() || copied.ToHead != head {
			t.Errorf("got %+v", copied)
		}
		if got := statuses(target.check(types.CheckOptions{})); got != "untrusted untrusted untrusted" {
			t.Errorf("got %s", got)
		}
		ok(t, target.use(func(a *Archive) error {
			return a.everySnapshot(t.Context(), f.roots, func(listed types.Listed) error {
				if listed.Trust != types.Untrusted || *listed.Retention != types.RetentionUntrusted {
					t.Errorf("got %+v", listed)
				}
				return nil
			})
		}))
		target.roots = w.roots()
		target.wantSound(3, head)
	})
}

func TestCopyIsIncompleteIfStampsOrLastImportsAreGone(t *testing.T) {
	thorough(t)
	w := troubled(t)
	authority := w.authority()
	good := newFile(t, w.roots(), w.bundles...)
	must(good.stampBy(authority))
	for _, damage := range []string{
		"UPDATE stamps SET leaf = 5 WHERE id = 3",
		"DELETE FROM stamps WHERE id = 2",
		"DELETE FROM stamps",
		"DELETE FROM pieces WHERE kind = 2 AND digest = (SELECT snapshot FROM imports WHERE number = 3);" +
			"DELETE FROM imports WHERE number = 3; DELETE FROM summaries WHERE number = 3",
	} {
		f := good.clone(t)
		f.tamper(damage)
		copied := f.copyTo(newFile(t, f.roots), types.CopyOptions{})
		if copied.Complete() || len(copied.Damage) == 0 || f.check(types.CheckOptions{}).Intact() {
			t.Errorf("%s: got %+v, or the check passed", damage, copied)
		}
	}

	f := good.clone(t)
	f.tamper("DELETE FROM stamps WHERE id = 2")
	if f.check(types.CheckOptions{Part: 2, Parts: 2}).Intact() {
		t.Error("a part of the rota passed")
	}
	good.copyTo(f, types.CopyOptions{})
	if !must(f.try(w.bundles[0], types.ImportOptions{Repair: true})).Repaired || f.wantSound(3, "").Totals.Stamped != 3 {
		t.Error("the backup did not bring the stamp back")
	}
}

func TestCopySaysWhenDamageInTheTargetMayHideAFork(t *testing.T) {
	thorough(t)
	ours := newFile(t, historyRoots(), corpus("history/second"+bundle.Extension))
	ours.tamper("DELETE FROM pieces WHERE kind = 2")
	theirs := newFile(t, historyRoots(), corpus("history/fork"+bundle.Extension))
	if copied := theirs.copyTo(ours, types.CopyOptions{}); copied.Added != 1 || copied.Uncompared != 1 || copied.Complete() {
		t.Errorf("got %+v", copied)
	}
}
