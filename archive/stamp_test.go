package archive

import (
	"bytes"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func (f file) stampBy(authority *localtsa.Authority) (stamped *types.Stamped, err error) {
	server := httptest.NewServer(authority)
	defer server.Close()
	err = f.use(func(a *Archive) (err error) {
		stamped, err = a.Stamp(f.t.Context(), stamp.Authority{URL: server.URL}, f.roots)
		return err
	})
	return stamped, err
}

// stampedPair exports a snapshot, and verifies it with the stamp that comes with it.
func (f file) stampedPair(id string) (manifest string, exported *types.Exported) {
	f.t.Helper()
	var packed bytes.Buffer
	ok(f.t, f.use(func(a *Archive) (err error) {
		exported, err = a.Export(f.t.Context(), id, &packed, types.ExportOptions{Roots: f.roots})
		return err
	}))
	options := verify.Options{Stamps: verify.StampsOf(exported.Stamp)}
	_, err := verify.Bundle(f.t.Context(), bundle.NewReader(bytes.NewReader(packed.Bytes())), f.roots, options)
	ok(f.t, err)
	return contents(bundle.NewReader(&packed))[1], exported
}

func TestOneRequestStampsWhatHasNoTrustedStamp(t *testing.T) {
	thorough(t)
	n := newNightly(t, 7, march)
	n.night(7)
	n.stampBeside(n.bundles[3])
	authority := n.authority()
	f := newFile(t, n.roots(), n.bundles...)
	head := f.wantSound(7, "").Head
	if stamped := must(f.stampBy(authority)); stamped.Stamped != 6 || stamped.Already != 1 || authority.Requests() != 1 {
		t.Errorf("got %+v after %d requests", stamped, authority.Requests())
	}
	if stamped := must(f.stampBy(authority)); stamped.Stamped != 0 || stamped.Already != 7 || authority.Requests() != 1 {
		t.Errorf("with nothing to stamp, got %+v after %d requests", stamped, authority.Requests())
	}
	if tokens := column[[]byte](f, "SELECT DISTINCT token FROM stamps"); len(tokens) != 2 {
		t.Errorf("the archive has %d tokens", len(tokens))
	}
	backup := newFile(t, f.roots)
	if copied := f.copyTo(backup, types.CopyOptions{}); copied.Stamps != 7 {
		t.Errorf("got %+v", copied)
	}
	for _, archive := range []file{f, backup} {
		report := archive.wantSound(7, head)
		if report.Head == head || report.Head != f.wantSound(7, "").Head || report.Totals.Stamped != 7 {
			t.Errorf("got %+v", report)
		}
		for _, checked := range report.Snapshots {
			if _, exported := archive.stampedPair(checked.SnapshotID); !exported.StampedAt.Equal(*checked.StampedAt) {
				t.Errorf("the export is stamped %v, and the check says %v", exported.StampedAt, checked.StampedAt)
			}
		}
	}

	// An authority that is no longer pinned has stamped nothing.
	successor := must(localtsa.New("successor"))
	ok(t, trust.Edit(n.trustFile(), func(editor *trust.Editor) error {
		must(editor.UnpinTimestampAuthority(wire.DigestOf(authority.Certificate().Raw).String()))
		must(editor.PinTimestampAuthority(successor.Certificate()))
		return nil
	}))
	f.roots = n.roots()
	if f.wantSound(7, head).Totals.Stamped != 0 || must(f.stampBy(successor)).Stamped != 7 {
		t.Error("stamps of an unpinned authority counted")
	}
	if copied := f.copyTo(backup, types.CopyOptions{}); copied.Stamps != 7 || copied.Added != 0 {
		t.Errorf("later stamps of snapshots that were there gave %+v", copied)
	}
}

func TestAWrongReplyLeavesTheArchiveAsItWas(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := troubled(t)
		w.authority()
		f := newArchive(t, place, w.roots(), w.bundles...)
		before := f.bytes()
		if stamped, err := f.stampBy(must(localtsa.New("stranger"))); stamped != nil || err == nil || !bytes.Equal(f.bytes(), before) {
			t.Errorf("got %+v and %v, or the file changed", stamped, err)
		}
	})
}

func TestAForgedStampIsDamage(t *testing.T) {
	thorough(t)
	w := troubled(t)
	authority := w.authority()
	good := newFile(t, w.roots(), w.bundles[:2]...)
	must(good.stampBy(authority))
	good.add(w.bundles[2])
	for name, change := range map[string]func(*storage.Stamp){
		"moved to a later snapshot": func(s *storage.Stamp) { s.Number = 3 },
		"another leaf":              func(s *storage.Stamp) { s.Leaf = 0 },
		"no such leaf":              func(s *storage.Stamp) { s.Leaf = 2 },
		"as if it were whole":       func(s *storage.Stamp) { s.Leaf = storage.WholeStamp },
		"another token":             func(s *storage.Stamp) { s.Token = s.Proof },
	} {
		f := good.clone(t)
		forge(f, "true", change)
		if report := f.check(types.CheckOptions{}); report.Intact() || report.Totals.Stamped != 1 {
			t.Errorf("%s: got %+v", name, report)
		}
		if copied := f.copyTo(newFile(t, f.roots), types.CopyOptions{}); copied.Added != 3 || copied.Stamps != 1 || copied.Complete() {
			t.Errorf("%s: the copy gave %+v", name, copied)
		}
	}
}

