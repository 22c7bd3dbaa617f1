package custody

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Release ends custody of a copy, and leaves its children alone. Its end report
// waits for [Executor.Flush]. It works whatever blocks new copies, and at every
// limit. Releasing a copy again does nothing.
//
// For a copy that lives elsewhere, it runs the delete command.
func (e *Executor) Release(id string) (Copy, error) {
	if err := e.deleteElsewhere(context.Background(), wire.ID(id)); err != nil {
		return Copy{}, err
	}
	return e.change(id, func(h *copyState) error {
		if h.ended || h.settled {
			return nil
		}
		return e.release(h)
	})
}

// ReleaseAll releases every active copy and settles every uncertain one. It
// returns those that it ended, also beside an error: trouble with one stops no other.
func (e *Executor) ReleaseAll() (changed []Copy, err error) {
	var open []*copyState
	err = e.turn(func() error {
		open = e.openCopies()
		return nil
	})
	errs := []error{err}
	for _, h := range open {
		gone, err := e.Release(string(h.id))
		if errors.Is(err, ErrUncertain) {
			gone, err = e.Settle(string(h.id))
		}
		if err == nil {
			changed = append(changed, gone)
		}
		errs = append(errs, err)
	}
	return changed, errors.Join(errs...)
}

// Settle removes what is left of an uncertain copy, so that it no longer blocks
// new ones. If its reported bytes are all there, under no other name, this is a
// true deletion and the copy is Ended. Otherwise it is Settled and nothing is
// reported: an auditor sees no end for it.
// Settling a copy again does nothing.
func (e *Executor) Settle(id string) (Copy, error) {
	awaitsCommand := false
	settled, err := e.change(id, func(h *copyState) error {
		switch h.state() {
		case Active:
			return fmt.Errorf("copy %s is active, so there is nothing to settle; release it instead", h.id)
		case Uncertain:
			awaitsCommand = h.awaitsCommand()
			if !awaitsCommand {
				return e.cleanUp(h, opSettled)
			}
		}
		return nil
	})
	if awaitsCommand {
		return e.Release(id)
	}
	return settled, err
}

func (e *Executor) change(id string, operation func(*copyState) error) (changed Copy, err error) {
	err = e.with(id, func(h *copyState) error {
		err := operation(h)
		changed = h.describe(e.now())
		return err
	})
	return changed, err
}

func (e *Executor) release(h *copyState) error {
	if h.owesEnd {
		return e.end(h)
	}
	if err := h.checkActive(); err != nil {
		return err
	}
	if err := e.confirm(h, nil); err != nil && !h.owesEnd {
		return err
	}
	return e.end(h)
}

// cleanUp removes an uncertain copy, with the outcome given unless an end can
// truthfully be reported.
func (e *Executor) cleanUp(h *copyState, outcome op) error {
	if h.owesEnd {
		return e.end(h)
	}
	if h.written && h.Medium == wire.Disk {
		doubt, err := e.inspect(h, nil)
		if err != nil {
			return err
		}
		// An end speaks for this copy alone, not for what others may have read of it.
		if doubt == "" || doubt == FileExposed || h.owesEnd {
			return e.end(h)
		}
	}
	return e.discard(h, outcome)
}

// end removes a copy whose bytes have just been seen, and reports it. The end is
// dated at the removal, however many attempts it takes to record.
func (e *Executor) end(h *copyState) error {
	if !h.owesEnd {
		if err := e.remove(h); err != nil {
			return err
		}
		e.noteRemoval(h.id)
		e.recallRemovals()
	}
	err := e.recordEnd(h)
	if err != nil && !h.unsigned {
		return errors.Join(err, e.markRemoval(h))
	}
	if err == nil {
		e.unmarkRemoval(h)
	}
	return err
}

// recordEnd records only the removal if the end cannot be signed or dated yet.
func (e *Executor) recordEnd(h *copyState) error {
	canSign := e.dateRemoval(h) && e.reporter != nil
	if h.unsigned && !canSign {
		return nil
	}
	if err := e.syncRemoval(h); err != nil {
		return err
	}
	if !canSign {
		e.options.Log.Warn("removed, and its end is not yet signed", "copy", h.id, "deadline", h.deadline)
		return e.commit(record{Op: opRemoved, Copy: h.id, At: h.removedAt})
	}
	ended, err := e.signLifecycle(h, h.write, wire.StorageEnded, max(wire.TimeOf(h.removedAt), h.earliestEnd))
	if err != nil {
		return err
	}
	if err := e.commit(record{Op: opEnded, Copy: h.id, At: h.removedAt, Reports: []report{ended}}); err != nil {
		return err
	}
	e.options.Log.Info("released", "copy", h.id, "deadline", h.deadline)
	return nil
}

// discard removes whatever is left of a copy, and reports nothing.
func (e *Executor) discard(h *copyState, outcome op) error {
	if err := e.remove(h); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Even if the file was not there: an earlier attempt may have died before this.
	if err := e.syncRemoval(h); err != nil {
		return err
	}
	if err := e.commit(record{Op: outcome, Copy: h.id, At: e.now()}); err != nil {
		return err
	}
	e.options.Log.Warn("removed with no end report", "copy", h.id, "doubt", h.doubt())
	return nil
}

func (e *Executor) remove(h *copyState) error {
	if h.Elsewhere != nil {
		return nil
	}
	// One intent serves every later attempt, which bounds the room that a copy needs.
	if !h.deleting {
		// A full disk must not keep a copy. Without its intent, a crash leaves it lost, and no less gone.
		if err := e.commit(record{Op: opDeleting, Copy: h.id, At: e.now()}); err != nil {
			e.options.Log.Warn("removing a copy without its intent", "copy", h.id, "error", err)
		}
	}
	if h.Medium == wire.Memory {
		h.zero()
		return nil
	}
	if err := e.folder.root.Remove(h.fileName()); err != nil {
		return fmt.Errorf("cannot remove copy %s: %w", h.id, err)
	}
	e.reached("file removed")
	return nil
}

func (e *Executor) syncRemoval(h *copyState) error {
	if h.Medium == wire.Memory || h.Elsewhere != nil {
		return nil
	}
	if err := e.folder.sync(); err != nil {
		return fmt.Errorf("cannot make the removal of copy %s durable: %w", h.id, err)
	}
	e.reached("removal synced")
	return nil
}
