package archive

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/pack"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

var (
	acme  = fixtures.Terms{Principal: "urn:org:acme", Client: "acme-crawler", Agent: "acme-agent"}
	rival = fixtures.Terms{Principal: "urn:org:rival", Client: "rival-crawler", Agent: "rival-agent"}
)

// keepFor plays one copy from its making to its end.
func (w *world) keepFor(a *fixtures.Agreement, held time.Duration) {
	write := a.Write("", nil)
	a.Send(write, a.Start(write))
	w.Wait(held)
	a.Send(a.End(write))
}

func (w *world) editTrust(change func(*trust.Editor) (bool, error)) {
	ok(w.t, trust.Edit(w.trustFile(), func(editor *trust.Editor) error {
		_, err := change(editor)
		return err
	}))
}

// pinAgent returns the key's thumbprint.
func (w *world) pinAgent(terms fixtures.Terms) string {
	key := must(keyfile.Private(filepath.Join(w.dir, terms.Agent+".pem")))
	w.editTrust(func(e *trust.Editor) (bool, error) {
		return e.PinParty("https://news.example", terms.Agent, &key.PublicKey)
	})
	w.editTrust(func(e *trust.Editor) (bool, error) {
		return e.PinPrincipal("https://news.example", terms.Agent, terms.Principal)
	})
	return must(wire.JWKOf(&key.PublicKey)).Thumbprint().String()
}

func (f file) pack(principal string, roots *trust.Roots) (dir string, made *pack.Pack, err error) {
	return f.packOnly(types.Filter{PrincipalID: principal}, roots)
}

func (f file) packOnly(filter types.Filter, roots *trust.Roots) (dir string, made *pack.Pack, err error) {
	dir = filepath.Join(f.t.TempDir(), "pack")
	err = f.use(func(a *Archive) (err error) {
		made, err = pack.Write(f.t.Context(), a.backend, dir, pack.Options{Roots: roots, Filter: filter})
		return err
	})
	if left := must(os.ReadDir(filepath.Dir(dir))); err != nil && len(left) > 0 {
		f.t.Errorf("a pack that failed left %v", left)
	}
	return dir, made, err
}

func textIn(dir, name string) string { return string(must(os.ReadFile(filepath.Join(dir, name)))) }

// wantNowhere searches every file of a pack, and the files within its bundles.
func wantNowhere(t *testing.T, dir string, secrets ...string) {
	t.Helper()
	ok(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text := entry.Name() + string(must(os.ReadFile(path)))
		if strings.HasSuffix(path, bundle.Extension) {
			src := must(bundle.Open(path))
			defer src.Close()
			text += strings.Join(contents(src), "\n")
		}
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				t.Errorf("%s names %s", entry.Name(), secret)
			}
		}
		return nil
	}))
}

func wantIn(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("the page lacks %q", phrase)
		}
	}
}

func TestAPackHasOneCompanyAndSaysWhatTrustLeavesOut(t *testing.T) {
	t.Parallel()
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "storage-free", march)
		clean, theirs := w.Agree(`../CON<b>"x"`, acme), w.Agree("theirs", rival)
		w.keepFor(clean, time.Hour)
		w.keepFor(theirs, time.Hour)
		older := w.export(`../CON<b>"x"`)
		w.authority().SetTime(march.Add(3 * time.Hour))
		w.stampBeside(older)
		w.export("theirs")

		// The agent's key is stolen, and signs again with no stamp to show when.
		w.Wait(10 * time.Hour)
		w.keepFor(clean, time.Hour)
		w.export(`../CON<b>"x"`)
		w.Agree("after-the-theft", acme)
		w.export("after-the-theft")
		f := newArchive(t, place, w.roots(), w.bundles...)
		ownKey, rivalKey := w.pinAgent(acme), w.pinAgent(rival)
		w.editTrust(func(e *trust.Editor) (bool, error) { return e.RevokeSince(ownKey, march.Add(5*time.Hour)) })
		w.editTrust(func(e *trust.Editor) (bool, error) { return e.Revoke(rivalKey) })

		dir, pack, err := f.pack(acme.Principal, w.roots())
		ok(t, err)
		if pack.Agreements != 1 || pack.Bundles != 1 || pack.Fallbacks != 1 || pack.Untrusted != 1 || len(pack.Mentions) > 0 {
			t.Fatalf("got %+v", pack)
		}
		wantNowhere(t, dir, "rival", "theirs", rivalKey, filepath.Dir(dir), f.path, `CON<b>`)
		wantIn(t, textIn(dir, "trust.json"), ownKey, "timestamp_authorities", acme.Agent)
		wantIn(t, textIn(dir, "index.html"), "<strong>Cannot tell.</strong>", "after-the-theft",
			"accepts no snapshot: 1 agreement", "refuses the newest: 1 agreement", "../CON&lt;b&gt;", pack.TrustDigest)

		packed := pack.Snapshots[0]
		if !strings.HasPrefix(packed.Bundle, "bundles/con-b-x-") || packed.Stamp != packed.Bundle+".ers" {
			t.Errorf("got the names %q and %q", packed.Bundle, packed.Stamp)
		}
		wantIn(t, textIn(dir, packed.Report), "<strong>Cannot tell.</strong>", "refuses 1 newer one")
		src := must(bundle.Open(filepath.Join(dir, packed.Bundle)))
		defer src.Close()
		stamps := verify.StampsOf([]byte(textIn(dir, packed.Stamp)))
		evidence := must(verify.Bundle(t.Context(), src, must(trust.Load(filepath.Join(dir, "trust.json"))), verify.Options{Stamps: stamps}))
		if keys := evidence.Dating().CompromisedKeys; len(keys) != 1 || keys[0].RestsOn != verify.RestsOnStamp {
			t.Errorf("the reader sees the compromised keys %+v", keys)
		}

		ok(t, f.use(func(a *Archive) error {
			standing, err := a.Current(t.Context(), w.roots(), packed.AgreementID)
			if err == nil && (standing.SnapshotID != packed.SnapshotID || standing.Doubts != packed.Doubts || standing.Doubts.Refused != 1) {
				t.Errorf("the agreement stands as %+v", standing)
			}
			return err
		}))
		_, narrowed, err := f.packOnly(types.Filter{PrincipalID: acme.Principal, Verdicts: []metrics.Retention{metrics.Exceeded}}, w.roots())
		if err != nil || narrowed.Fallbacks != 1 || narrowed.Untrusted != 1 {
			t.Errorf("a filter of verdicts hid what is in doubt: %+v, %v", narrowed, err)
		}
		if _, _, err := f.pack(rival.Principal, w.roots()); err == nil || !strings.Contains(err.Error(), "accepts no snapshot") {
			t.Errorf("a company with nothing trusted gave %v", err)
		}
	})
}

