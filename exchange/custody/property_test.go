package custody

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
)

var (
	media = rapid.SampledFrom([]Medium{Disk, Disk, Memory})
	// These make sums that fall on, and just beside, the seconds and days that matter.
	pauses = rapid.SampledFrom([]time.Duration{
		time.Nanosecond, 400 * time.Millisecond, time.Second - 1, time.Second, time.Minute, 11 * time.Hour,
		day - time.Second, day, 2 * day,
	})
	retentions = rapid.SampledFrom([]time.Duration{
		3 * time.Second, day + time.Second, 2 * day, 3*day + time.Second, 30 * day,
	})
)

// anyCopy prefers an active copy, and is "" if there is none at all.
func (w *world) anyCopy(t *rapid.T) string {
	pool := w.inventory.Open
	if len(pool) == 0 || rapid.IntRange(0, 9).Draw(t, "any state") == 9 {
		pool = w.inventory.Copies
	}
	if len(pool) == 0 {
		return ""
	}
	return string(pool[rapid.IntRange(0, len(pool)-1).Draw(t, "copy")].ID)
}

// refusal lets an operation be refused only for a reason that is documented.
func refusal(t *rapid.T, err error) {
	t.Helper()
	if err == nil || errors.Is(err, ErrBlocked) || errors.Is(err, ErrExpired) || errors.Is(err, ErrUncertain) {
		return
	}
	for _, reason := range []string{
		"has no copy", "no longer held", "nothing to settle", "gone back", "reads only", "did not come under",
	} {
		if strings.Contains(err.Error(), reason) {
			return
		}
	}
	t.Fatalf("%v", err)
}

func (w *world) useAtRandom(t *rapid.T) {
	switch rapid.SampledFrom([]string{"store", "copy", "copy", "release"}).Draw(t, "use") {
	case "store":
		acquired := w.began.Add(min(w.clock.Now().Sub(w.began), day))
		refusal(t, errorOf(w.Store(article, acquired, media.Draw(t, "medium"))))
	case "copy":
		refusal(t, errorOf(w.Copy(w.anyCopy(t), media.Draw(t, "medium"))))
	case "release":
		refusal(t, errorOf(w.Release(w.anyCopy(t))))
	}
}

// crashing runs work, and drops the executor after so many steps of it.
func (w *world) crashing(steps int, work func()) {
	type crash struct{}
	w.reached = func(string) {
		steps--
		if steps < 0 {
			panic(crash{})
		}
	}
	defer func() {
		if cause := recover(); cause != nil && cause != (crash{}) {
			panic(cause)
		}
		w.abandon()
	}()
	work()
}

