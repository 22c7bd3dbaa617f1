package archive

import (
	"bytes"
	"slices"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/archive/query"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

func ofDerivation1(t testing.TB, name string) file {
	roots := must(trust.Load("../fixtures/rules/" + name + ".trust.json"))
	return file{path: "../fixtures/archive/derivation1/" + name + ".db", roots: roots}.clone(t)
}

// countOutdated counts the summaries that a question would have to derive anew.
func (f file) countOutdated() (count int) {
	ok(f.t, f.use(func(a *Archive) error {
		q := query.Start(f.t.Context(), a.backend, nil)
		return storage.Each(q.Rows, func(summary *storage.Summary) error {
			if q.Loader.IsOutdated(summary) {
				count++
			}
			return nil
		})
	}))
	return count
}

func TestFiguresOfAnEarlierReleaseHideNoGap(t *testing.T) {
	thorough(t)
	for name, gap := range map[string]string{"end-dated-back": "end_reported_late", "taken-in-ranges": "retrieval_unreported"} {
		old := ofDerivation1(t, name)
		fresh := newFile(t, old.roots, "../fixtures/rules/"+name+bundle.Extension)
		questions := fresh.questions()
		want, before := fresh.answers(questions), old.bytes()
		for i, got := range old.answers(questions) {
			if got != want[i] || got == "" {
				t.Errorf("%s: %s gives\n%s\nwant\n%s", name, questions[i].name, got, want[i])
			}
		}
		if checked := old.wantSound(1, "").Snapshots[0]; !checked.Outdated || len(checked.Gaps) != 1 {
			t.Errorf("%s: the check gave %+v", name, checked)
		}
		if !bytes.Equal(old.bytes(), before) || old.countOutdated() != 1 {
			t.Errorf("%s: reading changed the archive", name)
		}

		// Another publisher's snapshot, under a trust file that knows only that one.
		writer := old
		writer.roots = historyRoots()
		writer.add(corpus("history/first" + bundle.Extension))
		gaps := column[string](old, "SELECT kind FROM gaps JOIN snapshots USING (snapshot_id) WHERE number = 1")
		if !slices.Equal(gaps, []string{gap}) || old.countOutdated() != 0 || !old.check(types.CheckOptions{}).Intact() {
			t.Errorf("%s: after a write the stored gaps are %q", name, gaps)
		}
	}
}

func TestAReviewKeepsTheRowsThatAreRight(t *testing.T) {
	thorough(t)
	const dir = "../fixtures/archive/format2/"
	f := file{path: dir + "archive.db", roots: must(trust.Load(dir + "trust.json"))}.clone(t)
	const rows = "SELECT count(*) FROM summaries"
	before := column[int](f, rows)[0]
	f.add(dir + "next" + bundle.Extension)
	if after := column[int](f, rows)[0]; after != before+1 || f.countOutdated() != 0 {
		t.Errorf("%d summaries became %d, of which %d are outdated", before, after, f.countOutdated())
	}
}

func TestAnOutdatedSnapshotThatCannotBeDerivedIsNeverClean(t *testing.T) {
	thorough(t)
	f := ofDerivation1(t, "end-dated-back")
	f.tamper("DELETE FROM pieces WHERE digest = (SELECT offer FROM subjects)")
	writer := f
	writer.roots = historyRoots()
	for range 2 { // before and after a review
		ok(t, f.use(func(a *Archive) error {
			summary, err := a.Summary(t.Context(), nil, types.Filter{ClientID: "client-7"})
			if !wire.IsVerdict(err) || summary.Agreements[0].Gaps != nil || summary.Coverage.Untrusted != 1 {
				t.Errorf("got %+v and %v", summary, err)
			}
			return nil
		}))
		writer.add(corpus("history/first" + bundle.Extension))
	}
}
