package archive

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/fixtures"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/archivetest"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// nightly is a provider whose agreements each hold one copy.
type nightly struct {
	*world
	agreements []*fixtures.Agreement
	copies     []*fixtures.Report
}

func newNightly(t testing.TB, agreements int, start time.Time) *nightly {
	n := &nightly{world: newWorld(t, "storage-free", start)}
	for i := range agreements {
		a := n.Agree(fmt.Sprint("a", i), fixtures.Terms{Use: 1000 * day, Retention: 1000 * day})
		write := a.Write("", nil)
		a.Send(write, a.Start(write))
		n.agreements, n.copies = append(n.agreements, a), append(n.copies, write)
	}
	return n
}

// night adds a checkpoint to the first count agreements, and returns their bundles.
func (n *nightly) night(count int) (bundles []string) {
	n.Wait(day)
	for i, a := range n.agreements[:count] {
		a.Send(a.Checkpoint(n.copies[i]))
		bundles = append(bundles, n.export(fmt.Sprint("a", i)))
	}
	return bundles
}

func (n *nightly) firstNight(place archivetest.Place, count int) file {
	bundles := n.night(count)
	return newArchive(n.t, place, n.roots(), bundles...)
}

// verified lists the imports that a check verified.
func verified(report *types.Report) (numbers []int64) {
	for _, checked := range report.Snapshots {
		if checked.Status != types.StatusSkipped {
			numbers = append(numbers, checked.Recorded.Import)
		}
	}
	slices.Sort(numbers)
	return numbers
}

func TestSinceVerifiesLaterImportsAndThatTheHeadIsInTheChain(t *testing.T) {
	thorough(t)
	n := newNightly(t, 3, march)
	f := n.firstNight(archivetest.File, 3)
	head := f.wantSound(3, "").Head
	other := newFile(t, n.roots(), n.bundles[1], n.bundles[0], n.bundles[2])
	f.add(n.night(2)...)

	report := f.check(types.CheckOptions{Since: head})
	if !slices.Equal(verified(report), []int64{4, 5}) || len(report.Snapshots) != 2 ||
		!report.Partial || !report.CoversHead || report.Verdict() != types.Passed {
		t.Errorf("got %+v", report)
	}
	if again := f.check(types.CheckOptions{Since: report.Head}); len(again.Snapshots) != 0 || again.Head != report.Head || again.Verdict() != types.Passed {
		t.Errorf("with nothing new, got %+v", again)
	}
	if report := other.check(types.CheckOptions{Since: head}); report.Intact() {
		t.Errorf("a head of another chain passed: %+v", report)
	}
	for name, damage := range map[string]func(file){
		"a new line": func(f file) { forge(f, "kind = 1", func(p *storage.Blob) { p.Frame = []byte{0} }) },
		"an old line it keeps": func(f file) {
			f.tamper("UPDATE pieces SET frame = x'00' WHERE digest IN (SELECT base FROM pieces WHERE kind = 1)")
		},
		"a new figure":  func(f file) { forge(f, "true", func(s *storage.Summary) { s.Copies++ }) },
		"a new link":    func(f file) { f.tamper("DELETE FROM imports WHERE number = 4") },
		"an old import": func(f file) { f.tamper("DELETE FROM imports WHERE number = 1; DELETE FROM summaries WHERE number = 1") },
	} {
		damaged := f.clone(t)
		damage(damaged)
		if report := damaged.check(types.CheckOptions{Since: head}); report.Intact() {
			t.Errorf("%s: got %+v", name, report)
		}
	}
}

func TestPartsAreDisjointAndCoverTheArchive(t *testing.T) {
	thorough(t)
	const parts = 3
	n := newNightly(t, 12, march)
	f := n.firstNight(archivetest.File, 12)
	head := f.wantSound(12, "").Head
	f.add(n.night(4)...)
	damaged := f.clone(t)
	forge(damaged, "number = 7", func(s *storage.Summary) { s.Copies++ })

	var all []int64
	failing := 0
	for part := 1; part <= parts; part++ {
		report := f.check(types.CheckOptions{Part: part, Parts: parts})
		own := verified(report)
		if !report.Partial || report.CoversHead || report.Verdict() != types.Passed || len(own) == 16 {
			t.Errorf("part %d: got %+v", part, report)
		}
		all = append(all, own...)
		want := append(slices.Clone(own), 13, 14, 15, 16)
		slices.Sort(want)
		both := f.check(types.CheckOptions{Part: part, Parts: parts, Since: head})
		if !slices.Equal(verified(both), slices.Compact(want)) || !both.CoversHead {
			t.Errorf("part %d with since verified %v", part, verified(both))
		}
		if !damaged.check(types.CheckOptions{Part: part, Parts: parts}).Intact() {
			failing++
		}
	}
	slices.Sort(all)
	if !slices.Equal(all, verified(f.check(types.CheckOptions{}))) || failing != 1 {
		t.Errorf("the parts verified %v, and %d of them met the damage", all, failing)
	}
}

