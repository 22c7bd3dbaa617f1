package archive

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// revoking returns the world's trust, with one of its keys revoked.
func (w *world) revoking(key string) *trust.Roots {
	private := must(keyfile.Private(filepath.Join(w.dir, key+".pem")))
	text := strings.TrimSuffix(strings.TrimSpace(string(must(os.ReadFile(w.trustFile())))), "}")
	thumbprint := must(wire.JWKOf(&private.PublicKey)).Thumbprint()
	return must(trust.Parse(fmt.Appendf(nil, `%s,"revoked_keys":[%s]}`, text, wire.Encode(thumbprint))))
}

func TestLostTrustIsNotDamageAndHidesNone(t *testing.T) {
	thorough(t)
	w := troubled(t)
	good := newFile(t, w.roots(), w.bundles...)
	for name, c := range map[string]struct {
		roots *trust.Roots
		code  wire.Code
	}{
		"service key": {w.revoking("service"), wire.RevokedKey}, "agent key": {w.revoking("agent"), wire.RevokedKey},
		"origin": {new(trust.Roots), wire.UntrustedAuthority},
	} {
		t.Run(name, func(t *testing.T) {
			f := good.clone(t)
			known := []string{f.wantSound(3, "").Snapshots[1].SnapshotID}
			f.roots = c.roots
			report := f.check(types.CheckOptions{Known: known})
			first, second := report.Snapshots[0], report.Snapshots[1]
			if !report.Intact() || statuses(report) != "untrusted untrusted untrusted" || first.Faults[0].Code != c.code || first.Known || !second.Known {
				t.Fatalf("got %+v", report)
			}
			forge(f, "retention = 'exceeded'", func(s *storage.Summary) { s.Retention = "within" })
			forge(f, "kind = 1", func(b *storage.Blob) { b.Frame = []byte{0} })
			if report := f.check(types.CheckOptions{Known: known}); statuses(report) != "untrusted damaged damaged" || report.Snapshots[1].Known {
				t.Errorf("got %+v", report)
			}
		})
	}
}

func TestPartyTrustFollowsTodaysTrustFile(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := troubled(t)
		f := newArchive(t, place, w.roots(), w.bundles...)
		pinned := must(trust.Load(corpus("cases/pinned-parties.trust.json")))
		for _, c := range []struct {
			f     file
			roots *trust.Roots
			want  string
		}{
			{f, nil, "service_attested"}, {f, w.roots(), "service_attested"}, {f, w.revoking("agent"), "untrusted"},
			{f, pinned, "untrusted"}, // it pins another key for a party of that name
			{newArchive(t, place, pinned, corpus("cases/pinned-parties.odexa.tar.zst")), pinned, "pinned"},
		} {
			ok(t, c.f.use(func(a *Archive) error {
				if got := must(a.agreements(t.Context(), c.roots))[0].Parties[0]; got != (types.Party{ID: "agent", Role: "agent", Trust: c.want}) {
					t.Errorf("got %v, want %s", got, c.want)
				}
				return nil
			}))
		}
	})
}

