package custody

import (
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

func TestDailyCheckpointsCountFromTheStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	const start = 5 * time.Hour
	w.at(start + 900*time.Millisecond)
	c := w.store(Disk)
	w.flush()
	for _, step := range []struct {
		at   time.Duration
		sent int
	}{
		{day - time.Nanosecond, 0}, {day, 1}, {day + time.Hour, 0},
		{3*day - time.Nanosecond, 1}, {3 * day, 1}, {2 * day, 0}, {3*day + time.Second, 0}, {4*day + 12*time.Hour, 1},
	} {
		w.at(start + step.at)
		w.restart()
		equal(t, "the checkpoints at "+step.at.String(), w.flush(), step.sent)
	}
	w.at(start + 5*day + time.Hour)
	w.got(w.Release(c.ID))
	w.flush()
	equal(t, "the reports", w.auditFinds("within").Reports.Client, 7)
}

func TestAnEndInItsCheckpointsSecond(t *testing.T) {
	t.Parallel()
	// The next second is the deadline itself, which the end must not pass.
	w := newWorld(t, loopback.Options{Retention: day + time.Second})
	c := w.store(Disk)
	w.flush()
	w.at(day + 200*time.Millisecond)
	equal(t, "the checkpoints", w.flush(), 1)
	w.at(day + 700*time.Millisecond)
	w.got(w.Release(c.ID))
	equal(t, "the files", len(w.copyFiles()), 0)
	w.restart()
	c = w.current(c)
	equal(t, "the removal", c.RemovedAt, w.began.Add(day+700*time.Millisecond))
	equal(t, "the reported end", c.EndedAt, w.began.Add(day+time.Second))
	equal(t, "overdue", c.RetentionOverdue, false)
	w.at(day + time.Second - time.Nanosecond)
	equal(t, "the reports sent early", w.flush(), 0)
	equal(t, "the outbox", w.status().Reports, Reports{Acknowledged: 3, Pending: 1, HeldUntil: c.EndedAt})
	w.at(day + time.Second)
	equal(t, "the reports sent in time", w.flush(), 1)
	w.auditFinds("within")
}

func TestRetentionRoundsTowardsCleanup(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Minute})
	w.at(999 * time.Millisecond)
	c := w.got(w.Store(article, w.clock.Now(), Disk))
	w.at(time.Minute - time.Nanosecond)
	w.flush()
	equal(t, "the state before the deadline", w.current(c).State, Active)
	w.at(time.Minute)
	changed, err := w.Tick()
	w.must(err)
	equal(t, "the state at the deadline", changed[0].State, Ended)
	equal(t, "overdue", changed[0].RetentionOverdue, false)
	w.flush()
	w.auditFinds("within")
}

func TestALateWakeLeavesItsGap(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	c := w.store(Disk)
	w.flush()
	w.at(2*day - time.Nanosecond)
	equal(t, "what blocks on the last instant of day 1", len(w.status().Blocked), 0)
	w.at(2 * day)
	w.blockedBy("checkpoints_missed")
	w.at(4*day + time.Hour)
	equal(t, "the checkpoints of a late wake", w.flush(), 1)
	w.restart()
	equal(t, "the missed checkpoints", w.current(c).MissedCheckpoints, 3)
	is(t, errorOf(w.Copy(c.ID, Disk)), ErrBlocked)
	w.at(2 * day)
	equal(t, "the checkpoints after setting the clock back", w.flush(), 0)
	w.at(4*day + 2*time.Hour)
	w.got(w.Release(c.ID))
	w.flush()
	w.blockedBy("checkpoints_missed")
	finding := w.auditFinds("within", "checkpoints_missing").Findings[0]
	equal(t, "the finding's count", finding.Count, 3)
	equal(t, "the finding's subject", finding.Subject, c.WriteEventID)
}

func TestOverdueRetentionStaysVisible(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Hour})
	c := w.store(Disk)
	w.flush()
	w.at(time.Hour + 90*time.Second)
	equal(t, "overdue before cleanup", w.current(c).RetentionOverdue, true)
	w.flush()
	w.restart()
	equal(t, "overdue after cleanup", w.current(c).RetentionOverdue, true)
	equal(t, "the files", len(w.copyFiles()), 0)
	equal(t, "the seconds over", w.auditFinds("exceeded", "retention_exceeded").Findings[0].Seconds, 90)
}

func TestAWritePastTheDeadlineIsOverdueWhateverTheClock(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: time.Minute})
	w.reached = func(string) { w.at(2 * time.Minute) }
	c := w.store(Disk)
	w.at(time.Second)
	equal(t, "overdue", w.current(c).RetentionOverdue, true)
}

func TestMissingAndLateReportsBlock(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{ReportDeadline: time.Minute})
	first := w.store(Disk)
	w.at(61*time.Second - time.Nanosecond)
	w.got(w.Copy(first.ID, Disk))
	w.at(61 * time.Second)
	w.blockedBy("reports_overdue")
	w.got(w.Release(first.ID))
	equal(t, "the reports", w.status().Reports, Reports{Pending: 5, Overdue: 2})
	w.flush()
	w.restart()
	equal(t, "the reports", w.status().Reports, Reports{Acknowledged: 5, Late: 2})
	w.blockedBy("reports_late")
	w.auditFinds("pending", "report_late", "report_late")
}

func TestAParentEndsAfterItsChildsWriteWhateverTheClock(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	parent := w.store(Disk)
	w.at(10 * time.Minute)
	w.got(w.Copy(parent.ID, Disk))
	w.at(5 * time.Minute)
	equal(t, "the end", w.got(w.Release(parent.ID)).EndedAt, w.began.Add(10*time.Minute))
	equal(t, "the reports whose time has come", w.flush(), 2)
	w.at(10 * time.Minute)
	equal(t, "the rest", w.flush(), 3)
	w.auditFinds("pending")
}

func TestAHandoverLeavesDeadlinesUnchanged(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{Retention: 2*day + time.Hour})
	root := w.store(Disk)
	w.flush()
	w.at(time.Hour)
	w.must(errorOf(w.HandOver(t.Context())))
	w.Retention = 300 * day
	w.must(w.SetPolicy(w.Rule()))
	w.restart()
	equal(t, "the child's deadline", w.got(w.Copy(root.ID, Disk)).Deadline, w.began.Add(2*day+time.Hour))
	w.live(3 * day)
	equal(t, "the ended copies, at the predecessor", w.auditFinds("within").Storage.Ended, 2)
}

func TestALineageHasAtMost64Writes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, loopback.Options{})
	last := w.store(Disk)
	for range wire.MaxLineage - 1 {
		last = w.got(w.Copy(last.ID, Memory))
	}
	is(t, errorOf(w.Copy(last.ID, Memory)), ErrLimit)
	w.got(w.Copy(last.ParentID, Memory))
	sent, err := w.Flush(t.Context())
	w.must(err)
	equal(t, "one batch", len(sent), 64)
	equal(t, "the rest", w.flush(), 66)
	equal(t, "the lineage", w.auditFinds("pending").Storage.MaxLineage, 64)
}
