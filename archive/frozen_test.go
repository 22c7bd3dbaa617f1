package archive

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
	"github.com/odexaevidence/odexa-evidence/metrics"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func TestFrozenArchiveOpensChecksAndGrows(t *testing.T) {
	t.Parallel()
	const dir, head = "../fixtures/archive/", "sha256:5552febc04792f029e8c71ed81c1252e35c69e4c8a11892107a4c67928759ea8"
	f := file{path: dir + "format1.db", roots: must(trust.Load(dir + "trust.json"))}.clone(t)
	report := f.wantSound(4, head)
	d := report.Snapshots[2].Divergences
	if report.Head != head || len(d) != 1 || d[0].Relation != verify.Rollback || d[0].Line != 7 {
		t.Errorf("got %+v", report)
	}
	for _, checked := range report.Snapshots {
		f.wantExport(checked.SnapshotID)
	}
	imported := f.add(dir + "next" + bundle.Extension)
	if !imported.Added || imported.Repaired || imported.Compared != 1 {
		t.Errorf("got %+v", imported)
	}
	f.wantSound(5, head)
}

func (f file) wantExport(id string) {
	got := must(verify.Bundle(f.t.Context(), must(f.export(id)), f.roots, verify.Options{})).SnapshotID()
	if got != id {
		f.t.Errorf("the export of %s is %s", id, got)
	}
}

func TestEveryProfileKeepsItsSnapshotIDFromStoreToExport(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		roots, key := must(trust.Load(corpus("stores/trust.json"))), must(keyfile.Private(corpus("stores/service-test-key.pem")))
		for _, name := range []string{"free", "paid", "storage-free", "storage-paid"} {
			f := newArchive(t, place, roots)
			store := must(bundle.OpenStore(t.Context(), file{path: corpus("stores/" + name + ".db")}.clone(t).path))
			defer store.Close()
			for _, agreement := range []string{"plain", "with-assets"} {
				var packed bytes.Buffer
				id := must(store.Build(t.Context(), &packed, agreement, key, bundle.BuildOptions{At: time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)}))
				ok(t, f.use(func(a *Archive) error {
					_, err := a.importOne(t.Context(), bundle.NewReader(&packed), roots, types.ImportOptions{})
					return err
				}))
				f.wantExport(id)
			}
			f.wantSound(2, "")
		}
	})
}

// frozen returns a copy of a frozen archive.
func frozen(t testing.TB, name string) file {
	const dir = "../fixtures/archive/"
	return file{path: dir + name, roots: must(trust.Load(dir + "trust.json"))}.clone(t)
}

func TestFrozenArchivesOfFormat2OpenCheckAndGrow(t *testing.T) {
	t.Parallel()
	frozen(t, "upgraded.db").wantSound(5, "sha256:880b305e1962eb9a573427c11f8bc42bd457a688ed35e3468ccd1fbfa3f2664b")

	const dir, head = "../fixtures/archive/format2/", "sha256:3377834e46e0934412b1c4e4ea7be92cb72cfce58ef3e2c13dae6abfa2b80a1f"
	f := file{path: dir + "archive.db", roots: must(trust.Load(dir + "trust.json"))}.clone(t)
	report := f.wantSound(4, head)
	want := (types.Totals{Agreements: 2, Snapshots: 4, Flagged: 1, Stamped: 3})
	if report.Totals != want || report.SetAside != 1 {
		t.Errorf("got %+v", report)
	}
	for _, checked := range report.Snapshots {
		f.wantExport(checked.SnapshotID)
		if checked.StampedAt != nil {
			f.stampedPair(checked.SnapshotID)
		}
	}
	imported := f.add(dir + "next" + bundle.Extension)
	if !imported.Added || imported.Repaired || imported.Compared != 1 {
		t.Errorf("got %+v", imported)
	}
	f.wantSound(5, head)
}

func TestFrozenArchivesWithADiscardOpenCheckAndGrow(t *testing.T) {
	t.Parallel()
	const dir = "../fixtures/archive/format3/"
	roots, decisions := must(trust.Load(dir+"trust.json")), must(ReadDecisions(dir+"known.txt"))
	heads := strings.Fields(string(must(os.ReadFile(dir + "heads.txt"))))
	bucket, objects := s3test.New(s3test.Plain), os.DirFS("../fixtures/archive/bucket2")
	for _, key := range must(fs.Glob(objects, "*/*")) {
		bucket.Put(key, must(fs.ReadFile(objects, key)))
	}
	inFile := file{path: dir + "archive.db", roots: roots}.clone(t)
	for _, f := range []file{inFile, {t: t, path: bucket.URL(), roots: roots}} {
		f.wantIntactUnder(decisions, 2, 3, heads...)
		report := f.check(types.CheckOptions{Decisions: decisions})
		if report.Head != heads[len(heads)-1] || report.Totals.Renewed != 2 || report.Shipments.Verified != 2 {
			t.Errorf("got %+v", report)
		}
		for _, checked := range report.Snapshots {
			f.stampedPair(checked.SnapshotID)
		}
		if total := must(f.totalUnder(decisions)); total.Answer != metrics.AnswerWithin || total.Discarded != 1 {
			t.Errorf("got %+v", total)
		}
		got := f.takeInbox(dir+"inbox", types.ImportOptions{Decisions: decisions})
		if got.Added != 1 || got.Discarded != 1 {
			t.Errorf("got %+v", got)
		}
		f.wantIntactUnder(decisions, 3, 3, report.Head)
	}
}

func TestAnAgreementIsDiscardedFromAnArchiveOfAnEarlierFormat(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"format1.db", "format2/archive.db"} {
		old := frozen(t, name)
		old.roots = must(trust.Load(filepath.Join("../fixtures/archive", filepath.Dir(name), "trust.json")))
		settled := old.settleAll()
		for _, d := range old.disposals(types.Filter{}, settled) {
			options := types.CopyOptions{Decisions: append(slices.Clip(settled), byLegal(d.Decide(types.Discard)))}
			disposed := newFile(t, old.roots)
			if copied := old.copyTo(disposed, options); !copied.Complete() || copied.Flagged() {
				t.Errorf("got %+v", copied)
			}
			disposed.wantIntactUnder(options.Decisions, 4-len(d.SnapshotIDs), len(d.SnapshotIDs), old.head())
		}
	}
}
