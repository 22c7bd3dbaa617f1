package archive

import (
	"bytes"
	"io"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	format "github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// pinned returns another authority that the trust file pins, whose clock stands some days after [march].
func (w *world) pinned(name string, days time.Duration) *localtsa.Authority {
	authority := must(localtsa.New(name))
	authority.SetTime(march.Add(days * day))
	ok(w.t, trust.Edit(w.trustFile(), func(editor *trust.Editor) error {
		_, err := editor.PinTimestampAuthority(authority.Certificate())
		return err
	}))
	return authority
}

func (f file) renewBy(authority *localtsa.Authority) (renewed *types.Renewed, err error) {
	server := httptest.NewServer(authority)
	defer server.Close()
	err = f.use(func(a *Archive) (err error) {
		renewed, err = a.Renew(f.t.Context(), stamp.Authority{URL: server.URL}, f.roots)
		return err
	})
	return renewed, err
}

// afterTheft returns the archive under a trust file that records the theft of an authority's key.
func (f file) afterTheft(authority *localtsa.Authority, days time.Duration) file {
	f.roots = must(f.roots.With(func(editor *trust.Editor) error {
		_, err := editor.RevokeTimestampAuthoritySince(authority.Certificate(), march.Add(days*day))
		return err
	}))
	return f
}

// wantDated requires that the check, a listing and the verifier of an export agree on every snapshot's date.
func (f file) wantDated(days time.Duration, renewals int) {
	f.t.Helper()
	want, report := march.Add(days*day), f.check(types.CheckOptions{})
	if !report.Intact() || len(report.Snapshots) == 0 {
		f.t.Fatalf("got %+v", report)
	}
	ok(f.t, f.use(func(a *Archive) error {
		for _, checked := range report.Snapshots {
			dating := must(a.Evidence(f.t.Context(), checked.SnapshotID, f.roots, verify.Options{})).Dating()
			if checked.StampedAt == nil || !checked.StampedAt.Equal(want) || !dating.StampedAt.Equal(want) ||
				len(checked.Renewals) != renewals || !slices.Equal(dating.Renewals, checked.Renewals) {
				f.t.Errorf("want %s with %d renewals; the check has %+v, and the export %+v", want, renewals, checked, dating)
			}
		}
		return a.everySnapshot(f.t.Context(), f.roots, func(listed types.Listed) error {
			if listed.StampedAt == nil || !listed.StampedAt.Equal(want) {
				f.t.Errorf("want %s, and a listing has %v", want, listed.StampedAt)
			}
			return nil
		})
	}))
}

// stampedOnDayTen has one stamp that came as a file, and a batch of two.
func stampedOnDayTen(t *testing.T, place archivetest.Place) (w *world, f file, second *localtsa.Authority) {
	w = troubled(t)
	w.authority().SetTime(march.Add(10 * day))
	w.stampBeside(w.bundles[0])
	second = w.pinned("second", 20)
	f = newArchive(t, place, w.roots(), w.bundles...)
	must(f.stampBy(w.tsa))
	return w, f, second
}

func TestOneRequestRenewsEveryChain(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w, f, second := stampedOnDayTen(t, place)
		head, backup := f.head(), newArchive(t, place, f.roots)
		f.copyTo(backup, types.CopyOptions{})
		if undated := f.afterTheft(w.tsa, 25).wantSound(3, head); undated.Totals.Stamped != 0 {
			t.Errorf("stamps under a stolen key gave dates: %+v", undated.Totals)
		}
		for round := range 3 {
			second.SetTime(march.Add(time.Duration(20+round) * day))
			if renewed := must(f.renewBy(second)); renewed.Chains != 2 || renewed.Left != 0 || second.Requests() != round+1 {
				t.Fatalf("got %+v after %d requests", renewed, second.Requests())
			}
		}
		if copied := f.copyTo(backup, types.CopyOptions{}); copied.Renewals != 3 || !copied.Complete() || copied.ToHead != f.head() {
			t.Errorf("got %+v", copied)
		}
		for _, renewed := range []file{f, backup} {
			renewed.wantSound(3, head)
			renewed.afterTheft(w.tsa, 25).wantDated(10, 3)
			renewed.afterTheft(w.tsa, 15).wantDated(20, 2) // the renewal came too late, and gives its own date
		}
	})
}

