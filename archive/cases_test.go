package archive

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func (f file) cases(options types.CaseOptions) (found *types.Cases) {
	f.t.Helper()
	ok(f.t, f.use(func(a *Archive) (err error) {
		found, err = a.Cases(f.t.Context(), f.roots, types.Filter{}, options)
		return err
	}))
	return found
}

// wantCases takes each case as "KIND STATUS PARTY", with why it was reopened, if it was.
func (f file) wantCases(options types.CaseOptions, want ...string) []types.Case {
	f.t.Helper()
	options.All = true
	listed := f.cases(options).Listed
	var got []string
	for _, c := range listed {
		got = append(got, strings.TrimSpace(fmt.Sprint(c.Kind, " ", c.Status, " ", c.Party, " ", c.Reopened)))
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("the cases are %q, want %q", got, want)
	}
	return listed
}

func deciding(as types.CaseStatus, cases ...types.Case) (options types.CaseOptions) {
	for _, c := range cases {
		options.Decisions = append(options.Decisions, c.Decide(as))
	}
	return options
}

func (w *world) archive(bundles ...string) file { return newFile(w.t, w.roots(), bundles...) }

// hold reports a copy as held for so many more days.
func hold(w *world, a *fixtures.Agreement, write *fixtures.Report, days int) {
	for range days {
		w.Wait(day)
		a.Send(a.Checkpoint(write))
	}
}

func startCopy(a *fixtures.Agreement) *fixtures.Report {
	write := a.Write("copy", nil)
	a.Send(write, a.Start(write))
	return write
}

func TestACaseOpensAgainWhenItGetsWorseOrItsDecisionExpires(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{Retention: day})
	write := startCopy(a)
	hold(w, a, write, 2)
	f := w.archive(w.export("one"))
	first := f.wantCases(types.CaseOptions{}, "end_missing open agent", "retention_exceeded open agent")
	if !first[1].HappenedAt.Equal(march.Add(day)) {
		t.Errorf("it happened at %v, and not at the deadline", first[1].HappenedAt)
	}
	f.wantCases(deciding(types.Settled, first...), "end_missing settled agent", "retention_exceeded settled agent")

	hold(w, a, write, 1)
	f.add(w.export("one"))
	for _, as := range []types.CaseStatus{types.Settled, types.Waived} {
		f.wantCases(deciding(as, first...), "end_missing "+string(as)+" agent", "retention_exceeded open agent worse")
	}
	options := deciding(types.Disputed, first...)
	f.wantCases(options, "end_missing disputed agent", "retention_exceeded disputed agent")
	options.Decisions[0].Until, options.Decisions[1].Until = time.Now().Add(-time.Minute), time.Now().Add(time.Hour)
	f.wantCases(options, "end_missing open agent expired", "retention_exceeded disputed agent")

	a.Send(a.End(write))
	f.add(w.export("one"))
	if unmatched := f.cases(options).Unmatched; len(unmatched) != 1 || unmatched[0].Kind != "end_missing" {
		t.Errorf("the unmatched decisions are %+v", unmatched)
	}
}

func TestAnOutageCoversTheReportsThatWereDueInIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{Retention: time.Hour, ReportDeadline: 5 * time.Minute})
	write, early := startCopy(a), a.Retrieve()
	w.Wait(30 * time.Minute)
	end := a.End(write)
	w.Wait(2 * time.Hour)
	a.Send(early, end)
	path := w.export("one")
	f := newFile(t, w.roots(), path)
	listed := f.wantCases(types.CaseOptions{}, "end_reported_late open agent", "report_late open agent", "report_late open agent")

	endDue := march.Add(35 * time.Minute)
	for _, c := range []struct {
		service  string
		from, to time.Time
		open     int
	}{
		{listed[0].ServiceID, endDue, endDue, 1},
		{listed[0].ServiceID, march, endDue.Add(-time.Second), 2},
		{listed[0].ServiceID, endDue.Add(time.Second), endDue.Add(day), 3},
		{listed[0].ServiceID, march, endDue, 0},
		{"other", march, endDue, 3},
	} {
		outage := []types.Decision{{As: types.Outage, Origin: listed[0].Origin, ServiceID: c.service, From: c.from, To: c.to}}
		if found := f.cases(types.CaseOptions{Decisions: outage}); len(found.Listed) != c.open {
			t.Errorf("%+v leaves open %+v", c, found.Listed)
		}
		// An import and a check read the times from the verifier, and must agree.
		selection := metrics.Selection{"findings", "gaps"}
		undecided := must(f.try(path, types.ImportOptions{Decisions: outage})).Undecided
		if open := undecided.Findings[metrics.ReportLate] + undecided.Gaps[metrics.EndReportedLate]; open != c.open {
			t.Errorf("%+v leaves %d open at import", c, open)
		}
		if flagged := f.check(types.CheckOptions{Decisions: outage, FailOn: selection}).Totals.Flagged; flagged != min(c.open, 1) {
			t.Errorf("%+v has a check flag %d", c, flagged)
		}
	}
}