func TestOnlyUnfinishedAgreementsGoStale(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "storage-free", time.Now().Add(-10*day))
		short := fixtures.Terms{Access: time.Hour, Use: day}
		for name, ends := range map[string]int{"ended": 1, "ended twice": 2, "open": 0, "silent before the end": 1, "in use": 1, "in use, fresh": 1} {
			terms := short
			if strings.HasPrefix(name, "in use") {
				terms = fixtures.Terms{}
			}
			a := w.Agree(strings.ReplaceAll(name, " ", "-"), terms)
			write := a.Write("", nil)
			a.Send(write, a.Start(write))
			for range ends {
				a.Send(a.End(write))
			}
		}
		w.export("silent-before-the-end")
		w.export("ended")
		w.Wait(2 * day)
		for _, id := range []string{"ended", "ended-twice", "open", "in-use", "in-use,-fresh"} {
			w.export(id)
		}
		w.Wait(7 * day)
		w.export("in-use,-fresh")
		f := newArchive(t, place, w.roots(), w.bundles...)
		for maxAge, want := range map[time.Duration][]string{0: nil, 2 * day: {"in-use", "silent-before-the-end"}, 9 * day: {"silent-before-the-end"}} {
			var stale []string
			for _, checked := range f.check(types.CheckOptions{MaxAge: maxAge}).Snapshots {
				if checked.Stale {
					stale = append(stale, checked.Recorded.AgreementID)
				}
			}
			if !slices.Equal(stale, want) {
				t.Errorf("after %v got %q, want %q", maxAge, stale, want)
			}
		}
		// No later snapshot of an agreement can be imported once its agent's key is revoked.
		f.roots = w.revoking("agent")
		for _, checked := range f.check(types.CheckOptions{MaxAge: 9 * day}).Snapshots {
			if silent := checked.Recorded.AgreementID == "silent-before-the-end"; checked.Stale != silent {
				t.Errorf("untrusted, got %+v", checked)
			} else if silent && slices.ContainsFunc(
				f.check(types.CheckOptions{MaxAge: 9 * day, Known: []string{checked.SnapshotID}}).Snapshots,
				func(c types.Checked) bool { return c.Stale },
			) {
				t.Error("it stayed stale once its lost trust was acknowledged")
			}
		}
	})
}

func withStore(path string, do func(*sql.DB)) {
	db := must(sqlite.Open(path, sqlite.Options{Access: sqlite.ReadWrite}))
	defer db.Close()
	do(db)
}

// exportWith is an export by a provider who first rewrites a copy of the store.
func (w *world) exportWith(statement, agreement string, at time.Time) string {
	path := filepath.Join(w.t.TempDir(), "store.db")
	withStore(filepath.Join(w.dir, "store.db"), func(db *sql.DB) { must(db.Exec("VACUUM INTO ?", path)) })
	withStore(path, func(db *sql.DB) {
		var drops string
		ok(w.t, db.QueryRow("SELECT coalesce(group_concat('DROP TRIGGER ' || name || ';', ''), '') FROM sqlite_schema WHERE type = 'trigger'").Scan(&drops))
		must(db.Exec(drops + statement))
	})
	store := must(bundle.OpenStore(w.t.Context(), path))
	defer store.Close()
	out := must(os.Create(path + bundle.Extension))
	defer out.Close()
	must(store.Build(w.t.Context(), out, agreement, must(keyfile.Private(filepath.Join(w.dir, "service.pem"))), bundle.BuildOptions{At: at}))
	return out.Name()
}

func TestAcknowledgedForkStaysGreenUntilTheNextRewrite(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "free", march)
		a := w.Agree("one", fixtures.Terms{})
		a.Deliver()
		a.Deliver()
		a.Send(a.Retrieve())
		honest := w.export("one")
		rename := func(to string) string { return "UPDATE admissions SET request_id = '" + to + "' WHERE sequence = 2" }
		forked := w.exportWith(rename("b"), "one", march.Add(day))
		carriedOn := w.exportWith(rename("b"), "one", march.Add(2*day))
		again := w.exportWith(rename("c"), "one", march.Add(3*day))

		f := newArchive(t, place, w.roots())
		var ids []string
		for _, path := range []string{honest, forked, carriedOn} {
			ids = append(ids, f.add(path).Evidence.SnapshotID())
		}
		open := func(known ...string) (pairs []string) {
			for _, checked := range f.check(types.CheckOptions{Known: known}).Snapshots {
				for _, d := range checked.Divergences {
					if !d.Known {
						pairs = append(pairs, fmt.Sprintf("%d-%d %s %s:%d",
							slices.Index(ids, d.Earlier), slices.Index(ids, d.Later), d.Relation, d.Member, d.Line))
					}
				}
			}
			return pairs
		}
		if got := open(); !slices.Equal(got, []string{"0-1 fork admissions/000001.jsonl:2"}) {
			t.Errorf("got %q", got)
		}
		if got := open(ids[0]); len(got) != 1 {
			t.Errorf("an id from before the fork excused it: %q", got)
		}
		if reversed := newArchive(t, place, w.roots(), forked, honest).check(types.CheckOptions{Known: ids[:1]}); !reversed.Snapshots[1].Divergences[0].Known {
			t.Errorf("the id whose import showed the fork did not excuse it: %+v", reversed)
		}
		for _, id := range ids[1:] {
			if got, imported := open(id), must(f.try(carriedOn, types.ImportOptions{Known: []string{id}})); len(got) > 0 || !imported.Divergences[0].Known {
				t.Errorf("with %s known, got %q and %+v", id, got, imported.Divergences)
			}
		}
		imported := must(f.try(again, types.ImportOptions{Known: ids}))
		ids = append(ids, imported.Evidence.SnapshotID())
		if got := open(ids[:3]...); !slices.Equal(got, []string{
			"0-3 fork admissions/000001.jsonl:2", "2-3 fork admissions/000001.jsonl:2",
		}) || len(imported.Divergences) != 3 || imported.Divergences[0].Known {
			t.Errorf("a second rewrite gave %q and %+v", got, imported.Divergences)
		}
	})
}

