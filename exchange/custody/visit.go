package custody

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// folderState is what the scheduler knows of one folder.
type folderState struct {
	place Place
	log   *slog.Logger
	// These remember how slow the service is. Each is used only by the one worker that has that job for the folder.
	attempts, drainAttempts attemptLimit

	// The scheduler's lock guards these.
	due    dueTimes
	outbox outboxState
	stale  bool   // its journal has changed since due was read
	logged string // the last cause of being degraded or refused
}

// dueTimes is when a folder next needs work. A time is zero if there is none to do.
type dueTimes struct {
	reading int64
	version version
	// copies are those not yet removed. The deadline of each that is in the folder is brought forward by margin.
	copies         []*inventory.Copy
	margin         wire.Seconds
	signAt, sendAt wire.Time
	// sendBy is the first moment at which a waiting report would be late.
	sendBy time.Time
}

// version tells one state of a journal from another. It is zero if there is none.
type version struct{ size, modified int64 }

func versionOf(place Place) version {
	info, err := os.Stat(filepath.Join(place.Dir(), journalFile))
	if err != nil {
		return version{}
	}
	return version{info.Size(), info.ModTime().UnixNano()}
}

func (s *scheduler) dueTimesOf(f *folderState) (due dueTimes, isStale bool, latest wire.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return f.due, f.stale, s.latest
}

// setDueTimes replaces a folder's due times, unless a later reading has done so.
func (s *scheduler) setDueTimes(f *folderState, read dueTimes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if read.reading > f.due.reading {
		// A change made since the reading may have been noticed already.
		f.due, f.stale, s.changed = read, versionOf(f.place) != read.version, true
	}
}

// markSent notes that the reports which waited at a reading have all gone.
func (s *scheduler) markSent(f *folderState, at dueTimes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.due.reading == at.reading {
		f.due.sendAt, s.changed = 0, true
	}
}

// readDueTimes takes a folder's due times from its executor. It takes a turn, so that the version is that of the
// records read.
func (s *scheduler) readDueTimes(f *folderState, e *Executor) error {
	var read dueTimes
	now := e.now()
	soonest := func(when *wire.Time, at wire.Time) {
		if *when == 0 || at < *when {
			*when = at
		}
	}
	err := e.turn(func() error {
		read = dueTimes{reading: s.readings.Add(1), version: versionOf(f.place), copies: e.inventory.Unremoved()}
		for _, c := range e.inventory.Open {
			if c.OwesEnd {
				soonest(&read.signAt, c.Write.OccurredAt)
			} else if c.IsActive() {
				soonest(&read.signAt, rules.CheckpointDayBegins(c.Write.OccurredAt, c.CheckedDay+1))
			}
		}
		for report := range e.inventory.Outbox() {
			soonest(&read.sendAt, report.OccurredAt)
			if late := report.OccurredAt.Add(e.inventory.Schedule.ReportSeconds + 1).Std(); late.After(now) {
				read.sendBy = earliest(read.sendBy, late)
			}
		}
		if s.resident.Load() == nil {
			read.bringForward(e.inventory.Schedule.ReportSeconds)
		}
		return nil
	})
	if err == nil {
		s.setDueTimes(f, read)
	}
	return err
}

// marginShare is the part of its time, one in so many, that a workspace's copy may give up for a margin.
const marginShare = 20

// bringForward has the copies deleted early by as long as the deadline for reports, so that a stop which makes no report
// late makes no copy overdue either.
func (d *dueTimes) bringForward(reportSeconds wire.Seconds) {
	margin := reportSeconds
	for _, c := range d.copies {
		margin = min(margin, wire.Seconds(c.Deadline-wire.TimeOf(c.AcquiredAt))/marginShare)
	}
	d.margin = max(0, margin-wire.Seconds(wakeAllowance/time.Second))
	for _, c := range d.copies {
		if c.Elsewhere == nil {
			c.Deadline = c.Deadline.Add(-d.margin)
		}
	}
}

type opener func(Keeper, Place) (*Executor, error)

// visit does work in a folder, and reads its due times again. If the folder cannot be opened, instead gets what can be
// salvaged of it.
func (s *scheduler) visit(f *folderState, open opener, work func(*Executor) error, instead func(*salvaged) error) error {
	e := s.resident.Load()
	if e == nil {
		keeper := s.Keeper
		keeper.Options.Log = f.log
		var err error
		if e, err = open(keeper, f.place); errors.Is(err, ErrBusy) {
			return err
		} else if err != nil {
			return s.visitRefused(f, err, instead)
		}
		defer e.Close()
	}
	err := work(e)
	return errors.Join(err, s.readDueTimes(f, e))
}

