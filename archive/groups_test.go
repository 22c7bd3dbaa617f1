package archive

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func (w *world) thumbprintOf(party string) string {
	key := must(keyfile.Private(filepath.Join(w.dir, party+".pem")))
	return must(wire.JWKOf(&key.PublicKey)).Thumbprint().String()
}

func wantAnswers(t *testing.T, grouped *types.Grouped, want ...string) {
	t.Helper()
	var got []string
	for _, g := range grouped.Groups {
		got = append(got, fmt.Sprint(g.PrincipalID, g.Month, " ", g.Answer, g.Doubts))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The frozen cases have what the fixtures cannot play, such as signed_after_withdrawal.
func TestTheGroupOfEachFrozenCaseIsItsMetrics(t *testing.T) {
	thorough(t)
	kinds := map[metrics.FindingKind]bool{}
	for _, path := range must(filepath.Glob(corpus("cases/*" + bundle.Extension))) {
		roots, err := trust.Load(strings.TrimSuffix(path, bundle.Extension) + ".trust.json")
		if err != nil {
			continue
		}
		measured := measure(t, path, roots)
		if measured == nil {
			continue
		}
		want, _ := expected([]counted{{played: new(played), Measurement: measured}}, types.Filter{}, nil)
		f := newFile(t, roots, path)
		if got := must(f.groups(roots, types.Filter{})).Total; sumsOf(got) != want[types.GroupKey{}] {
			t.Errorf("%s: got %+v, want %+v", path, sumsOf(got), want)
		}
		if changes, _, err := f.changes(roots, types.Since{}); err != nil || len(changes) != len(troublesIn(measured.Figures)) {
			t.Errorf("%s: the first night gave %+v, %v", path, changes, err)
		}
		for _, finding := range measured.Figures.Findings {
			kinds[finding.Kind] = true
		}
	}
	if !kinds[metrics.SignedAfterWithdrawal] {
		t.Errorf("the cases have only %v", kinds)
	}
}

func TestAMonthIsInDoubtIfAnyAgreementWithAPartInItIs(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "storage-free", march)
		terms := acme
		terms.Access, terms.Use = 100*day, 100*day
		a := w.Agree("one", terms)
		w.Wait(31 * day)
		w.keepFor(a, time.Hour)
		w.export("one")
		w.Wait(31 * day)
		w.keepFor(a, time.Hour)
		w.export("one")
		f := newArchive(t, place, w.roots(), w.bundles...)
		wantAnswers(t, must(f.groups(w.roots(), types.Filter{}, types.ByMonth)), "2025-03 nothing_reported[]", "2025-04 within[]", "2025-05 within[]")

		key := w.pinAgent(acme)
		signers := []types.Signer{{SignerID: acme.Agent, SignerTrust: "pinned", PinnedForPrincipal: true}}
		if got := must(f.groups(w.roots(), types.Filter{})).Total.Signers; !slices.Equal(got, signers) {
			t.Errorf("the signers are %+v", got)
		}
		w.editTrust(func(e *trust.Editor) (bool, error) { return e.RevokeSince(key, march.Add(40*day)) })
		wantAnswers(t, must(f.groups(w.roots(), types.Filter{}, types.ByMonth)),
			"2025-03 cannot_tell[fallbacks]", "2025-04 cannot_tell[fallbacks]", "2025-05 cannot_tell[fallbacks]")
		w.editTrust(func(e *trust.Editor) (bool, error) { return e.Revoke(key) })
		wantAnswers(t, must(f.groups(w.roots(), types.Filter{From: march.Add(50 * day)}, types.ByMonth)), "2025-05 cannot_tell[untrusted]")
		exceeded := types.Filter{Verdicts: []metrics.Retention{metrics.Exceeded}}
		if got := must(f.groups(w.roots(), exceeded, types.ByMonth)); len(got.Groups) > 0 || got.Coverage.Untrusted != 1 {
			t.Errorf("a filter of verdicts hid the loss of trust: %+v", got)
		}
	})
}

