package custody

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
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
	return e.change(id, func(h *inventory.Copy) error {
		if h.Ended || h.Settled {
			return nil
		}
		return e.release(h)
	})
}

// ReleaseAll releases every active copy and settles every uncertain one. It
// returns those that it ended, also beside an error: trouble with one stops no other.
func (e *Executor) ReleaseAll() (changed []Copy, err error) {
	var open []*inventory.Copy
	err = e.turn(func() error {
		open = slices.Clone(e.inventory.Open)
		return nil
	})
	errs := []error{err}
	for _, h := range open {
		gone, err := e.Release(string(h.ID))
		if errors.Is(err, ErrUncertain) {
			gone, err = e.Settle(string(h.ID))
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
	settled, err := e.change(id, func(h *inventory.Copy) error {
		switch stateOf(h) {
		case Active:
			return fmt.Errorf("copy %s is active, so there is nothing to settle; release it instead", h.ID)
		case Uncertain:
			awaitsCommand = h.AwaitsCommand()
			if !awaitsCommand {
				return e.cleanUp(h, journal.Settled)
			}
		}
		return nil
	})
	if awaitsCommand {
		return e.Release(id)
	}
	return settled, err
}

func (e *Executor) change(id string, operation func(*inventory.Copy) error) (changed Copy, err error) {
	err = e.with(id, func(h *inventory.Copy) error {
		err := operation(h)
		changed = describe(h, e.now())
		return err
	})
	return changed, err
}

func (e *Executor) release(h *inventory.Copy) error {
	if h.OwesEnd {
		return e.end(h)
	}
	if err := checkActive(h); err != nil {
		return err
	}
	if err := e.confirm(h, nil); err != nil && !h.OwesEnd {
		return err
	}
	return e.end(h)
}

// cleanUp removes an uncertain copy, with the outcome given unless an end can
// truthfully be reported.
func (e *Executor) cleanUp(h *inventory.Copy, outcome journal.Op) error {
	if h.OwesEnd {
		return e.end(h)
	}
	if h.Written && h.Medium == wire.Disk {
		doubt, err := e.inspect(h, nil)
		if err != nil {
			return err
		}
		// An end speaks for this copy alone, not for what others may have read of it.
		if doubt == "" || doubt == FileExposed || h.OwesEnd {
			return e.end(h)
		}
	}
	return e.discard(h, outcome)
}

// end removes a copy whose bytes have just been seen, and reports it. The end is
// dated at the removal, however many attempts it takes to record.
func (e *Executor) end(h *inventory.Copy) error {
	if !h.OwesEnd {
		if err := e.remove(h); err != nil {
			return err
		}
		e.noteRemoval(h.ID)
		e.recallRemovals()
	}
	err := e.recordEnd(h)
	if err != nil && !h.Unsigned {
		return errors.Join(err, e.markRemoval(h))
	}
	if err == nil {
		e.unmarkRemoval(h)
	}
	return err
}

// recordEnd records only the removal if the end cannot be signed or dated yet.
func (e *Executor) recordEnd(h *inventory.Copy) error {
	canSign := e.dateRemoval(h) && e.reporter != nil
	if h.Unsigned && !canSign {
		return nil
	}
	if err := e.syncRemoval(h); err != nil {
		return err
	}
	if !canSign {
		e.options.Log.Warn("removed, and its end is not yet signed", "copy", h.ID, "deadline", h.Deadline)
		return e.commit(journal.Record{Op: journal.Removed, Copy: h.ID, At: h.RemovedAt})
	}
	ended, err := e.signLifecycle(h, h.Write, wire.StorageEnded, max(wire.TimeOf(h.RemovedAt), h.EarliestEnd))
	if err != nil {
		return err
	}
	if err := e.commit(journal.Record{Op: journal.Ended, Copy: h.ID, At: h.RemovedAt, Reports: []journal.Report{ended}}); err != nil {
		return err
	}
	e.options.Log.Info("released", "copy", h.ID, "deadline", h.Deadline)
	return nil
}

// discard removes whatever is left of a copy, and reports nothing.
func (e *Executor) discard(h *inventory.Copy, outcome journal.Op) error {
	if err := e.remove(h); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Even if the file was not there: an earlier attempt may have died before this.
	if err := e.syncRemoval(h); err != nil {
		return err
	}
	if err := e.commit(journal.Record{Op: outcome, Copy: h.ID, At: e.now()}); err != nil {
		return err
	}
	e.options.Log.Warn("removed with no end report", "copy", h.ID, "doubt", h.Doubt())
	return nil
}

func (e *Executor) remove(h *inventory.Copy) error {
	if h.Elsewhere != nil {
		return nil
	}
	// One intent serves every later attempt, which bounds the room that a copy needs.
	if !h.Deleting {
		// A full disk must not keep a copy. Without its intent, a crash leaves it lost, and no less gone.
		if err := e.commit(journal.Record{Op: journal.Deleting, Copy: h.ID, At: e.now()}); err != nil {
			e.options.Log.Warn("removing a copy without its intent", "copy", h.ID, "error", err)
		}
	}
	if h.Medium == wire.Memory {
		h.Zero()
		return nil
	}
	if err := e.folder.root.Remove(fileName(h)); err != nil {
		return fmt.Errorf("cannot remove copy %s: %w", h.ID, err)
	}
	e.reached("file removed")
	return nil
}

func (e *Executor) syncRemoval(h *inventory.Copy) error {
	if h.Medium == wire.Memory || h.Elsewhere != nil {
		return nil
	}
	if err := e.folder.sync(); err != nil {
		return fmt.Errorf("cannot make the removal of copy %s durable: %w", h.ID, err)
	}
	e.reached("removal synced")
	return nil
}