// visitRefused is visit for a folder that cannot be opened. The deadlines that were read earlier are kept, even if the
// journal is lost.
func (s *scheduler) visitRefused(f *folderState, cause error, work func(*salvaged) error) error {
	s.logDegraded(f, cause)
	last, _, _ := s.dueTimesOf(f)
	read := dueTimes{reading: s.readings.Add(1), version: versionOf(f.place)}
	r := salvage(f.place, last.copies)
	err := work(r)
	read.copies = r.copies
	s.setDueTimes(f, read)
	return err
}

// logDegraded logs why a folder is degraded or refused, unless cause is nil or repeats the last.
func (s *scheduler) logDegraded(f *folderState, cause error) {
	message := fmt.Sprint(cause)
	s.mu.Lock()
	isNew := message != f.logged
	f.logged = message
	s.mu.Unlock()
	if isNew && cause != nil {
		f.log.Error("custody is hindered", "error", cause)
	}
}

func nothing[T any](T) error { return nil }

var errScanning = errors.New("the folder is only being read")

// scan reads the due times of a stale folder. It verifies no agreement, so that a large workspace is soon known.
func (s *scheduler) scan(_ context.Context, f *folderState) error {
	if _, isStale, _ := s.dueTimesOf(f); !isStale {
		return nil
	}
	unverified := func(k Keeper, place Place) (*Executor, error) {
		if e, err := k.openDegraded(place, nil, errScanning); err == nil || errors.Is(err, ErrBusy) {
			return e, err
		}
		return k.Open(place)
	}
	defer s.timeVisit(time.Now())
	return s.visit(f, unverified, nothing, nothing)
}

// remove deletes the folder's copies that are due, but for those that live elsewhere.
func (s *scheduler) remove(ctx context.Context, f *folderState) error {
	due, _, latest := s.dueTimesOf(f)
	isDue := func(c *inventory.Copy) bool { return c.Elsewhere == nil && c.Deadline <= latest }
	if s.resident.Load() == nil && !slices.ContainsFunc(due.copies, isDue) {
		return nil
	}
	if s.resident.Load() == nil && len(due.copies) == 1 {
		defer s.timeVisit(time.Now())
	}
	return s.visit(f, Keeper.Open,
		func(e *Executor) error { return s.passAll(ctx, f, e, latest.Add(due.margin)) },
		func(r *salvaged) error { return r.removeAndLog(ctx, s.Options.Log, isDue) })
}

// passAll makes passes until no more copies are due for removal.
func (s *scheduler) passAll(ctx context.Context, f *folderState, e *Executor, latest wire.Time) error {
	if e.degradedCause != nil && s.resident.Load() == nil {
		// The lack of a client is logged once, and not for each folder.
		if _, err := s.Client(); err == nil {
			s.logDegraded(f, e.DegradedCause())
		}
	}
	var lastErr error
	for {
		more, err := e.pass(latest)
		lastErr = cmp.Or(err, lastErr)
		if !more || ctx.Err() != nil {
			return lastErr
		}
		// Delete commands must not wait for the end of a long run of removals.
		if err := s.readDueTimes(f, e); err != nil {
			return err
		}
	}
}

// command runs the delete command of a copy that lives elsewhere.
func (s *scheduler) command(ctx context.Context, id wire.ID) error {
	s.mu.Lock()
	f := s.owners[id]
	s.mu.Unlock()
	if f == nil {
		return nil
	}
	isDue := func(c *inventory.Copy) bool { return c.ID == id }
	return s.visit(f, Keeper.Open,
		func(e *Executor) error { return e.deleteElsewhere(ctx, id) },
		func(r *salvaged) error { return r.removeAndLog(ctx, s.Options.Log, isDue) })
}

// sign makes the folder's checkpoints, and signs the ends that it owes.
func (s *scheduler) sign(ctx context.Context, f *folderState) error {
	if due, _, _ := s.dueTimesOf(f); due.signAt == 0 || due.signAt > wire.TimeOf(s.Options.clock.now()) {
		return nil
	}
	return s.visit(f, Keeper.Open, func(e *Executor) error {
		if e.reporter == nil {
			return e.DegradedCause()
		}
		return s.passAll(ctx, f, e, 0)
	}, nothing)
}

func (s *scheduler) checkClock(ctx context.Context, client *agent.Client) error {
	return s.Options.clock.check(ctx, client.ServiceTime, s.Options.Log)
}