func TestAPackWithholdsTheSideOfAForkThatIsAnotherCompanys(t *testing.T) {
	t.Parallel()
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		var worlds [2]*world
		for i, terms := range []fixtures.Terms{acme, rival} {
			w := newWorld(t, "storage-free", march)
			worlds[i] = w
			w.keepFor(w.Agree("same", terms), time.Duration(i+1)*time.Hour)
			w.export("same")
		}
		f := newArchive(t, place, worlds[0].roots(), worlds[0].bundles...)
		f.roots = worlds[1].roots()
		f.add(worlds[1].bundles...)

		dir, pack, err := f.pack(acme.Principal, worlds[0].roots())
		ok(t, err)
		if pack.Bundles != 1 || pack.Forks != 1 || pack.Withheld != 1 || pack.Snapshots[1].LeftOut != "other_principal" {
			t.Errorf("got %+v", pack)
		}
		wantNowhere(t, dir, "rival")
		wantIn(t, textIn(dir, "index.html"), "<strong>Cannot tell.</strong>", "an agreement with another company")
	})
}

func TestAPackTellsOfAnotherCompanyInSignedBytes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	// The terms have the word "copies", and "cop" only within it.
	for id, principal := range map[string]string{"own": acme.Principal, "named": "copies", "unnamed": "cop"} {
		w.Agree(id, fixtures.Terms{Principal: principal})
		w.export(id)
	}
	_, pack, err := newFile(t, w.roots(), w.bundles...).pack(acme.Principal, w.roots())
	ok(t, err)
	if !reflect.DeepEqual(pack.Mentions, []string{"copies"}) {
		t.Errorf("got %q", pack.Mentions)
	}
}

func TestAFilterNarrowsAPackAndThePageSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	w.keepFor(w.Agree("late", acme), 9*day)
	w.keepFor(w.Agree("timely", acme), time.Hour)
	w.export("late")
	w.export("timely")
	f := newFile(t, w.roots(), w.bundles...)
	for _, c := range []struct {
		filter            types.Filter
		agreement, phrase string
	}{
		{types.Filter{Verdicts: []metrics.Retention{metrics.Exceeded}}, "late", "verdict is exceeded"},
		{types.Filter{Before: march.Add(day)}, "late", "before 2 Mar 2025"},
		{types.Filter{From: march.Add(9*day + time.Second)}, "timely", "from 10 Mar 2025"},
		{types.Filter{AgreementID: "timely"}, "timely", "only the agreement timely."},
	} {
		c.filter.PrincipalID = acme.Principal
		dir, pack, err := f.packOnly(c.filter, w.roots())
		ok(t, err)
		if len(pack.Snapshots) != 1 || pack.Snapshots[0].AgreementID != c.agreement {
			t.Errorf("%+v gave %+v", c.filter, pack.Snapshots)
		}
		wantIn(t, textIn(dir, "index.html"), "This is a selection", c.phrase)
	}
	dir, _, err := f.pack(acme.Principal, w.roots())
	ok(t, err)
	wantIn(t, textIn(dir, "index.html"), "<strong>Yes.</strong>", "1 of 2 copies went past the deadline")
	if _, _, err := f.pack("", w.roots()); err == nil {
		t.Error("a pack was made of every company")
	}
}