func TestEachFindingIsDatedByItsRecord(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{Use: 2 * day})
	w.Wait(time.Hour)
	a.Deliver()
	w.Wait(3 * day)
	a.Send(a.Retrieve())
	listed := w.archive(w.export("one")).wantCases(types.CaseOptions{},
		"delivery_unreported open gateway", "used_after_expiry open agent")
	if !listed[0].HappenedAt.Equal(march.Add(time.Hour)) || !listed[1].HappenedAt.Equal(march.Add(time.Hour+3*day)) {
		t.Errorf("they happened at %v and %v", listed[0].HappenedAt, listed[1].HappenedAt)
	}
}

func TestARollbackClosesNoCase(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{Use: day})
	w.Wait(3 * day)
	without := w.export("one")
	w.Wait(-day)
	a.Send(a.Retrieve())
	f := w.archive(w.export("one"))
	before := f.wantCases(types.CaseOptions{}, "used_after_expiry open agent")
	f.add(without)
	after := f.wantCases(types.CaseOptions{}, "rollback open service", "used_after_expiry open agent")
	if after[1].CaseID != before[0].CaseID || !after[1].Superseded {
		t.Errorf("%+v became %+v", before[0], after[1])
	}
	decisions := deciding(types.Acknowledged, after[0]).Decisions
	if verdict := f.check(types.CheckOptions{Decisions: decisions}).Verdict(); verdict != types.Passed {
		t.Errorf("the check of a decided rollback is %s", verdict)
	}
	listed := types.CaseOptions{Decisions: []types.Decision{{As: types.Acknowledged, SnapshotID: after[0].SnapshotID}}}
	f.wantCases(listed, "rollback acknowledged service", "used_after_expiry open agent")
}

func TestADecisionExcusesStalenessAndLostTrustInACheck(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	w.Agree("one", fixtures.Terms{})
	f := w.archive(w.export("one"))
	want := func(options types.CaseOptions, verdict types.Verdict) {
		t.Helper()
		if got := f.check(types.CheckOptions{Decisions: options.Decisions, MaxAge: day}).Verdict(); got != verdict {
			t.Errorf("the check is %s, want %s", got, verdict)
		}
	}
	f.wantCases(types.CaseOptions{})
	waived := deciding(types.Waived, f.wantCases(types.CaseOptions{MaxAge: day}, "stale open service")...)
	want(types.CaseOptions{}, types.Flagged)
	want(waived, types.Passed)
	// A provider that sends another snapshot, and falls silent again, has lapsed again.
	w.Wait(day)
	f.add(w.export("one"))
	waived.MaxAge = day
	f.wantCases(waived, "stale open service worse")
	want(waived, types.Flagged)
	waived.Decisions[0].As = types.Acknowledged
	f.wantCases(waived, "stale open service worse")

	ok(t, trust.Edit(w.trustFile(), func(editor *trust.Editor) error {
		_, err := editor.Revoke(f.roots.List().Origins[0].Authority[0].Keys[0].Thumbprint)
		return err
	}))
	f.roots = w.roots()
	lost := f.wantCases(waived, "untrusted open auditor")
	want(waived, types.Failed)
	want(deciding(types.Acknowledged, lost...), types.Passed)
}

// keptWithReports returns a bundle's last reports as their sender would have kept them.
func keptWithReports(t *testing.T, path string, count int, change func(*wire.ReportLine)) *verify.KeptRecords {
	src := must(bundle.Open(path))
	defer src.Close()
	members := contents(src)
	lines := slices.Collect(strings.Lines(members[slices.Index(members, wire.Reports.Path(1))+1]))
	var text strings.Builder
	for _, line := range lines[len(lines)-count:] {
		var tokens wire.ReportLine
		ok(t, json.Unmarshal([]byte(line), &tokens))
		change(&tokens)
		fmt.Fprintf(&text, "{\"intake_jws\":%q,\"report_jws\":%q}\n", tokens.Intake, tokens.Report)
	}
	records := new(verify.KeptRecords)
	ok(t, records.Add(t.Context(), "kept.jsonl", strings.NewReader(text.String())))
	return records
}

