package archive

import (
	"database/sql"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

var everything = metrics.Selection{"findings", "gaps", "unresolved"}

func (f file) changes(roots *trust.Roots, since types.Since) (changes []types.Change, changed types.Changed, err error) {
	err = f.use(func(a *Archive) (err error) {
		changed, err = a.Changes(f.t.Context(), roots, types.Filter{}, since, func(c types.Change) error {
			changes = append(changes, c)
			return nil
		})
		return err
	})
	return changes, changed, err
}

// job is the nightly job, with the head that it keeps.
type job struct {
	file
	head string
}

func (j *job) night(bundles ...string) []types.Change {
	j.add(bundles...)
	return j.news()
}

func (j *job) news() []types.Change {
	changes, changed, err := j.changes(j.roots, types.Since{Head: j.head})
	ok(j.t, err)
	j.head = changed.Head
	return changes
}

// wantNews takes kinds, with a ~ for one that is superseded and a ? for one that is no alarm.
func wantNews(t *testing.T, changes []types.Change, want string) {
	t.Helper()
	var got []string
	for _, c := range changes {
		got = append(got, c.Kind+strings.Repeat("~", int(oneIf(c.Superseded)))+strings.Repeat("?", int(oneIf(!c.Alarms(everything)))))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the news is %q, want %q", got, want)
	}
}

func troublesIn(figures *metrics.Figures) (names []string) {
	for _, u := range figures.Unresolved {
		names = append(names, fmt.Sprint(figures.AgreementID, " unresolved ", u.EventID))
	}
	for _, f := range figures.Findings {
		names = append(names, fmt.Sprint(figures.AgreementID, " ", f.Kind, " ", f.Subject))
	}
	for _, g := range figures.Gaps {
		names = append(names, fmt.Sprint(figures.AgreementID, " ", g.Kind, " "))
	}
	return names
}

func TestEachTroubleRaisesOneAlarmHoweverTheNightsFall(t *testing.T) {
	seeded.Check(t, rounds.Of(3, 10), func(rt *rapid.T) {
		w, agreements, _ := playPortfolio(t, rt)
		spells := map[string]int{}
		for _, a := range agreements {
			var before []string
			for _, path := range a.bundles {
				now := troublesIn(measure(t, path, w.roots()).Figures)
				for _, name := range now {
					spells[name] += int(oneIf(!slices.Contains(before, name)))
				}
				before = now
			}
		}
		alarmsOf := func(bundles []string) map[string]int {
			alarms := map[string]int{}
			j := job{file: newFile(t, w.roots())}
			for night := range slices.Chunk(bundles, rapid.IntRange(1, 5).Draw(rt, "bundles a night")) {
				for _, c := range j.night(night...) {
					alarms[fmt.Sprint(c.AgreementID, " ", c.Kind, " ", c.Subject)] += int(oneIf(c.Alarms(everything)))
				}
			}
			if again := j.night(bundles[0]); len(again) > 0 {
				rt.Errorf("a night with nothing new gave %+v", again)
			}
			return alarms
		}
		if got := alarmsOf(w.bundles); !maps.Equal(got, spells) {
			rt.Fatalf("in order:\n got %v\nwant %v", got, spells)
		}
		// Out of order, two spells look like one until the snapshot between them arrives.
		got := alarmsOf(rapid.Permutation(w.bundles).Draw(rt, "order"))
		if !maps.EqualFunc(got, spells, func(alarms, spells int) bool { return alarms >= 1 && alarms <= spells }) {
			rt.Fatalf("out of order:\n got %v\nwant %v", got, spells)
		}
	})
}

func TestAGrowingBreachIsNotNewButAGapThatReturnsIs(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "storage-free", march)
		a := w.Agree("one", fixtures.Terms{Retention: time.Hour})
		write := a.Write("kept", nil)
		a.Send(write, a.Start(write))
		export := func(reports ...*fixtures.Report) string {
			a.Send(reports...)
			w.Wait(time.Hour)
			return w.export("one")
		}
		export()
		j := job{file: newArchive(t, place, w.roots())}
		wantNews(t, j.night(w.bundles[0]), "")
		w.Wait(time.Hour)
		first := j.night(export(a.Checkpoint(write)))
		wantNews(t, first, "end_missing retention_exceeded")
		if c := first[1]; c.CopyID != "kept" || c.Seconds != 3600 || !c.AtLeast || c.Alarms(metrics.Selection{"gaps", "end_missing"}) {
			t.Errorf("got %+v", c)
		}
		wantNews(t, j.night(export(a.Checkpoint(write), a.Deliver())), "retrieval_unreported")
		wantNews(t, j.night(export(a.Deliver())), "")
		wantNews(t, j.night(export(a.Retrieve(), a.Retrieve(), a.End(write))), "")
		wantNews(t, j.night(export(a.Deliver())), "retrieval_unreported")

		late := job{file: newArchive(t, place, w.roots())}
		wantNews(t, late.night(w.bundles[4]), "retention_exceeded")
		wantNews(t, late.night(w.bundles[1]), "end_missing~")
	})
}

