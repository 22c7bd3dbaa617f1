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

// Release ends custody of a copy, and leaves its children alone. Its end report waits for [Executor.Flush]. It works
// whatever blocks new copies, and at every limit. Releasing a copy again does nothing.
//
// For a copy that lives elsewhere, it runs the delete command.
func (e *Executor) Release(id string) (Copy, error) {
	if err := e.deleteElsewhere(context.Background(), wire.ID(id)); err != nil {
		return Copy{}, err
	}
	return e.change(id, func(c *inventory.Copy) error {
		if c.Ended || c.Settled {
			return nil
		}
		return e.release(c)
	})
}

// ReleaseAll releases every active copy and settles every uncertain one. It returns those that it ended, also beside an
// error: a failure with one stops no other.
func (e *Executor) ReleaseAll() (changed []Copy, err error) {
	var open []*inventory.Copy
	err = e.turn(func() error {
		open = slices.Clone(e.inventory.Open)
		return nil
	})
	errs := []error{err}
	for _, c := range open {
		gone, err := e.Release(string(c.ID))
		if errors.Is(err, ErrUncertain) {
			gone, err = e.Settle(string(c.ID))
		}
		if err == nil {
			changed = append(changed, gone)
		}
		errs = append(errs, err)
	}
	return changed, errors.Join(errs...)
}

// Settle removes what is left of an uncertain copy, so that it no longer blocks new ones. If its reported bytes are all
// there, under no other name, this is a true deletion and the copy is Ended. Otherwise it is Settled and nothing is
// reported: an auditor sees no end for it. Settling a copy again does nothing.
func (e *Executor) Settle(id string) (Copy, error) {
	awaitsCommand := false
	settled, err := e.change(id, func(c *inventory.Copy) error {
		switch stateOf(c) {
		case Active:
			return fmt.Errorf("copy %s is active, so there is nothing to settle; release it instead", c.ID)
		case Uncertain:
			awaitsCommand = c.AwaitsCommand()
			if !awaitsCommand {
				return e.cleanUp(c, journal.Settled)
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
	err = e.with(id, func(c *inventory.Copy) error {
		err := operation(c)
		changed = describe(c, e.now())
		return err
	})
	return changed, err
}

func (e *Executor) release(c *inventory.Copy) error {
	if c.OwesEnd {
		return e.end(c)
	}
	if err := checkActive(c); err != nil {
		return err
	}
	if err := e.confirm(c, nil); err != nil && !c.OwesEnd {
		return err
	}
	return e.end(c)
}

// cleanUp removes an uncertain copy. It reports an end if that would be true, and otherwise records outcome.
func (e *Executor) cleanUp(c *inventory.Copy, outcome journal.Op) error {
	if c.OwesEnd {
		return e.end(c)
	}
	if c.Written && c.Medium == wire.Disk {
		doubt, err := e.inspect(c, nil)
		if err != nil {
			return err
		}
		// An end speaks for this copy alone, not for what others may have read of it.
		if doubt == "" || doubt == FileExposed || c.OwesEnd {
			return e.end(c)
		}
	}
	return e.discard(c, outcome)
}

// end removes a copy whose bytes have just been seen, and reports it. The end is dated at the removal, however many
// attempts it takes to record.
func (e *Executor) end(c *inventory.Copy) error {
	if !c.OwesEnd {
		if err := e.remove(c); err != nil {
			return err
		}
		e.noteRemoval(c.ID)
		e.recallRemovals()
	}
	err := e.recordEnd(c)
	if err != nil && !c.Unsigned {
		return errors.Join(err, e.markRemoval(c))
	}
	if err == nil {
		e.unmarkRemoval(c)
	}
	return err
}

// recordEnd signs and records a removed copy's end. If that cannot be signed or dated yet, it records only the removal.
func (e *Executor) recordEnd(c *inventory.Copy) error {
	canSign := e.dateRemoval(c) && e.reporter != nil
	if c.Unsigned && !canSign {
		return nil
	}
	if err := e.syncRemoval(c); err != nil {
		return err
	}
	if !canSign {
		e.options.Log.Warn("removed, and its end is not yet signed", "copy", c.ID, "deadline", c.Deadline)
		return e.record(journal.Removed, c, c.RemovedAt)
	}
	ended, err := e.signLifecycle(c, c.Write, wire.StorageEnded, max(wire.TimeOf(c.RemovedAt), c.EarliestEnd))
	if err != nil {
		return err
	}
	if err := e.record(journal.Ended, c, c.RemovedAt, ended); err != nil {
		return err
	}
	e.options.Log.Info("released", "copy", c.ID, "deadline", c.Deadline)
	return nil
}

// discard removes whatever is left of a copy, and reports nothing.
func (e *Executor) discard(c *inventory.Copy, outcome journal.Op) error {
	if err := e.remove(c); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Even if the file was not there: an earlier attempt may have died before this.
	if err := e.syncRemoval(c); err != nil {
		return err
	}
	if err := e.record(outcome, c, e.now()); err != nil {
		return err
	}
	e.options.Log.Warn("removed with no end report", "copy", c.ID, "doubt", c.Doubt())
	return nil
}

func (e *Executor) remove(c *inventory.Copy) error {
	if c.Elsewhere != nil {
		return nil
	}
	// One intent serves every later attempt, which bounds the journal space that a copy needs.
	if !c.Deleting {
		// A full disk must not keep a copy. Without its intent, a crash leaves it lost, and no less gone.
		if err := e.record(journal.Deleting, c, e.now()); err != nil {
			e.options.Log.Warn("removing a copy without its intent", "copy", c.ID, "error", err)
		}
	}
	if c.Medium == wire.Memory {
		c.Zero()
		return nil
	}
	if err := e.folder.root.Remove(fileName(c)); err != nil {
		return fmt.Errorf("cannot remove copy %s: %w", c.ID, err)
	}
	e.reached("file removed")
	return nil
}

func (e *Executor) syncRemoval(c *inventory.Copy) error {
	if c.Medium == wire.Memory || c.Elsewhere != nil {
		return nil
	}
	if err := e.folder.sync(); err != nil {
		return fmt.Errorf("cannot make the removal of copy %s durable: %w", c.ID, err)
	}
	e.reached("removal synced")
	return nil
}