func TestNoPackComesOfADamagedArchive(t *testing.T) {
	t.Parallel()
	w := troubled(t)
	f := newFile(t, w.roots(), w.bundles...)
	f.tamper("DELETE FROM summaries WHERE id = 2")
	_, _, err := f.pack("urn:example:search", w.roots())
	if faults, _ := errors.AsType[verify.Faults](err); len(faults) == 0 || faults[0].Code != Damaged {
		t.Errorf("got %v", err)
	}
}

func TestAPackHoldsTheEarliestStampedProofOfEachFinding(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a := w.Agree("one", acme)
	var stamped []string
	night := func(at time.Duration) {
		stamped = append(stamped, w.export("one"))
		w.authority().SetTime(march.Add(at))
		w.stampBeside(stamped[len(stamped)-1])
	}
	w.keepFor(a, time.Hour)
	night(2 * time.Hour) // shows no finding
	w.keepFor(a, 9*day)
	night(10 * day)
	w.Wait(day)
	night(11 * day) // shows nothing more
	w.Wait(2 * day)
	w.export("one")
	f := newFile(t, w.roots(), w.bundles...)

	dir, pack, err := f.pack(acme.Principal, w.roots())
	ok(t, err)
	if pack.Agreements != 1 || len(pack.Snapshots) != 2 {
		t.Fatalf("got %+v", pack)
	}
	proof := pack.Snapshots[1]
	if !proof.EarlierProof || proof.Counts || textIn(dir, proof.Stamp) != textIn("", stamped[1]+".ers") {
		t.Errorf("the earlier proof is %+v", proof)
	}
	wantIn(t, textIn(dir, "index.html"), "Earlier proof", proof.Bundle, "1 of 2 copies went past the deadline")
}

func TestAPackIsForOnePublisher(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	for _, id := range []string{"ours", "theirs"} {
		w.Agree(id, acme)
		w.export(id)
	}
	f := newFile(t, w.roots(), w.bundles...)
	forge(f, "agreement_id = 'theirs'", func(row *storage.AgreementRow) { row.Origin = "https://rival.example" })
	if _, _, err := f.pack(acme.Principal, w.roots()); err == nil || !strings.Contains(err.Error(), "--origin") {
		t.Errorf("a pack of two publishers gave %v", err)
	}
	dir, _, err := f.packOnly(types.Filter{PrincipalID: acme.Principal, Origin: "https://news.example"}, w.roots())
	ok(t, err)
	wantNowhere(t, dir, "rival", "theirs")
	wantIn(t, textIn(dir, "index.html"), "1 agreement with https://news.example")
}

func TestAFilterOfVerdictsKeepsAStaleAgreementInAPack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	stale := w.Agree("stale", acme)
	write := stale.Write("", nil)
	stale.Send(write, stale.Start(write))
	w.export("stale")
	w.keepFor(w.Agree("late", acme), 9*day)
	w.export("late")
	filter := types.Filter{PrincipalID: acme.Principal, Verdicts: []metrics.Retention{metrics.Exceeded}}
	_, made, err := newFile(t, w.roots(), w.bundles...).packOnly(filter, w.roots())
	if ok(t, err); made.Agreements != 2 || made.Snapshots[1].Doubts.StopsBefore.IsZero() {
		t.Errorf("got %+v", made)
	}
}

func TestAnEarlierProofThatIsASideOfAForkKeepsItsAgreementsDoubts(t *testing.T) {
	t.Parallel()
	w, refused := newWorld(t, "storage-free", march), newWorld(t, "storage-free", march)
	w.keepFor(w.Agree("same", acme), 9*day)
	w.authority().SetTime(march.Add(10 * day))
	w.stampBeside(w.export("same"))
	w.Wait(2 * day)
	w.export("same")
	// One of its snapshots forks from the stamped one, and the other is the newest of all.
	refused.Agree("same", acme)
	for range 2 {
		refused.Wait(10 * day)
		refused.export("same")
	}
	f := newFile(t, w.roots(), w.bundles...)
	f.roots = refused.roots()
	f.add(refused.bundles...)

	_, made, err := f.pack(acme.Principal, w.roots())
	ok(t, err)
	counted, proof := made.Snapshots[0], made.Snapshots[1]
	if !proof.EarlierProof || proof.Doubts != counted.Doubts || proof.Doubts.Refused != 1 || proof.Doubts.Forks != 1 {
		t.Errorf("the earlier proof is %+v, of an agreement with the doubts %+v", proof, counted.Doubts)
	}
}
