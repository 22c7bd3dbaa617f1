package custody

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// The time that Run allows for waking late, for each copy that it must check and remove, and for sending that copy's
// end.
const (
	wakeAllowance = 2 * time.Second
	copyAllowance = 50 * time.Millisecond
	byteAllowance = 20 * time.Nanosecond
	sendAllowance = 50 * time.Millisecond
)

const (
	// passCopies is the most copies that one pass changes. A short pass lets the sender and other processes have their
	// turns, and no deadline comes during one.
	passCopies = 4
	// outboxWindow is how many reports may wait before a pass puts off the work that is not urgent. A report's deadline
	// runs from the work, so waiting first costs it nothing.
	outboxWindow = 2 * passCopies
	// checkpointDelay is how far into its day a checkpoint can be put off.
	checkpointDelay wire.Seconds = 3600
)

// Tick removes every copy whose deadline has come, and makes today's checkpoint for each other active copy that lacks
// one. A day that has passed stays missed. It returns the copies that it changed, also beside an error: a failure with
// one copy stops no other. It does not use the network, unless a delete command does.
func (e *Executor) Tick() (changed []Copy, err error) {
	var commands []wire.ID
	err = e.turn(func() (err error) {
		now := wire.TimeOf(e.deletionTime())
		var others []*inventory.Copy
		for _, c := range e.inventory.Open {
			if c.Deadline <= now && c.AwaitsCommand() {
				commands = append(commands, c.ID)
			} else {
				others = append(others, c)
			}
		}
		changed, _, err = e.tick(others, pace{urgent: now, window: math.MaxInt, maxChanges: math.MaxInt})
		return err
	})
	deleted, commandErr := e.deleteAllElsewhere(commands)
	return append(changed, deleted...), errors.Join(err, commandErr)
}

// pass is the scheduler's tick. It begins before the deadlines, changes only a few copies, and reports whether more may
// be due for removal at once. Every deadline up to floor is urgent, whatever the clock says.
func (e *Executor) pass(floor wire.Time) (more bool, err error) {
	err = e.turn(func() (err error) {
		open, now := slices.Clone(e.inventory.Open), e.deletionTime()
		urgent, early := max(floor, cutoff(open, now, copyAllowance)), cutoff(open, now, copyAllowance+sendAllowance)
		_, more, err = e.tick(open, pace{urgent: urgent, early: early, window: outboxWindow, maxChanges: passCopies})
		return err
	})
	return more, err
}

// cutoff returns the latest deadline for which removal must be under way, if each copy takes perCopy and the time for
// its bytes.
func cutoff(open []*inventory.Copy, now time.Time, perCopy time.Duration) wire.Time {
	latest, done := wire.TimeOf(now), now.Add(wakeAllowance)
	for _, c := range open {
		if !c.RemovedAt.IsZero() || c.Elsewhere != nil {
			continue
		}
		done = done.Add(perCopy + time.Duration(c.Bytes)*byteAllowance)
		if wire.TimeOf(done) >= c.Deadline {
			latest = max(latest, c.Deadline)
		}
	}
	return latest
}

// pace says how much work one tick does.
type pace struct {
	// A copy is removed if its deadline is up to urgent, or up to early while fewer than window reports wait.
	urgent, early      wire.Time
	window, maxChanges int
}

// tick removes the copies that are due, and checkpoints the others. It runs no delete command. more says that it
// stopped at maxChanges, while removing. The caller has a turn.
func (e *Executor) tick(copies []*inventory.Copy, p pace) (changed []Copy, more bool, err error) {
	var errs []error
	now := wire.TimeOf(e.now())
	for _, c := range copies {
		before, hasCapacity := e.journal.Size(), e.inventory.Pending() < p.window
		isDue := c.Deadline <= p.urgent || hasCapacity && c.Deadline <= p.early
		removing := c.OwesEnd || isDue && c.Elsewhere == nil
		if removing {
			errs = append(errs, e.expire(c))
		} else if c.NeedsCheckpoint(now) && (hasCapacity || c.NeedsCheckpoint(now.Add(-checkpointDelay))) {
			errs = append(errs, e.checkpoint(c))
		}
		// A copy that only fails is not counted, or a few could hold up the rest.
		if e.journal.Size() > before {
			changed = append(changed, describe(c, e.now()))
		}
		if len(changed) == p.maxChanges {
			return changed, removing, errors.Join(errs...)
		}
	}
	return changed, false, errors.Join(errs...)
}

// expire removes a copy that is due, whether or not its end can be reported.
func (e *Executor) expire(c *inventory.Copy) error {
	if c.OwesEnd {
		return e.end(c)
	}
	var doubt error
	if c.IsActive() {
		doubt = e.release(c)
		if !errors.Is(doubt, ErrUncertain) {
			return doubt
		}
	}
	if !c.RemovedAt.IsZero() {
		return nil
	}
	return errors.Join(doubt, e.cleanUp(c, journal.Cleared))
}

func (e *Executor) checkpoint(c *inventory.Copy) error {
	if e.reporter == nil {
		return nil
	}
	if err := e.checkCapacity(0, 1, 0); err != nil {
		if c.Elsewhere != nil {
			return err
		}
		// A copy that can no longer be reported is not kept.
		return errors.Join(err, e.release(c))
	}
	if err := e.confirm(c, nil); err != nil {
		return err
	}
	// Reading the file took time, in which the clock may have done anything.
	seen := e.now()
	at := wire.TimeOf(seen)
	if at >= c.Deadline && c.Elsewhere == nil {
		return e.end(c)
	} else if !c.NeedsCheckpoint(at) {
		return nil
	}
	made, err := e.signLifecycle(c, c.Write, wire.StorageCheckpoint, at)
	if err != nil {
		return err
	}
	if err := e.record(journal.Checkpoint, c, seen, made); err != nil {
		return err
	}
	e.options.Log.Info("checkpoint", "copy", c.ID, "day", c.CheckedDay)
	return nil
}
