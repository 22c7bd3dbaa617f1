package custody

import (
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Tick removes every copy whose deadline has come, and makes today's checkpoint
// for each other active copy that lacks one. A day that has passed stays missed.
// It returns the copies that it changed, also beside an error: trouble with one
// copy stops no other. It does not use the network, unless a delete command does.
func (e *Executor) Tick() (changed []Copy, err error) {
	var elsewhere []wire.ID
	err = e.turn(func() error {
		var errs []error
		now, latest := wire.TimeOf(e.now()), wire.TimeOf(e.deletionTime())
		for _, h := range e.openCopies() {
			before := e.journal.size
			if h.deadline <= latest && h.awaitsCommand() {
				elsewhere = append(elsewhere, h.id)
			} else if h.deadline <= latest || h.owesEnd {
				errs = append(errs, e.expire(h))
			} else if h.needsCheckpoint(now) {
				errs = append(errs, e.checkpoint(h))
			}
			if e.journal.size > before {
				changed = append(changed, h.describe(e.now()))
			}
		}
		return errors.Join(errs...)
	})
	deleted, commandErr := e.deleteAllElsewhere(elsewhere)
	return append(changed, deleted...), errors.Join(err, commandErr)
}

func (h *copyState) needsCheckpoint(at wire.Time) bool {
	return h.state() == Active && h.day(at) > h.checkedDay
}

// expire leaves no bytes past their deadline, whether or not they can be accounted for.
func (e *Executor) expire(h *copyState) error {
	if h.owesEnd {
		return e.end(h)
	}
	var doubt error
	if h.state() == Active {
		doubt = e.release(h)
		if !errors.Is(doubt, ErrUncertain) {
			return doubt
		}
	}
	if !h.removedAt.IsZero() {
		return nil
	}
	return errors.Join(doubt, e.cleanUp(h, opCleared))
}

func (e *Executor) checkpoint(h *copyState) error {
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
	if at >= h.deadline && h.Elsewhere == nil {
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