func TestWhatAProviderLeftOutIsItsOwnCase(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		daysHeld, checkpoints int
		whose                 [2]string // of checkpoints_missing and end_missing
	}{
		"in time":             {2, 2, [2]string{"service", "service"}},
		"too late":            {4, 4, [2]string{"service", "agent"}},
		"with a day left out": {3, 1, [2]string{"agent", "service"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "storage-free", march)
			a := w.Agree("one", fixtures.Terms{Retention: 3 * day})
			write := startCopy(a)
			w.Wait(9 * day)
			short := w.export("one")
			w.Wait(-9 * day)
			hold(w, a, write, c.checkpoints)
			w.Wait(time.Duration(c.daysHeld-c.checkpoints) * day)
			a.Send(a.End(write))
			whole, f := w.export("one"), newFile(t, w.roots(), short)

			kept := keptWithReports(t, whole, c.checkpoints+1, func(*wire.ReportLine) {})
			listed := f.wantCases(types.CaseOptions{Kept: kept},
				"checkpoints_missing open "+c.whose[0], "end_missing open "+c.whose[1], "omitted_record open service")
			const deleted = `the agent's report that it deleted copy "copy" at 2025-03-0`
			if !strings.HasPrefix(listed[2].LeftOut[0], deleted) {
				t.Errorf("it says that %q was left out", listed[2].LeftOut)
			}
			src := must(bundle.Open(short))
			defer src.Close()
			_, err := verify.Bundle(t.Context(), src, f.roots, verify.Options{KeptRecords: kept})
			if faults, _ := err.(verify.Faults); !strings.Contains(faults[len(faults)-1].Message, deleted) {
				t.Errorf("verify says %v", err)
			}
			decisions := deciding(types.Disputed, listed[2]).Decisions
			if verdict := f.check(types.CheckOptions{Kept: kept, Decisions: decisions}).Verdict(); verdict != types.Passed {
				t.Errorf("the check of a decided omission is %s", verdict)
			}

			// A snapshot that has them does as well, if the provider later rolls it back.
			rolledBack := f.clone(t)
			rolledBack.add(whole)
			for i, found := range rolledBack.cases(types.CaseOptions{Kinds: []string{"checkpoints_missing", "end_missing"}}).Listed {
				if string(found.Party) != c.whose[i] {
					t.Errorf("after a rollback, %s is the %s's", found.Kind, found.Party)
				}
			}

			// A report that is not the one acknowledged shows nothing.
			var previous string
			swapped := keptWithReports(t, whole, c.checkpoints+1, func(l *wire.ReportLine) { l.Report, previous = previous, l.Report })
			f.wantCases(types.CaseOptions{Kept: swapped},
				"checkpoints_missing open agent", "end_missing open agent", "omitted_record open service")
		})
	}
}

// restore has the provider lose all but the first reports of its only agreement.
func (w *world) restore(reports int) {
	ok(w.t, w.Save())
	withStore(filepath.Join(w.dir, "store.db"), func(db *sql.DB) {
		var drops string
		const find = "SELECT coalesce(group_concat('DROP TRIGGER ' || name, ';'), '') FROM sqlite_schema WHERE type = 'trigger'"
		ok(w.t, db.QueryRow(find).Scan(&drops))
		must(db.Exec(fmt.Sprintf("%s; DELETE FROM intakes WHERE sequence > %d", drops, reports)))
	})
}

func TestAReportThatTheProviderLostIsNotLateForItsSender(t *testing.T) {
	t.Parallel()
	for delay, whose := range map[time.Duration]string{0: "service", time.Hour: "agent"} {
		w := newWorld(t, "storage-free", march)
		a := w.Agree("one", fixtures.Terms{Retention: 2 * time.Hour})
		end := a.End(startCopy(a))
		restored := *a
		w.Wait(delay)
		a.Send(end)
		before := w.export("one")
		w.restore(2)
		w.Wait(5 * time.Hour)
		restored.Send(end)
		f := w.archive(w.export("one"))
		want := func(options types.CaseOptions, whose string) {
			t.Helper()
			options.Kinds = []string{"findings", "gaps"}
			f.wantCases(options, "end_reported_late open "+whose, "report_late open "+whose)
		}
		want(types.CaseOptions{}, "agent")
		want(types.CaseOptions{Kept: keptWithReports(t, before, 1, func(*wire.ReportLine) {})}, whose)
		f.add(before)
		want(types.CaseOptions{}, whose)
	}
}