func TestAForkIsNewOnceAndHidesNothing(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "free", march)
		a := w.Agree("one", fixtures.Terms{})
		a.Deliver()
		w.export("one")
		// Each side has an unreported delivery of its own name.
		side := func(name string, days int) string {
			return w.exportWith("UPDATE admissions SET request_id = '"+name+"'", "one", march.Add(time.Duration(days)*day))
		}
		j := job{file: newArchive(t, place, w.roots())}
		wantNews(t, j.night(side("a", 4)), "delivery_unreported")
		wantNews(t, j.night(side("b", 2)), "fork delivery_unreported~")
		wantNews(t, j.night(side("b", 5)), "")
		wantNews(t, j.night(side("a", 6)), "")
		wantNews(t, j.night(side("b", 3), side("a", 1)), "")
		wantNews(t, j.night(side("c", 7)), "fork fork delivery_unreported")

		restored := func(days int) string {
			return w.exportWith("DELETE FROM admissions", "one", march.Add(time.Duration(days)*day))
		}
		j = job{file: newArchive(t, place, w.roots())}
		wantNews(t, j.night(side("a", 1)), "delivery_unreported")
		wantNews(t, j.night(restored(3)), "rollback")
		wantNews(t, j.night(restored(4), restored(2)), "")
		wantNews(t, j.night(side("a", 5)), "")
		wantNews(t, j.night(restored(6)), "rollback")
	})
}

func TestARefusedSnapshotRaisesItsAlarmButAccusesNoOne(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "storage-free", march)
		terms := acme
		terms.Retention = time.Hour
		a := w.Agree("one", terms)
		w.keepFor(a, time.Minute)
		clean := w.export("one")
		w.Wait(time.Minute)
		w.keepFor(a, 2*time.Hour)
		breach := w.export("one")
		j := job{file: newArchive(t, place, w.roots())}
		wantNews(t, j.night(clean), "")
		j.add(breach)

		key := w.pinAgent(acme)
		w.editTrust(func(e *trust.Editor) (bool, error) { return e.RevokeSince(key, march.Add(time.Hour)) })
		j.roots = w.roots()
		news := j.news()
		wantNews(t, news, "untrusted")
		if c := news[0]; !slices.Equal(c.Withheld, []string{"retention_exceeded"}) || c.Count != 1 || c.Subject != "" || c.Alarms(metrics.Selection{"gaps"}) {
			t.Errorf("got %+v", c)
		}
		if g := must(j.groups(j.roots, types.Filter{})).Total; g.Answer != metrics.AnswerCannotTell || g.Fallbacks != 1 || g.CopiesOver != 0 {
			t.Errorf("the fallback reads as %+v", g)
		}
	})
}

func TestABreachThatIsSignedAnewAfterATheftIsListedWithoutASecondAlarm(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		w := newWorld(t, "storage-free", march)
		a := w.Agree("one", fixtures.Terms{Retention: time.Hour})
		w.keepFor(a, 2*time.Hour)
		unstamped := w.export("one")
		w.Wait(time.Hour)
		stamped := w.export("one")
		w.authority().SetTime(march.Add(4 * time.Hour))
		w.stampBeside(stamped)
		j := job{file: newArchive(t, place, w.roots())}
		wantNews(t, j.night(unstamped), "retention_exceeded")
		w.editTrust(func(e *trust.Editor) (bool, error) { return e.RevokeSince(w.thumbprintOf("service"), march.Add(day)) })
		j.roots = w.roots()
		wantNews(t, j.night(stamped), "retention_exceeded?")
	})
}