// signedAnew writes a bundle again, under its manifest's other signature.
func signedAnew(t testing.TB, path string) (newPath, manifest string) {
	src := must(bundle.Open(path))
	defer src.Close()
	members := contents(src)
	members[1] = otherSignature(members[1])
	var packed bytes.Buffer
	packer := must(container.NewWriter(&packed))
	for member := range slices.Chunk(members, 2) {
		ok(t, packer.Add(member[0], []byte(member[1])))
	}
	ok(t, packer.Close())
	newPath = filepath.Join(t.TempDir(), "anew"+bundle.Extension)
	ok(t, os.WriteFile(newPath, packed.Bytes(), 0o666))
	return newPath, members[1]
}

func TestExportGivesTheEarliestStampWithTheSignatureItCovers(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := troubled(t)
		anew, manifest := signedAnew(t, w.bundles[0])
		early := march.Add(4 * day)
		w.authority().SetTime(early)
		w.stampBeside(anew)
		w.authority().SetTime(early.Add(day))
		w.stampBeside(w.bundles[0])
		for _, order := range [][]string{{w.bundles[0], anew}, {anew, w.bundles[0]}} {
			f, backup := newArchive(t, place, w.roots(), order[0]), newArchive(t, place, w.roots())
			imported := f.add(order[1])
			if imported.Added || imported.Repaired || imported.Stamps != 1 || f.add(order[1]).Stamps != 0 {
				t.Errorf("got %+v", imported)
			}
			f.copyTo(backup, types.CopyOptions{})
			for _, archive := range []file{f, backup} {
				got, exported := archive.stampedPair(imported.Evidence.SnapshotID())
				if got != manifest || !exported.StampedAt.Equal(early) || !archive.wantSound(1, "").Snapshots[0].StampedAt.Equal(early) {
					t.Errorf("the export is stamped %v, or has the other signature", exported.StampedAt)
				}
			}
		}
	})
}

// stolen returns the world's trust, with one of its keys lost at a time.
func (w *world) stolen(key string, since time.Time) *trust.Roots {
	private := must(keyfile.Private(filepath.Join(w.dir, key+".pem")))
	path := filepath.Join(w.t.TempDir(), "trust.json")
	ok(w.t, os.WriteFile(path, must(os.ReadFile(w.trustFile())), 0o666))
	ok(w.t, trust.Edit(path, func(editor *trust.Editor) error {
		_, err := editor.RevokeSince(must(wire.JWKOf(&private.PublicKey)).Thumbprint().String(), since)
		return err
	}))
	return must(trust.Load(path))
}

func TestAStolenKeyVoidsOnlyWhatCameAfterAndSummariesFallBack(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		n := newNightly(t, 3, march)
		for _, path := range n.night(2) {
			n.authority().SetTime(march.Add(day + time.Hour))
			n.stampBeside(path)
		}
		n.night(1)
		n.Wait(day)
		n.export("a2")
		f := newArchive(t, place, n.roots(), n.bundles...)
		theft := march.Add(day + 12*time.Hour)

		for key, c := range map[string]struct {
			statuses string
			impact   query.Impact
		}{
			// a2's reports are older than the theft on the service's word, but its manifest is not.
			"agent":   {"sound untrusted sound sound", query.Impact{Snapshots: 4, Agreements: 3, Falling: 1, FallingBack: 1}},
			"service": {"sound untrusted sound untrusted", query.Impact{Snapshots: 4, Agreements: 3, Falling: 2, FallingBack: 1, Lost: 1}},
		} {
			after := f.clone(t)
			after.roots = n.stolen(key, theft)
			report := after.check(types.CheckOptions{})
			if statuses(report) != c.statuses || !report.Intact() {
				t.Errorf("%s: got %+v", key, report)
			}
			ok(t, after.use(func(a *Archive) error {
				if got := must(query.ImpactOf(t.Context(), a.backend, f.roots, after.roots)); !reflect.DeepEqual(withoutBreaches(got), c.impact) {
					t.Errorf("%s: the impact is %+v", key, got)
				}
				agreements := must(a.agreements(t.Context(), after.roots))
				if first := agreements[0]; !first.FellBack() || first.Import != 1 || agreements[1].FellBack() {
					t.Errorf("%s: got %+v", key, agreements)
				}
				for _, checked := range report.Snapshots {
					_, err := a.Evidence(t.Context(), checked.SnapshotID, after.roots, verify.Options{})
					if (err == nil) != (checked.Status == types.StatusSound) {
						t.Errorf("%s: the check says %s, and the verifier %v", key, checked.Status, err)
					}
				}
				return nil
			}))
		}
	})
}

// withoutBreaches leaves out the breaches, which have a test of their own.
func withoutBreaches(impact query.Impact) query.Impact {
	impact.BreachesLeaving, impact.BreachesEntering, impact.Leaving = 0, 0, nil
	return impact
}