func TestALostStartOrRetrievalIsTheProvidersCase(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{})
	write := a.Write("copy", nil)
	a.Send(a.Deliver(), a.Deliver(), write)
	restored := *a
	a.Send(a.Retrieve(), a.Retrieve(), a.Start(write))
	before := w.export("one")
	w.restore(3)
	w.Wait(time.Hour)
	restored.Send(a.End(write))
	f := w.archive(w.export("one"))
	options := func(kept int) types.CaseOptions {
		return types.CaseOptions{Kept: keptWithReports(t, before, kept, func(*wire.ReportLine) {})}
	}
	f.wantCases(types.CaseOptions{}, "retrieval_unreported open agent", "unresolved open agent")
	f.wantCases(options(2), "omitted_record open service", "retrieval_unreported open agent", "unresolved open service")
	f.wantCases(options(3), "omitted_record open service", "retrieval_unreported open service", "unresolved open service")

	// Whoever has stolen the provider's key can make such records, and the case says so.
	w.stampBeside(w.bundles[1])
	ok(t, trust.Edit(w.trustFile(), func(editor *trust.Editor) error {
		_, err := editor.RevokeSince(f.roots.List().Origins[0].Authority[0].Keys[0].Thumbprint, time.Now().Add(time.Minute))
		return err
	}))
	f.roots = w.roots()
	f.add(w.bundles[1])
	if words := f.cases(options(3)).Listed[2].LeftOut[0]; !strings.Contains(words, "thief") {
		t.Errorf("it says only that it left out %s", words)
	}
}

func TestALostStartAlsoAnswersForTheCopiesMadeFromIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{})
	root := a.Write("1-root", nil)
	child := a.Write("2-child", root)
	grandchild, twice := a.Write("3-grandchild", child), a.Write("4-started-twice", child)
	a.Send(root, child, grandchild, twice, a.Start(grandchild), a.Start(twice), a.Start(twice))
	restored := *a
	a.Send(a.Start(root), a.Start(child))
	before := w.export("one")
	w.restore(7)
	w.Wait(time.Hour)
	restored.Send(a.End(child), a.End(root))
	f := w.archive(w.export("one"))
	want := func(kept int, whose string) {
		t.Helper()
		options := types.CaseOptions{Kinds: []string{"unresolved"}}
		options.Kept = keptWithReports(t, before, kept, func(*wire.ReportLine) {})
		each := "unresolved open " + whose
		f.wantCases(options, each, each, each, "unresolved open agent")
	}
	want(1, "agent")
	want(2, "service")
}

func TestDatesChooseCasesByWhenTheyHappened(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	a := w.Agree("one", fixtures.Terms{})
	for range 2 {
		late := a.Retrieve()
		w.Wait(10 * day)
		a.Send(late)
	}
	f := w.archive(w.export("one"))
	options := deciding(types.Waived, f.cases(types.CaseOptions{}).Listed...)
	for days, want := range map[time.Duration]int{0: 1, 5: 0, 10: 1} {
		from := march.Add(days * day)
		ok(t, f.use(func(a *Archive) error {
			found, err := a.Cases(t.Context(), f.roots, types.Filter{From: from, Before: from.Add(day)}, options)
			if err == nil && (found.Statuses[types.Waived] != want || len(found.Unmatched) > 0) {
				t.Errorf("on day %d it finds %+v", days, found)
			}
			return err
		}))
	}
}

// eventful plays some nights of three agreements, with breaches, late reports and rollbacks.
func eventful(t *testing.T, r *rapid.T) *world {
	w := newWorld(t, "storage-free", march)
	for _, id := range []string{"one", "two", "three"} {
		a := w.Agree(id, fixtures.Terms{Access: 20 * day, Retention: day, Principal: "urn:example:" + id[:1]})
		write := startCopy(a)
		for range rapid.IntRange(1, 3).Draw(r, "nights") {
			switch rapid.IntRange(0, 4).Draw(r, "step") {
			case 0:
				hold(w, a, write, 2)
			case 1:
				end := a.End(write)
				w.Wait(2 * day)
				a.Send(end)
			case 2:
				a.Send(a.Deliver(), a.Write("", nil))
			case 3: // a later snapshot lacks the next report
				w.Wait(time.Hour)
				w.export(id)
				w.Wait(-time.Hour)
				a.Send(a.Retrieve())
				w.export(id)
			}
			w.Wait(day)
			w.export(id)
		}
	}
	return w
}