// send publishes a batch of the folder's reports. A resident executor sends all, since no other folder waits.
func (s *scheduler) send(ctx context.Context, f *folderState) error {
	publish := func(e *Executor) (sent []agent.Acknowledgement, err error) {
		return e.publish(ctx, f.attempts.bound(e.send, e.sendTimeout()))
	}
	for e := s.resident.Load(); e != nil; {
		if err := e.checkClock(ctx); err != nil {
			return err
		}
		if sent, err := publish(e); err != nil || len(sent) < batchSize {
			return err
		}
	}
	due, _, _ := s.dueTimesOf(f)
	if due.sendAt == 0 {
		return nil
	}
	// Another process has been at work, and has most likely sent them. That is cheaper to read than to open.
	if versionOf(f.place) != due.version && s.resident.Load() == nil && !f.place.HasUnsent() {
		s.markSent(f, due)
		return nil
	}
	err := s.visit(f, Keeper.Open, func(e *Executor) error { _, err := publish(e); return err }, nothing)
	s.pauseInOutage(ctx, err)
	return err
}

// maxDrainAttempt bounds the first attempt to flush an agreement. One that is cut off gets longer the next time.
const maxDrainAttempt = 30 * time.Second

// outboxState is what the scheduler knows of an agreement's reports that are not in a custody journal.
type outboxState struct {
	// looks counts the reasons to look at the outbox, and settled is that count when a look last left nothing to do.
	looks, settled int64
	// due is the earliest deadline of a waiting report, or zero.
	due time.Time
	// isListed says that the folder is in the scheduler's toDrain.
	isListed bool
	// isFresh leaves a report that has just appeared to its own process for one poll.
	isFresh bool
}

// firstDue returns the earliest deadline of some reports, or zero.
func firstDue(waiting []agent.Unsent) (due time.Time) {
	for _, unsent := range waiting {
		due = earliest(due, unsent.Due)
	}
	return due
}

// drain flushes an agreement's outbox, which a collector that has stopped may have left, whether or not it has copies.
func (s *scheduler) drain(ctx context.Context, f *folderState) error {
	s.mu.Lock()
	state := f.outbox
	s.mu.Unlock()
	timeout := maxDrainAttempt
	if left := s.timeLeft(state.due); left > 0 {
		timeout = min(timeout, max(left/4, pollInterval))
	}
	err := f.drainAttempts.attempt(ctx, timeout, func(ctx context.Context) error { return s.flushOutbox(ctx, f) })
	waiting, _ := agent.Outbox(f.place.Agreement) // the flush has met any error

	s.mu.Lock()
	f.outbox.due = firstDue(waiting)
	if err == nil && len(waiting) == 0 {
		f.outbox.settled = state.looks
	}
	s.mu.Unlock()
	s.pauseInOutage(ctx, err)
	return err
}

func (s *scheduler) flushOutbox(ctx context.Context, f *folderState) error {
	if e := s.resident.Load(); e != nil {
		_, err := e.flushAgreement(ctx)
		return err
	}
	sent, err := s.flushAgreement(ctx, f.place.Agreement)
	for _, acknowledgement := range sent {
		f.log.Info("acknowledged", "event", acknowledgement.EventID, "sequence", acknowledgement.Sequence)
	}
	return err
}

// flushAgreement sends an agreement's reports that are not in a custody journal. It opens the folder only if any wait.
func (k Keeper) flushAgreement(ctx context.Context, dir string) ([]agent.Acknowledgement, error) {
	client, err := k.Client()
	if err != nil {
		if waiting, _ := agent.Outbox(dir); len(waiting) == 0 {
			return nil, nil
		}
		return nil, fmt.Errorf("%v, so %w", err, ErrUnsigned)
	}
	if !client.NeedsFlush(dir) {
		return nil, nil
	}
	reporter, err := client.Reporter(dir)
	if err != nil {
		return nil, err
	}
	return reporter.Flush(ctx)
}

// pauseInOutage slows a workspace's worker down. In an outage every folder fails, and trying them all at full speed
// helps no one.
func (s *scheduler) pauseInOutage(ctx context.Context, err error) {
	if err != nil && !api.AboutAgreement(err) && s.resident.Load() == nil {
		api.Sleep(ctx, s.Options.poll)
	}
}

// timeLeft returns how far off a deadline is, or 0 for the zero time.
func (s *scheduler) timeLeft(due time.Time) time.Duration {
	if due.IsZero() {
		return 0
	}
	return due.Sub(s.Options.clock.now())
}

// earliest returns the earlier of two times, of which a zero one does not count.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