func TestARollbackLeavesInDoubtTheMonthOfTheCopyThatItDrops(t *testing.T) {
	thorough(t)
	w := newWorld(t, "storage-free", march)
	terms := acme
	terms.Access, terms.Use = 100*day, 100*day
	a := w.Agree("one", terms)
	w.Wait(31 * day)
	w.keepFor(a, 20*day)
	breach := w.export("one")
	f := newFile(t, w.roots(), breach, w.exportWith("DELETE FROM intakes", "one", march.Add(60*day)))
	wantAnswers(t, must(f.groups(w.roots(), types.Filter{}, types.ByMonth)), "2025-03 cannot_tell[forks]", "2025-04 cannot_tell[forks]")

	april := types.Filter{PrincipalID: acme.Principal, From: march.Add(30 * day)}
	wantAnswers(t, must(f.groups(w.roots(), april, types.ByPrincipal)), "urn:org:acme cannot_tell[forks]")
	_, pack, err := f.packOnly(april, w.roots())
	ok(t, err)
	if len(pack.Snapshots) != 2 {
		t.Errorf("the pack has %+v", pack.Snapshots)
	}
	total := must(f.groups(w.roots(), types.Filter{Verdicts: []metrics.Retention{metrics.Within}})).Total
	if total.Answer != metrics.AnswerCannotTell || !total.Selection || !slices.Equal(total.Doubts, []string{"forks", types.DoubtNoMatch}) {
		t.Errorf("a filter of verdicts gave the total %+v", total)
	}
}

func TestAForkThatNamesAnotherCompanyLeavesNeitherClean(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		f := newArchive(t, place, nil)
		for i, terms := range []fixtures.Terms{acme, rival} {
			w := newWorld(t, "storage-free", march)
			w.keepFor(w.Agree("same", terms), time.Duration(i+1)*time.Hour)
			w.export("same")
			f.roots = w.roots()
			f.add(w.bundles...)
		}
		wantAnswers(t, must(f.groups(nil, types.Filter{}, types.ByPrincipal)), "urn:org:acme cannot_tell[forks]", "urn:org:rival cannot_tell[forks]")
		wantAnswers(t, must(f.groups(nil, types.Filter{PrincipalID: acme.Principal}, types.ByPrincipal)), "urn:org:acme cannot_tell[forks]")
		if got := f.copies(nil, types.Filter{PrincipalID: acme.Principal}); len(got) > 0 {
			t.Errorf("another company's copies are listed: %+v", got)
		}
	})
}

func TestNoGroupOfADamagedArchiveReadsAsClean(t *testing.T) {
	thorough(t)
	w := newWorld(t, "storage-free", march)
	w.keepFor(w.Agree("good", acme), time.Hour)
	late := w.Agree("late", rival)
	w.export("good")
	w.export("late")
	w.keepFor(late, 8*day)
	w.export("late")
	sound := newFile(t, w.roots(), w.bundles...)
	wantAnswers(t, must(sound.groups(w.roots(), types.Filter{}, types.ByPrincipal)), "urn:org:acme within[]", "urn:org:rival exceeded[]")
	for _, statement := range []string{
		"DELETE FROM details WHERE class = 'copy' AND seconds > 0", "UPDATE details SET seconds = 0", "DELETE FROM summaries WHERE number = 3",
		"UPDATE subjects SET principal_id = 'urn:org:other' WHERE agreement_id = 'late'",
	} {
		f := sound.clone(t)
		f.tamper(statement)
		grouped, err := f.groups(w.roots(), types.Filter{}, types.ByPrincipal)
		if !wire.IsVerdict(err) || slices.ContainsFunc(grouped.Groups, func(g types.Group) bool { return g.Answer != metrics.AnswerCannotTell }) {
			t.Errorf("%s: got %+v, %v", statement, grouped, err)
		}
		if _, changed, err := f.changes(w.roots(), types.Since{}); !wire.IsVerdict(err) || changed.Head != "" {
			t.Errorf("%s: the changes ended with %+v, %v", statement, changed, err)
		}
	}
}

func TestAnArchiveOfFormat1GivesTheSameGroupsAndCopies(t *testing.T) {
	thorough(t)
	frozen := filepath.Join("..", "fixtures", "archive")
	roots := must(trust.Load(filepath.Join(frozen, "trust.json")))
	old := file{t: t, path: filepath.Join(t.TempDir(), "old.db"), roots: roots}
	ok(t, os.WriteFile(old.path, must(os.ReadFile(filepath.Join(frozen, "format1.db"))), 0o666))
	fresh := newFile(t, roots)
	ok(t, old.use(func(a *Archive) error {
		return a.everySnapshot(t.Context(), nil, func(listed types.Listed) error {
			out := must(os.Create(filepath.Join(t.TempDir(), "s"+bundle.Extension)))
			defer out.Close()
			must(a.Export(t.Context(), listed.SnapshotID, out, types.ExportOptions{}))
			fresh.add(out.Name())
			return nil
		})
	}))
	for _, roots := range []*trust.Roots{roots, nil} {
		got, want := must(old.groups(roots, types.Filter{}, types.Dimensions()...)), must(fresh.groups(roots, types.Filter{}, types.Dimensions()...))
		if !reflect.DeepEqual(got, want) || want.Total.Copies == 0 ||
			!reflect.DeepEqual(old.copies(roots, types.Filter{}), fresh.copies(roots, types.Filter{})) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
