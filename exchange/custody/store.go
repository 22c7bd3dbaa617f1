package custody

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/siblings"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Store makes a copy of content, which was acquired at the time that agent.Content gives. Its write and start reports
// wait for [Executor.Flush].
func (e *Executor) Store(content []byte, acquiredAt time.Time, medium Medium) (Copy, error) {
	if len(content) > MaxCopyBytes {
		return Copy{}, fmt.Errorf("%w: a copy holds at most 16 MiB, and this is larger", ErrLimit)
	}
	planned := journal.Intent{
		Medium: wire.Medium(medium), AcquiredAt: acquiredAt.UTC(), ContentDigest: wire.DigestOf(content),
		Bytes: wire.Int(len(content)),
	}
	return e.writeRoot(planned, content)
}

// writeRoot makes a copy that has no parent.
func (e *Executor) writeRoot(planned journal.Intent, content []byte) (made Copy, err error) {
	if err := e.checkAcquired(planned.AcquiredAt); err != nil {
		return Copy{}, err
	}
	err = e.turn(func() (err error) {
		made, err = e.write(planned, content)
		return err
	})
	return made, err
}

func (e *Executor) checkAcquired(at time.Time) error {
	if err := e.DegradedCause(); err != nil {
		return err
	}
	ends, err := e.agreement.AccessEndsAt()
	if err != nil {
		return err
	}
	acquired, from, until := wire.TimeOf(at), e.terms.Receipt.Body.IssuedAt, wire.TimeOf(ends)
	if !e.terms.AcquiredWithinAccess(acquired, until) {
		return fmt.Errorf("content acquired at %s did not come under this agreement, "+
			"which gave access from %s until %s; give the time at which it was fetched", acquired, from, until)
	}
	return nil
}

// Copy makes a child of an active copy. It keeps the parent's acquisition time and deadline, and its report names the
// parent's write.
func (e *Executor) Copy(parentID string, medium Medium) (Copy, error) {
	var made Copy
	err := e.with(parentID, func(parent *inventory.Copy) error {
		if parent.Depth >= wire.MaxLineage {
			return fmt.Errorf("%w: copy %s ends a chain of %d writes; copy one nearer the root",
				ErrLimit, parent.ID, wire.MaxLineage)
		}
		content, err := e.read(parent)
		if err != nil {
			return err
		}
		defer clear(content)
		planned := parent.Intent
		planned.Parent, planned.Medium = parent.ID, wire.Medium(medium)
		made, err = e.write(planned, content)
		return err
	})
	return made, err
}

// Read returns the bytes of an active copy, checked against its write, until its deadline. They are the caller's own
// custody from then on.
func (e *Executor) Read(id string) (content []byte, err error) {
	err = e.with(id, func(c *inventory.Copy) (err error) {
		content, err = e.read(c)
		return err
	})
	return content, err
}

// with runs an operation on one copy, in a turn.
func (e *Executor) with(id string, operation func(*inventory.Copy) error) error {
	return e.turn(func() error {
		c := e.inventory.ByID[wire.ID(id)]
		if c == nil {
			return fmt.Errorf("%s has no copy %s; `odexa-evidence custody status` lists them",
				e.folder.dir, wire.Quote(id))
		}
		return operation(c)
	})
}

func (e *Executor) read(c *inventory.Copy) ([]byte, error) {
	if c.Elsewhere != nil {
		return nil, fmt.Errorf("copy %s lives elsewhere, so its bytes are not at hand", c.ID)
	}
	if err := cmp.Or(e.DegradedCause(), checkActive(c), checkUnspent(c.Deadline, e.deletionTime())); err != nil {
		return nil, err
	}
	content := make([]byte, c.Bytes)
	if err := e.confirm(c, content); err != nil {
		clear(content)
		return nil, err
	}
	return content, nil
}

func checkActive(c *inventory.Copy) error {
	switch state := stateOf(c); state {
	case Active:
		return nil
	case Uncertain:
		return fmt.Errorf("%w for copy %s (%s); settle it with `odexa-evidence custody settle`",
			ErrUncertain, c.ID, c.Doubt())
	default:
		return fmt.Errorf("copy %s is %s, and no longer held", c.ID, state)
	}
}

func checkUnspent(deadline wire.Time, now time.Time) error {
	if wire.TimeOf(now) >= deadline {
		return fmt.Errorf("%w: this content could be kept until %s", ErrExpired, deadline)
	}
	return nil
}

// confirm checks an active copy's bytes before anything is reported of them, and leaves them in content unless that is
// nil. A mismatch is recorded for good.
func (e *Executor) confirm(c *inventory.Copy, content []byte) error {
	if c.Medium == wire.Memory {
		copy(content, c.Memory)
		return nil
	}
	doubt, err := e.inspect(c, content)
	if c.OwesEnd {
		return checkActive(c)
	}
	if doubt == "" {
		return err
	}
	if err := e.commit(journal.Record{Op: journal.Doubted, Copy: c.ID, At: e.now(), Doubt: string(doubt)}); err != nil {
		return err
	}
	e.options.Log.Warn("custody is uncertain", "copy", c.ID, "doubt", doubt)
	return checkActive(c)
}

