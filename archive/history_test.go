package archive

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
)

// forking is a provider that can export any of several histories of one agreement.
type forking struct{ *world }

func newForking(t testing.TB, deliveries int) forking {
	w := newWorld(t, "free", march)
	a := w.Agree("one", acme)
	for range deliveries {
		a.Deliver()
	}
	w.export("one")
	return forking{w}
}

// side exports the first deliveries of the named history. All histories share the very first.
func (w forking) side(name string, deliveries, hour int) string {
	const rewrite = "DELETE FROM admissions WHERE sequence > %d; " +
		"UPDATE admissions SET request_id = '%s' || sequence WHERE sequence > 1"
	return w.exportWith(fmt.Sprintf(rewrite, deliveries, name), "one", march.Add(time.Duration(hour)*time.Hour))
}

// listed returns the relations that a check lists, with a ? for one that is known.
func (f file) listed(known ...string) string {
	var relations []string
	for _, checked := range f.check(types.CheckOptions{Known: known}).Snapshots {
		for _, d := range checked.Divergences {
			relations = append(relations, string(d.Relation)+strings.Repeat("?", int(oneIf(d.Known))))
		}
	}
	return strings.Join(relations, " ")
}

func (f file) wantListed(want string, known ...string) {
	f.t.Helper()
	if got := f.listed(known...); got != want {
		f.t.Errorf("the check lists %q, want %q", got, want)
	}
}

func historyNews(changes []types.Change) []types.Change {
	return slices.DeleteFunc(changes, func(c types.Change) bool { return c.Class != types.HistoryClass })
}

func TestAForkWhoseSidesGoOnIsOneForkAndStaysKnownInAnyOrderOfImport(t *testing.T) {
	thorough(t)
	w := newForking(t, 4)
	pool := []string{w.side("a", 1, 1)}
	for night := 2; night <= 4; night++ {
		pool = append(pool, w.side("a", night, 2*night), w.side("b", night, 2*night+1))
	}
	seeded.Check(t, rounds.Of(3, 8), func(rt *rapid.T) {
		j := job{file: newFile(t, w.roots())}
		var known []string
		alarms := 0
		for _, path := range rapid.Permutation(pool).Draw(rt, "order") {
			imported := must(j.try(path, types.ImportOptions{Known: known}))
			alarms += len(historyNews(j.news()))
			switch found := imported.Divergences; {
			case len(found) == 0:
			case known == nil:
				choices := []string{imported.Evidence.SnapshotID(), found[len(found)-1].Later}
				known = []string{rapid.SampledFrom(choices).Draw(rt, "known")}
			case !found[0].Known:
				rt.Fatalf("the import of %s is flagged again", filepath.Base(path))
			}
		}
		if plain, excused := j.listed(), j.listed(known...); alarms != 1 || plain != "fork" || excused != "fork?" {
			rt.Fatalf("%d alarms, and the check lists %q, or with the id %q", alarms, plain, excused)
		}
	})
}

func TestEveryAnswerCountsAForkWhoseSidesGoOnOnce(t *testing.T) {
	thorough(t)
	w := newForking(t, 4)
	f := newFile(t, w.roots(), w.side("a", 2, 1), w.side("b", 2, 2), w.side("a", 3, 3), w.side("b", 3, 4))
	newest := []string{f.add(w.side("a", 4, 5)).Evidence.SnapshotID(), f.add(w.side("b", 4, 6)).Evidence.SnapshotID()}
	var conflicts types.Conflicts
	ok(t, f.use(func(a *Archive) error {
		return a.allConflicts(t.Context(), func(c types.Conflicts) error { conflicts = c; return nil })
	}))
	total := must(f.groups(f.roots, types.Filter{})).Total
	_, pack, err := f.pack(acme.Principal, f.roots)
	ok(t, err)
	if len(conflicts.Divergences) != 1 || total.Forks != 1 || pack.Forks != 1 {
		t.Errorf("conflicts has %d, the summary %d and the pack %d", len(conflicts.Divergences), total.Forks, pack.Forks)
	}
	// The pack has each side as far as it went.
	if len(pack.Snapshots) != 2 || pack.Snapshots[0].SnapshotID != newest[1] || pack.Snapshots[1].SnapshotID != newest[0] {
		t.Errorf("the pack has %+v", pack.Snapshots)
	}
}

func TestAKnownForkExcusesNoOther(t *testing.T) {
	thorough(t)
	w := newForking(t, 4)
	f := newFile(t, w.roots(), w.side("a", 2, 2))
	// The ids of both sides are listed.
	var known []string
	for _, path := range []string{w.side("b", 2, 3), w.side("a", 3, 4), w.side("b", 3, 5)} {
		known = append(known, f.add(path).Evidence.SnapshotID())
	}
	f.wantListed("fork?", known...)
	for name, c := range map[string]struct{ bundle, want string }{
		"a third history":        {w.side("c", 2, 6), "fork? fork fork"},
		"one that is dated back": {w.side("c", 2, 1), "fork fork? fork?"},
		"a rollback of one side": {w.side("a", 2, 7), "fork? rollback"},
	} {
		t.Run(name, func(t *testing.T) {
			f := f.clone(t)
			imported := must(f.try(c.bundle, types.ImportOptions{Known: known}))
			if imported.Divergences[0].Known {
				t.Error("the import is excused")
			}
			f.wantListed(c.want, known...)
			if got := f.listed(append(known, imported.Evidence.SnapshotID())...); strings.Count(got, "?") != len(strings.Fields(got)) {
				t.Errorf("with its own id, the check lists %q", got)
			}
		})
	}
}

func TestAMergeIsFlaggedOnlyForTheForkThatItBringsIn(t *testing.T) {
	thorough(t)
	w := newForking(t, 4)
	ours := newFile(t, w.roots(), w.side("a", 2, 1), w.side("a", 3, 3))
	theirs := newFile(t, w.roots(), w.side("b", 2, 2), w.side("b", 3, 4))
	if copied := theirs.copyTo(ours, types.CopyOptions{}); !copied.Flagged() || len(copied.Divergences) != 1 {
		t.Errorf("the merge gave %+v", copied)
	}
	theirs.add(w.side("b", 4, 5))
	if copied := theirs.copyTo(ours, types.CopyOptions{}); copied.Flagged() || copied.Diverging != 1 {
		t.Errorf("a side that went on gave %+v", copied)
	}
}

// BenchmarkThirtyForks asks each question of thirty snapshots that each fork from the others.
func BenchmarkThirtyForks(b *testing.B) {
	w := newForking(b, 200)
	f := newFile(b, w.roots())
	for i := range 30 {
		f.add(w.side(fmt.Sprint("side", i, "-"), 200, i+1))
	}
	for _, question := range []struct {
		name string
		ask  func() error
	}{
		{"check", func() error { f.check(types.CheckOptions{}); return nil }},
		{"changes", func() error { _, _, err := f.changes(f.roots, types.Since{}); return err }},
		{"summary", func() error { _, err := f.groups(f.roots, types.Filter{}); return err }},
		{"pack", func() error { _, _, err := f.pack(acme.Principal, f.roots); return err }},
		{"conflicts", func() error {
			return f.use(func(a *Archive) error { return a.allConflicts(b.Context(), func(types.Conflicts) error { return nil }) })
		}},
	} {
		b.Run(question.name, func(b *testing.B) {
			for b.Loop() {
				ok(b, question.ask())
			}
		})
	}
}