func TestAPartialCheckStillNamesTheSilentProvider(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		n := newNightly(t, 2, time.Now().Add(-6*day))
		f := n.firstNight(place, 2)
		head := f.wantSound(2, "").Head
		n.Wait(4 * day)
		f.add(n.night(1)...)
		report := f.check(types.CheckOptions{Since: head, MaxAge: 2 * day})
		if statuses(report) != "sound skipped" || report.Snapshots[0].Stale || !report.Snapshots[1].Stale || report.Verdict() != types.Flagged {
			t.Errorf("got %+v", report)
		}
	})
}

func TestSinceFindsAForkWithAnyEarlierSnapshot(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		n := newNightly(t, 1, march)
		for range 3 {
			n.night(1)
		}
		rolledBack := n.exportWith("DELETE FROM intakes WHERE sequence > 2", "a0", march.Add(5*day))
		for name, order := range map[string][]string{
			"the rollback comes last":       append(slices.Clone(n.bundles), rolledBack),
			"what it rolls back comes last": {rolledBack, n.bundles[0]},
		} {
			f := newArchive(t, place, n.roots(), order[:len(order)-1]...)
			head := f.wantSound(len(order)-1, "").Head
			f.add(order[len(order)-1])
			report := f.check(types.CheckOptions{Since: head})
			if report.Verdict() != types.Flagged || !report.Intact() {
				t.Errorf("%s: got %+v", name, report)
			}
		}
	})
}

// keptIntakes returns the intakes that a condition selects, as a client would keep them.
func (w *world) keptIntakes(where string) *verify.KeptRecords {

	var lines string
	withStore(filepath.Join(w.dir, "store.db"), func(db *sql.DB) {
		ok(w.t, db.QueryRow("SELECT group_concat(intake, char(10)) FROM intakes WHERE "+where).Scan(&lines))
	})
	records := new(verify.KeptRecords)
	ok(w.t, records.Add(w.t.Context(), "kept", strings.NewReader(lines)))
	return records
}

func TestKeptRecordsAreHeldAgainstEveryAgreement(t *testing.T) {
	thorough(t)
	archivetest.EachBackend(t, func(t *testing.T, place archivetest.Place) {
		start := time.Now().Add(-10 * day)
		n := newNightly(t, 3, start)
		n.night(3)
		n.night(2)
		omitting := n.exportWith("DELETE FROM intakes WHERE agreement_id = 'a1' AND sequence > 2", "a1", start.Add(3*day))
		// a0 was exported before its last record, a1 leaves two out, and a2 never came.
		f := newArchive(t, place, n.roots(), n.bundles[0], omitting)
		head := f.wantSound(2, "").Head
		kept := n.keptIntakes("true")
		for _, c := range []struct {
			maxAge  time.Duration
			pending int
			omitted string
		}{
			{0, 4, "a1:2"},
			{20 * day, 4, "a1:2"},
			{2 * day, 0, "a0:1 a1:2 a2:3"},
		} {
			for _, options := range []types.CheckOptions{{}, {Since: head}, {Part: 1, Parts: 50}} {
				options.Kept, options.MaxAge = kept, c.maxAge
				report := f.check(options)
				var omitted []string
				for _, omission := range report.Kept.Omissions {
					omitted = append(omitted, fmt.Sprint(omission.AgreementID, ":", omission.Records))
				}
				if strings.Join(omitted, " ") != c.omitted || report.Kept.Found != 5 || report.Kept.Pending != c.pending || report.Verdict() != types.Flagged {
					t.Errorf("with %+v, got %+v", options, report.Kept)
				}
			}
		}
		if report := f.check(types.CheckOptions{Kept: n.keptIntakes("agreement_id = 'a0'")}); report.Verdict() != types.Passed {
			t.Errorf("a record after the newest snapshot gave %+v", report.Kept)
		}

		stranger := newNightly(t, 1, start)
		stranger.night(1)
		if report := f.check(types.CheckOptions{Kept: stranger.keptIntakes("true")}); report.Kept.Skipped != 3 || report.Verdict() != types.Inconclusive {
			t.Errorf("records that no trusted service signed gave %+v", report.Kept)
		}
	})
}