func TestLineSignedAnewIsNoFork(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "free", march)
		a := w.Agree("one", fixtures.Terms{})
		a.Send(a.Retrieve())
		first := w.export("one")
		var intake string
		withStore(filepath.Join(w.dir, "store.db"), func(db *sql.DB) { ok(t, db.QueryRow("SELECT intake FROM intakes").Scan(&intake)) })
		second := w.exportWith("UPDATE intakes SET intake = '"+otherSignature(intake)+"'", "one", march.Add(day))
		if imported := newArchive(t, place, w.roots(), first).add(second); imported.Compared != 1 || len(imported.Divergences) > 0 {
			t.Errorf("got %+v", imported)
		}
	})
}

func TestOneOfferUnderTwoAgreementIDsIsAFork(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "free", march)
		w.Agree("one", fixtures.Terms{})
		w.Agree("other", fixtures.Terms{})
		w.export("one")
		w.export("other")
		var token string
		withStore(filepath.Join(w.dir, "store.db"), func(db *sql.DB) {
			ok(t, db.QueryRow("SELECT receipt FROM agreements WHERE agreement_id = 'one'").Scan(&token))
		})
		receipt := must(wire.ParseSigned[wire.Receipt](token))
		receipt.Body.AgreementID = "renamed"
		signer := wire.Signer{Kid: receipt.Kid, Key: must(keyfile.Private(filepath.Join(w.dir, "service.pem")))}
		token = must(signer.SignPayload(wire.KindReceipt, wire.Encode(receipt.Body)))
		renamed := w.exportWith("UPDATE agreements SET agreement_id = 'renamed', receipt = '"+token+"' WHERE agreement_id = 'one'", "renamed", march.Add(day))

		f := newArchive(t, place, w.roots(), w.bundles...)
		imported := f.add(renamed)
		if len(imported.Divergences) != 1 || imported.Divergences[0].Member != wire.ReceiptPath ||
			!slices.Equal(f.check(types.CheckOptions{}).Snapshots[1].Divergences, imported.Divergences) {
			t.Errorf("got %+v", imported)
		}
		var listed []string
		ok(t, f.use(func(a *Archive) error {
			return a.allConflicts(t.Context(), func(c types.Conflicts) error { listed = append(listed, c.AgreementID); return nil })
		}))
		if !slices.Equal(listed, []string{"one", "renamed"}) {
			t.Errorf("conflicts are listed for %q", listed)
		}

		// Each is the proof of the other's fork, so they are discarded together or not at all.
		settled := f.settleAll()
		if alone := f.disposals(types.Filter{AgreementID: "one"}, settled); alone[0].Obstacle == "" {
			t.Errorf("got %+v", alone)
		}
		for _, d := range f.disposals(types.Filter{}, settled) {
			if d.Obstacle != "" {
				t.Errorf("got %+v", d)
			}
		}
	})
}
