package custody

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/wire"
)

// Tick removes every copy whose deadline has come, and makes today's checkpoint
// for each other active copy that lacks one. A day that has passed stays missed.
// It returns the copies that it changed, also beside an error: trouble with one
// copy stops no other. It does not use the network.
func (e *Executor) Tick() ([]Copy, error) { return e.tick(exactly, math.MaxInt) }

// A cutoff gives the latest deadline that calls for removal now.
type cutoff func(open []*holding, now time.Time) wire.Time

func exactly(_ []*holding, now time.Time) wire.Time { return wire.TimeOf(now) }

// What Run allows for waking late, and for each copy that it must check and remove.
const (
	wakeAllowance = 2 * time.Second
	copyAllowance = 50 * time.Millisecond
	byteAllowance = 20 * time.Nanosecond
)

// early begins in time to have removed every copy before its deadline, even when
// thousands share one.
func early(open []*holding, now time.Time) wire.Time {
	latest, done := wire.TimeOf(now), now.Add(wakeAllowance)
	for _, h := range open {
		if done = done.Add(copyAllowance + time.Duration(h.Bytes)*byteAllowance); wire.TimeOf(done) >= h.deadline {
			latest = max(latest, h.deadline)
		}
	}
	return latest
}

func (e *Executor) tick(due cutoff, checkpoints int) (changed []Copy, err error) {
	err = e.turn(func() error {
		var errs []error
		now := e.now()
		latest := due(e.open, now)
		for _, h := range e.openCopies() {
			before := e.journal.size
			switch {
			case h.deadline <= latest:
				errs = append(errs, e.expire(h))
			case checkpoints > 0 && h.state() == Active && h.day(wire.TimeOf(now)) > h.checkedDay:
				if errs = append(errs, e.checkpoint(h)); e.journal.size > before {
					checkpoints--
				}
			}
			if e.journal.size > before {
				changed = append(changed, h.describe(e.now()))
			}
		}
		return errors.Join(errs...)
	})
	return changed, err
}

// expire leaves no bytes past their deadline, whether or not they can be accounted for.
func (e *Executor) expire(h *holding) error {
	var doubt error
	if h.state() == Active {
		if doubt = e.release(h); !errors.Is(doubt, ErrUncertain) {
			return doubt
		}
	}
	if !h.removedAt.IsZero() {
		return nil
	}
	return errors.Join(doubt, e.cleanUp(h, opCleared))
}

func (e *Executor) checkpoint(h *holding) error {
	if err := e.checkRoom(0, 1); err != nil {
		// A copy that can no longer be reported is not kept.
		return errors.Join(err, e.release(h))
	}
	if err := e.confirm(h, nil); err != nil {
		return err
	}
	// Reading the file took time, in which the clock may have done anything.
	seen := e.now()
	at := wire.TimeOf(seen)
	if at >= h.deadline {
		return e.end(h)
	} else if h.day(at) <= h.checkedDay {
		return nil
	}
	made, err := e.signLifecycle(h, h.write, wire.StorageCheckpoint, at)
	if err != nil {
		return err
	}
	if err := e.commit(record{Op: opCheckpoint, Copy: h.id, At: seen, Reports: []report{made}}); err != nil {
		return err
	}
	e.options.Log.Info("checkpoint", "copy", h.id, "day", h.checkedDay)
	return nil
}

const (
	// Run looks at the clock this often, rather than sleeping until a deadline,
	// because the clock can jump and other processes can add copies.
	pollInterval = 250 * time.Millisecond
	// passCheckpoints keeps a pass short, so that no deadline comes during one.
	passCheckpoints = 4
	longestPause    = 30 * time.Second
)

// Run ticks and publishes until ctx is done, and then returns nil. It releases a
// copy about two seconds before its deadline, or earlier if many or large ones
// are due together, and no copy is made in those last two seconds. It logs and
// outlives an outage or trouble with one copy, and returns an error only if the
// executor is closed or its journal cannot be read.
func (e *Executor) Run(ctx context.Context) error {
	e.countRun(1)
	defer e.countRun(-1)
	ctx, stop := context.WithCancel(ctx)
	var publisher sync.WaitGroup
	defer publisher.Wait()
	defer stop()
	// Several attempts must fit within the deadline for reports.
	patience := min(longestPause, max(pollInterval, time.Duration(e.due)*time.Second/4))
	publisher.Go(func() { e.repeat(ctx, "cannot publish", patience, func() error { return e.drain(ctx) }) })
	return e.repeat(ctx, "cannot tick", pollInterval, e.pass)
}

func (e *Executor) countRun(change int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.running += change
}

func (e *Executor) pass() error {
	_, err := e.tick(early, passCheckpoints)
	return err
}

func (e *Executor) drain(ctx context.Context) error {
	for {
		if sent, err := e.publish(ctx); err != nil || len(sent) == 0 {
			return err
		}
	}
}

// repeat backs off to patience while work fails, and logs each new failure once.
func (e *Executor) repeat(ctx context.Context, complaint string, patience time.Duration, work func() error) error {
	pause, logged := pollInterval, ""
	for {
		err := work()
		switch failure := e.failed(); {
		case ctx.Err() != nil:
			return nil
		case failure != nil:
			return failure
		case err == nil:
			pause, logged = pollInterval, ""
		default:
			if pause = min(2*pause, patience); err.Error() != logged {
				logged = err.Error()
				e.options.Log.Error(complaint, "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func (e *Executor) failed() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.failure
}