func TestAWithdrawalThatIsLearntBetweenImportsRaisesItsAlarm(t *testing.T) {
	thorough(t)
	w := newWorld(t, "free", march)
	a := w.Agree("one", fixtures.Terms{})
	w.Wait(10 * time.Minute)
	a.Send(a.Retrieve())
	first := w.export("one")
	a.Send(a.Retrieve())
	second := w.export("one")
	w.Wait(time.Minute)
	unchanged := w.export("one")
	j := job{file: newFile(t, w.roots())}
	wantNews(t, j.night(first), "")

	w.withdraw(wire.ReceiveEvents, march.Add(time.Minute))
	j.roots = w.roots()
	wantNews(t, j.night(second), "signed_after_withdrawal")
	wantNews(t, j.night(unchanged), "")
	ok(t, j.use(func(a *Archive) error {
		if summary := must(a.Summary(t.Context(), j.roots, types.Filter{})); summary.Findings != 1 {
			t.Errorf("the summary has %d findings", summary.Findings)
		}
		return nil
	}))
}

// withdraw has the auditor learn of a revision that the provider ignores.
func (w *world) withdraw(capability wire.Word, at time.Time) {
	var document []byte
	withStore(filepath.Join(w.dir, "store.db"), func(db *sql.DB) {
		ok(w.t, db.QueryRow("SELECT body FROM documents WHERE kind = 'authority'").Scan(&document))
	})
	first := must(wire.ParseDoc[wire.Authority](document))
	next := first.Body
	next.Revision = 2
	next.PreviousDigest = &first.Digest
	next.IssuedAt = wire.TimeOf(at)
	service := &next.Services[0]
	service.Capabilities = slices.DeleteFunc(service.Capabilities, func(c wire.Word) bool { return c == capability })
	ok(w.t, trust.Edit(w.trustFile(), func(editor *trust.Editor) error {
		_, err := editor.AddAuthority(wire.Encode(next))
		return err
	}))
}

func TestChangesUnderAFilterNameNoOtherCompanysBreach(t *testing.T) {
	thorough(t)
	f := newFile(t, nil)
	for _, terms := range []fixtures.Terms{acme, rival} {
		w := newWorld(t, "storage-free", march)
		w.keepFor(w.Agree("same", terms), 9*day)
		w.export("same")
		f.roots = w.roots()
		f.add(w.bundles...)
	}
	breaches := 0
	ok(t, f.use(func(a *Archive) error {
		_, err := a.Changes(t.Context(), nil, types.Filter{PrincipalID: acme.Principal}, types.Since{}, func(c types.Change) error {
			if c.Class != types.HistoryClass && c.PrincipalID != acme.Principal {
				t.Errorf("got %+v", c)
			}
			breaches += int(oneIf(c.Kind == string(metrics.RetentionExceeded)))
			return nil
		})
		return err
	}))
	if breaches != 1 {
		t.Errorf("got %d breaches", breaches)
	}
}

func TestSinceIsAHeadOfThisArchiveOrATimeOfImport(t *testing.T) {
	thorough(t)
	w := troubled(t)
	f := newFile(t, w.roots(), w.bundles...)
	if _, changed, err := f.changes(nil, types.Since{Head: wire.DigestOf(nil).String()}); !wire.IsVerdict(err) || changed.Head != "" {
		t.Errorf("a stranger's head gave %+v, %v", changed, err)
	}
	// The clock was wrong for the second import.
	for number, at := range map[int]time.Time{1: march, 2: march.Add(9 * day), 3: march.Add(day)} {
		forge(f, fmt.Sprint("number = ", number), func(row *storage.Import) { row.ImportedAt = wire.TimeOf(at) })
	}
	for from, want := range map[time.Duration]string{
		day:               "retention_exceeded acquired_outside_access start_missing",
		day + time.Second: "retention_exceeded",
		10 * day:          "",
	} {
		changes, _, err := f.changes(nil, types.Since{Time: march.Add(from)})
		ok(t, err)
		wantNews(t, slices.DeleteFunc(changes, func(c types.Change) bool { return c.Kind == "checkpoints_missing" }), want)
	}
}

func TestAChangeSaysWhoseFindingItIs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	w.Agree("one", acme).Deliver()
	w.export("one")
	f := newFile(t, w.roots(), w.exportWith("UPDATE admissions SET request_id = 'other'", "one", march.Add(4*day)))
	var changes []types.Change
	ok(t, f.use(func(a *Archive) error {
		_, err := a.Changes(t.Context(), w.roots(), types.Filter{}, types.Since{}, func(c types.Change) error {
			changes = append(changes, c)
			return nil
		})
		return err
	}))
	if len(changes) != 1 || changes[0].Party != metrics.Gateway {
		t.Errorf("got %+v", changes)
	}
}