// admit makes every check of a new copy that comes before its intent is recorded.
func (e *Executor) admit(planned journal.Intent, now time.Time) error {
	switch parent := e.inventory.ByID[planned.Parent]; {
	case planned.Medium != wire.Disk && planned.Medium != wire.Memory:
		return fmt.Errorf("the medium is %s, not %q or %q", wire.Quote(planned.Medium), Disk, Memory)
	case planned.Medium == wire.Memory && e.takesTurns():
		return errors.New("a memory copy needs an executor that does not take turns")
	case e.terms.Offer.Body.RetentionSeconds == 0:
		return fmt.Errorf("%w: the agreement's retention_seconds is 0, so nothing may be kept; "+
			"make a new one under a policy that allows some", ErrExpired)
	case now.Before(planned.AcquiredAt):
		return fmt.Errorf("the content is said to be acquired at %s, but the clock reads only %s; check both",
			planned.AcquiredAt.Format(time.RFC3339Nano), now.Format(time.RFC3339Nano))
	case parent != nil && wire.TimeOf(now) < parent.Write.OccurredAt:
		return fmt.Errorf(
			"copy %s was written at %s, but the clock has gone back to %s; try again when it has caught up",
			parent.ID, parent.Write.OccurredAt, wire.TimeOf(now))
	}
	deadline := e.inventory.Schedule.Deadline(planned)
	latest := e.deletionTime()
	if err := checkUnspent(deadline, latest); err != nil {
		return err
	}
	// Run would release such a copy at once, and its write might land past the deadline.
	if (e.running.Load() > 0 || e.takesTurns()) && wire.TimeOf(latest.Add(wakeAllowance)) >= deadline {
		return fmt.Errorf("%w but for a margin: no copy is made in the last %s before the deadline, which is %s",
			ErrExpired, wakeAllowance, deadline)
	}
	if reasons := e.blockReasons(wire.TimeOf(now)); len(reasons) > 0 {
		return fmt.Errorf("%w: %s; see `odexa-evidence custody status`", ErrBlocked, strings.Join(reasons, ", "))
	}
	if blocks := e.blocksElsewhere(wire.TimeOf(now)); len(blocks) > 0 {
		return fmt.Errorf("%w: %s in %s, under the same agreement; see `odexa-evidence custody status` with that --dir",
			ErrBlocked, blocks[0].Reason, blocks[0].Dir)
	}
	if err := siblings.Register(e.agreementDir, e.folder.dir); err != nil {
		return err
	}
	return e.checkCapacity(1, 2, planned.Elsewhere.EncodedSize())
}

func (e *Executor) write(planned journal.Intent, content []byte) (Copy, error) {
	// A write is dated by the wall clock, as its acquisition is.
	began, id := e.options.clock.wall(), wire.ID(rand.Text())
	if err := e.admit(planned, began); err != nil {
		return Copy{}, err
	}
	// A new journal's name must be durable before anything rests on it.
	if len(e.inventory.Copies) == 0 {
		if err := e.folder.sync(); err != nil {
			return Copy{}, err
		}
	}
	planned.SessionID = wire.ID(rand.Text())
	if err := e.commit(journal.Record{Op: journal.Writing, Copy: id, At: began, Intent: &planned}); err != nil {
		return Copy{}, err
	}
	c := e.inventory.ByID[id]
	err := e.fill(c, content)
	if err == nil {
		err = e.recordWrite(c, began)
	}
	if err != nil && c.Elsewhere != nil {
		// Its bytes are still there, so its command must stay due.
		return Copy{}, fmt.Errorf("cannot report the copy: %w", err)
	}
	if err != nil {
		// This process knows that nothing was reported, so it need leave no doubt.
		return Copy{}, errors.Join(fmt.Errorf("cannot write the copy: %w", err), e.discard(c, journal.Settled))
	}
	return describe(c, e.now()), nil
}

func (e *Executor) fill(c *inventory.Copy, content []byte) error {
	if c.Elsewhere != nil {
		return nil
	}
	if c.Medium == wire.Memory {
		c.Memory = append(make([]byte, 0, len(content)), content...)
		return nil
	}
	file, err := e.folder.create(c)
	if err != nil {
		return err
	}
	defer file.Close()
	e.reached("file created")
	if _, err := file.Write(content); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := e.folder.sync(); err != nil {
		return err
	}
	e.reached("file synced")
	return nil
}

// recordWrite signs a copy's write and start. It records both in one line, so that neither exists without the other.
func (e *Executor) recordWrite(c *inventory.Copy, began time.Time) error {
	done := e.options.clock.wall()
	at := max(wire.TimeOf(began), wire.TimeOf(done)) // the clock may have gone back meanwhile
	write, err := e.sign(e.writeEvent(c), at)
	if err != nil {
		return err
	}
	start, err := e.signLifecycle(c, write, wire.StorageStarted, at)
	if err != nil {
		return err
	}
	if err := e.record(journal.Written, c, done, write, start); err != nil {
		return err
	}
	e.options.Log.Info("stored", "copy", c.ID, "deadline", c.Deadline)
	return nil
}