func TestAnyHistoryLeavesNothingUnresolved(outer *testing.T) {
	seeded.Check(outer, rounds.Of(10, 30), func(t *rapid.T) {
		due := rapid.SampledFrom([]time.Duration{20 * day, time.Hour}).Draw(t, "due")
		w := worldIn(t, outer.TempDir(), loopback.Options{
			Retention: retentions.Draw(t, "retention"), ReportDeadline: due,
		})
		w.store(Disk)
		var latest time.Duration
		move := func(by time.Duration) {
			offset := min(max(w.clock.Now().Sub(w.began)+by, 0), 60*day)
			w.at(offset)
			latest = max(latest, offset)
		}
		tick := func() { refusal(t, errorOf(w.Tick())) }
		flush := func() { refusal(t, errorOf(w.Flush(t.Context()))) }
		use := func() { w.useAtRandom(t) }
		spoilt := map[string]bool{}
		tamper := func(path string) {
			how := rapid.SampledFrom(tamperings).Draw(t, "tampering")
			if _, err := os.Lstat(path); err == nil && !spoilt[path] {
				w.must(how.tamper(path, filepath.Join(w.dealDir, filepath.Base(path))))
				spoilt[path] = true
			}
		}
		steps := []func(){
			use, use, use, use, tick, flush, w.restart,
			func() { move(pauses.Draw(t, "forwards")) },
			func() { move(pauses.Draw(t, "forwards")); tick() },
			func() { move(-pauses.Draw(t, "backwards")); use() },
			func() { refusal(t, errorOf(w.Settle(w.anyCopy(t)))) },
			func() {
				parent, pause := w.anyCopy(t), pauses.Draw(t, "there and back")
				move(pause)
				refusal(t, errorOf(w.Copy(parent, Disk)))
				move(-pause)
				refusal(t, errorOf(w.Release(parent)))
			},
			func() { tamper(w.file(Copy{ID: w.anyCopy(t)})) },
			func() {
				id := w.anyCopy(t)
				tamper(w.file(Copy{ID: id}))
				refusal(t, errorOf(w.Release(id)))
			},
			func() { w.crashing(rapid.IntRange(0, 4).Draw(t, "crash"), func() { use(); flush() }) },
			func() {
				jump := pauses.Draw(t, "jump") * time.Duration(rapid.SampledFrom([]int{-1, 1}).Draw(t, "way"))
				w.reached = func(string) { move(jump); jump = 0 }
				use()
				w.reached = func(string) {}
			},
		}
		for range rapid.IntRange(10, 40).Draw(t, "steps") {
			steps[rapid.IntRange(0, 1000).Draw(t, "step")%len(steps)]()
		}
		// An auditor may come at any moment.
		w.at(latest)
		w.audit()

		tick()
		w.at(latest + time.Second)
		w.drain()
		w.matchesAudit()
		for _, c := range w.status().Copies {
			equal(t, "that a spoilt copy has an end", spoilt[w.file(c)] && c.State == Ended, false)
		}
	})
}

// matchesAudit requires that the executor and the auditor tell one story.
func (w *world) matchesAudit() {
	status, audit := w.status(), w.audit()
	equal(w.t, "the pending reports", status.Reports.Pending, 0)
	equal(w.t, "the reports collected", audit.Reports.Client, status.Reports.Acknowledged)
	found, missed := map[string]int{}, map[string]int64{}
	for _, finding := range audit.Findings {
		found[string(finding.Kind)]++
		found[string(finding.Kind)+" of "+finding.Subject]++
		missed[finding.Subject] += finding.Count
	}
	equal(w.t, "the late reports", found["report_late"], status.Reports.Late)
	equal(w.t, "findings that no history can cause",
		found["outside_scope"]+found["acquired_outside_access"]+found["start_missing"], 0)
	ended := 0
	for _, c := range status.Copies {
		if c.State == Ended {
			ended++
			equal(w.t, "the missed checkpoints", c.MissedCheckpoints, missed[c.WriteEventID])
		}
		if found["retention_exceeded of "+c.WriteEventID] > 0 {
			equal(w.t, fmt.Sprintf("overdue, of %+v", c), c.RetentionOverdue, true)
		}
		if found["end_missing of "+c.WriteEventID] > 0 {
			equal(w.t, fmt.Sprintf("that the end is missing, of %+v", c), c.EndMissing, true)
		}
		if c.State == Ended || c.State == Settled {
			is(w.t, errorOf(os.Lstat(w.file(c))), os.ErrNotExist)
		}
	}
	equal(w.t, "the ended copies", audit.Storage.Ended, ended)
}

func TestLeavingItRunningGivesNoFinding(outer *testing.T) {
	seeded.Check(outer, rounds.Of(8, 20), func(t *rapid.T) {
		retention := min(retentions.Draw(t, "retention"), 4*day)
		w := worldIn(t, outer.TempDir(), loopback.Options{Retention: retention, ReportDeadline: time.Second})
		w.store(Disk)
		for range rapid.IntRange(3, 12).Draw(t, "steps") {
			w.live(pauses.Draw(t, "pause"))
			w.useAtRandom(t)
			if rapid.IntRange(0, 4).Draw(t, "restart") == 4 {
				w.restart()
			}
		}
		w.live(retention + time.Minute)
		w.auditFinds("within")
		for _, c := range w.status().Copies {
			equal(t, "overdue", c.RetentionOverdue, false)
		}
	})
}
