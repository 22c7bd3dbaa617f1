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

// What Run allows for waking late, for each copy that it must check and remove, and for sending that copy's end.
const (
	wakeAllowance = 2 * time.Second
	copyAllowance = 50 * time.Millisecond
	byteAllowance = 20 * time.Nanosecond
	sendAllowance = 50 * time.Millisecond
)

const (
	// passCopies is the most copies that one pass changes. A short pass lets the sender and other processes have
	// their turns, and no deadline comes during one.
	passCopies = 4
	// outboxWindow is how many reports may wait before a pass puts off the work that is not urgent. A report's
	// deadline runs from the work, so waiting first costs it nothing.
	outboxWindow = 2 * passCopies
	// checkpointDelay is how far into its day a checkpoint can be put off.
	checkpointDelay wire.Seconds = 3600
)

// Tick removes every copy whose deadline has come, and makes today's checkpoint
// for each other active copy that lacks one. A day that has passed stays missed.
// It returns the copies that it changed, also beside an error: trouble with one
// copy stops no other. It does not use the network, unless a delete command does.
func (e *Executor) Tick() (changed []Copy, err error) {
	var commands []wire.ID
	err = e.turn(func() (err error) {
		now := wire.TimeOf(e.deletionTime())
		var others []*inventory.Copy
		for _, h := range e.inventory.Open {
			if h.Deadline <= now && h.AwaitsCommand() {
				commands = append(commands, h.ID)
			} else {
				others = append(others, h)
			}
		}
		changed, _, err = e.tick(others, pace{urgent: now, window: math.MaxInt, maxChanges: math.MaxInt})
		return err
	})
	deleted, commandErr := e.deleteAllElsewhere(commands)
	return append(changed, deleted...), errors.Join(err, commandErr)
}

// pass is the scheduler's tick. It begins before the deadlines, changes only a few copies, and reports whether more
// may be due for removal at once. Every deadline up to floor is urgent, whatever the clock says.
func (e *Executor) pass(floor wire.Time) (more bool, err error) {
	err = e.turn(func() (err error) {
		open, now := slices.Clone(e.inventory.Open), e.deletionTime()
		urgent, early := max(floor, cutoff(open, now, copyAllowance)), cutoff(open, now, copyAllowance+sendAllowance)
		_, more, err = e.tick(open, pace{urgent: urgent, early: early, window: outboxWindow, maxChanges: passCopies})
		return err
	})
	return more, err
}

// cutoff returns the latest deadline for which removal must be under way, if each copy takes perCopy and the time
// for its bytes.
func cutoff(open []*inventory.Copy, now time.Time, perCopy time.Duration) wire.Time {
	latest, done := wire.TimeOf(now), now.Add(wakeAllowance)
	for _, h := range open {
		if !h.RemovedAt.IsZero() || h.Elsewhere != nil {
			continue
		}
		done = done.Add(perCopy + time.Duration(h.Bytes)*byteAllowance)
		if wire.TimeOf(done) >= h.Deadline {
			latest = max(latest, h.Deadline)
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
	for _, h := range copies {
		before, hasCapacity := e.journal.Size(), e.inventory.Pending() < p.window
		isDue := h.Deadline <= p.urgent || hasCapacity && h.Deadline <= p.early
		removing := h.OwesEnd || isDue && h.Elsewhere == nil
		if removing {
			errs = append(errs, e.expire(h))
		} else if h.NeedsCheckpoint(now) && (hasCapacity || h.NeedsCheckpoint(now.Add(-checkpointDelay))) {
			errs = append(errs, e.checkpoint(h))
		}
		// A copy that only fails is not counted, or a few could hold up the rest.
		if e.journal.Size() > before {
			changed = append(changed, describe(h, e.now()))
		}
		if len(changed) == p.maxChanges {
			return changed, removing, errors.Join(errs...)
		}
	}
	return changed, false, errors.Join(errs...)
}

// expire leaves no bytes past their deadline, whether or not they can be accounted for.
func (e *Executor) expire(h *inventory.Copy) error {
	if h.OwesEnd {
		return e.end(h)
	}
	var doubt error
	if h.IsActive() {
		doubt = e.release(h)
		if !errors.Is(doubt, ErrUncertain) {
			return doubt
		}
	}
	if !h.RemovedAt.IsZero() {
		return nil
	}
	return errors.Join(doubt, e.cleanUp(h, journal.Cleared))
}

func (e *Executor) checkpoint(h *inventory.Copy) error {
	if e.reporter == nil {
		return nil
	}
	if err := e.checkCapacity(0, 1, 0); err != nil {
		if h.Elsewhere != nil {
			return err
		}
		// A copy that can no longer be reported is not kept.
		return errors.Join(err, e.release(h))
	}
	if err := e.confirm(h, nil); err != nil {
		return err
	}
	// Reading the file took time, in which the clock may have done anything.
	seen := e.now()
	at := wire.TimeOf(seen)
	if at >= h.Deadline && h.Elsewhere == nil {
		return e.end(h)
	} else if !h.NeedsCheckpoint(at) {
		return nil
	}
	made, err := e.signLifecycle(h, h.Write, wire.StorageCheckpoint, at)
	if err != nil {
		return err
	}
	if err := e.commit(journal.Record{Op: journal.Checkpoint, Copy: h.ID, At: seen, Reports: []journal.Report{made}}); err != nil {
		return err
	}
	e.options.Log.Info("checkpoint", "copy", h.ID, "day", h.CheckedDay)
	return nil
}