func TestARenewedStampGoesOnInAnotherArchive(t *testing.T) {
	thorough(t)
	w, f, second := stampedOnDayTen(t, archivetest.File)
	third := w.pinned("third", 30)
	f.roots = w.roots()
	other := newFile(t, f.roots, w.bundles...) // it has the first bundle's stamp, not renewed
	must(f.renewBy(second))
	for i, checked := range f.wantSound(3, "").Snapshots {
		// The export replaces the stamp that lies beside the bundle, since it renews that.
		ok(t, f.use(func(a *Archive) error {
			exported := must(a.Export(t.Context(), checked.SnapshotID, io.Discard, types.ExportOptions{Replaces: w.bundles[i]}))
			return os.WriteFile(w.bundles[i]+".ers", exported.Stamp, 0o666)
		}))
		if imported := other.add(w.bundles[i]); imported.Stamps != 1 || imported.Repaired {
			t.Errorf("got %+v", imported)
		}
	}
	must(other.renewBy(third))
	other.afterTheft(w.tsa, 25).afterTheft(second, 35).wantDated(10, 2)

	// After a merge each stamp has two chains, and either may be the one that holds.
	second.SetTime(march.Add(21 * day))
	must(f.renewBy(second))
	other.copyTo(f, types.CopyOptions{})
	f.afterTheft(w.tsa, 25).afterTheft(second, 35).wantDated(10, 2)
	f.afterTheft(w.tsa, 25).afterTheft(third, 5).wantDated(10, 2)
}

func TestALostRenewalIsDamageUntilItIsCopiedBack(t *testing.T) {
	thorough(t)
	_, good, second := stampedOnDayTen(t, archivetest.File)
	must(good.renewBy(second))
	head := good.head()
	for _, statement := range []string{
		"DELETE FROM renewals",
		"UPDATE renewals SET proof = token",
		"DELETE FROM pieces WHERE digest IN (SELECT proof FROM renewals)",
		"UPDATE pieces SET frame = x'00' WHERE digest IN (SELECT token FROM renewals)",
	} {
		f := good.clone(t)
		f.tamper(statement)
		f.wantFault("lost 1 renewal")
		ok(t, f.use(func(a *Archive) error {
			_, listing := a.agreements(t.Context(), f.roots)
			_, held := a.CheckHead(t.Context(), head)
			if !wire.IsVerdict(listing) || !wire.IsVerdict(held) {
				t.Errorf("after %s, a listing gave %v, and the kept head %v", statement, listing, held)
			}
			return nil
		}))
		if f.copyTo(newFile(t, f.roots), types.CopyOptions{}).Complete() {
			t.Errorf("after %s, a copy was complete", statement)
		}
		good.copyTo(f, types.CopyOptions{})
		f.wantSound(3, head)
	}
	f := good.clone(t)
	forge(f, "true", func(row *storage.Renewal) { row.Proof = row.Token })
	f.wantFault("lost 1 renewal")

	f = good.clone(t)
	f.tamper("DELETE FROM renewals; DELETE FROM pieces WHERE kind = 6; DELETE FROM ledger WHERE kind = 'renewal'")
	if f.wantSound(3, ""); f.check(types.CheckOptions{Head: head}).Intact() {
		t.Error("the kept head passed without its renewal")
	}
}

func TestARenewalThatWouldSpoilAStampIsRefused(t *testing.T) {
	thorough(t)
	_, f, second := stampedOnDayTen(t, archivetest.File)
	before := f.bytes()
	second.SetTime(march.Add(5 * day)) // before two of the snapshots
	if renewed, err := f.renewBy(second); renewed != nil || err == nil || !bytes.Equal(f.bytes(), before) {
		t.Fatalf("got %+v and %v, or the file changed", renewed, err)
	}
	second.SetTime(march.Add(20 * day))
	for range format.MaxChain - 1 {
		must(f.renewBy(second))
	}
	if renewed := must(f.renewBy(second)); renewed.Chains != 0 || renewed.Left != 2 || !strings.Contains(renewed.Reason, "32") {
		t.Errorf("got %+v", renewed)
	}
	f.wantDated(10, format.MaxChain-1)
}