// figures returns all that the questions say, but for the alarms.
func (f file) figures(decisions []types.Decision) (all []any) {
	ok(f.t, f.use(func(a *Archive) error {
		overview := must(a.overview(f.t.Context(), f.roots, types.Filter{}, decisions...))
		for _, c := range overview.Cases.Listed {
			if c.Standing = (types.Standing{}); c.Divergence != nil {
				c.Divergence.Known = false
			}
			all = append(all, c)
		}
		overview.Cases = types.Cases{}
		all = append(all, overview)
		_, err := a.Changes(f.t.Context(), f.roots, types.Filter{}, types.Since{}, func(c types.Change) error {
			all = append(all, c.Problem)
			return nil
		}, decisions...)
		return err
	}))
	report := f.check(types.CheckOptions{Decisions: decisions, MaxAge: day, FailOn: metrics.Selection{"findings"}})
	for _, checked := range report.Snapshots {
		all = append(all, checked.Recorded, checked.Status, checked.Counts, len(checked.Divergences))
	}
	return append(all, report.Head, report.Intact())
}

func caseIDs(found *types.Cases) (ids []string) {
	for _, c := range found.Listed {
		ids = append(ids, c.CaseID+" "+c.Kind+" "+c.HappenedAt.String())
	}
	return ids
}

func TestDecisionsChangeNoFigureAndCaseIDsFollowNoOrder(t *testing.T) {
	closed, kinds := 0, map[string]bool{}
	seeded.Check(t, 10, func(r *rapid.T) {
		w := eventful(t, r)
		f := newFile(t, w.roots(), w.bundles...)
		options := types.CaseOptions{MaxAge: day}
		found := f.cases(options)

		shuffled := newFile(t, w.roots(), rapid.Permutation(w.bundles).Draw(r, "order")...)
		copied := file{t: t, path: filepath.Join(t.TempDir(), "copy.db"), roots: f.roots}
		ok(t, shuffled.use(func(from *Archive) error {
			return copied.use(func(to *Archive) error {
				_, err := from.Copy(t.Context(), to, f.roots, types.CopyOptions{})
				return err
			})
		}))
		for _, other := range []file{shuffled, copied} {
			if got := caseIDs(other.cases(options)); !slices.Equal(got, caseIDs(found)) {
				r.Fatalf("another archive has the cases %q, and the first %q", got, caseIDs(found))
			}
		}

		var decisions []types.Decision
		for _, c := range found.Listed {
			kinds[c.Kind] = true
			switch as := rapid.SampledFrom(types.CaseStatuses()).Draw(r, "as"); as {
			case types.Open:
				decisions = append(decisions, types.Decision{As: types.Acknowledged, SnapshotID: c.SnapshotID})
			case types.Outage:
				decisions = append(decisions,
					types.Decision{As: as, Origin: c.Origin, ServiceID: c.ServiceID, From: c.HappenedAt, To: c.HappenedAt})
			default:
				decisions = append(decisions, c.Decide(as))
			}
		}
		path := filepath.Join(t.TempDir(), "known.txt")
		ok(t, AppendDecisions(t.Context(), path, decisions...))
		options.Decisions = must(ReadDecisions(path))
		if !reflect.DeepEqual(f.figures(nil), f.figures(options.Decisions)) {
			r.Fatalf("these decisions change a figure:\n%s", must(os.ReadFile(path)))
		}
		closed += len(found.Listed) - len(f.cases(options).Listed)
	})
	if closed == 0 || !kinds["rollback"] || !kinds["report_late"] || !kinds["retention_exceeded"] {
		t.Errorf("the decisions closed %d cases, among the kinds %v", closed, kinds)
	}
}

func TestTwoServicesMayUseOneAgreementID(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "storage-free", march)
	for _, id := range []string{"one", "other"} {
		w.Agree(id, fixtures.Terms{}).Deliver()
		w.Wait(day)
		w.export(id)
	}
	f := w.archive(w.bundles...)
	forge(f, "agreement_id = 'other'", func(row *storage.AgreementRow) { row.ServiceID, row.AgreementID = "rival", "one" })
	f.roots = nil
	stale := f.cases(types.CaseOptions{MaxAge: day, Kinds: []string{"stale"}}).Listed
	if len(stale) != 2 || stale[0].CaseID == stale[1].CaseID {
		t.Errorf("the cases are %+v", stale)
	}
	ok(t, f.use(func(a *Archive) error {
		if _, err := a.Current(t.Context(), nil, "one"); err == nil || !strings.Contains(err.Error(), "--service") {
			t.Errorf("an id that two services use gave %v", err)
		}
		current, err := a.CurrentOf(t.Context(), nil, types.Service{ServiceID: "rival"}, "one")
		if err == nil && current.ServiceID != "rival" {
			t.Errorf("it found %+v", current)
		}
		return err
	}))
}
