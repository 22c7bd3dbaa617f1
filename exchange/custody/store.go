package custody

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Store makes a copy of content, which was acquired at the time that
// agent.Content gives. Its write and start reports wait for [Executor.Flush].
func (e *Executor) Store(content []byte, acquiredAt time.Time, medium Medium) (Copy, error) {
	if len(content) > MaxCopyBytes {
		return Copy{}, fmt.Errorf("%w: a copy holds at most 16 MiB, and this is larger", ErrLimit)
	}
	if err := e.checkAcquired(acquiredAt); err != nil {
		return Copy{}, err
	}
	planned := intent{Medium: wire.Medium(medium), AcquiredAt: acquiredAt.UTC(), ContentDigest: wire.DigestOf(content), Bytes: wire.Int(len(content))}
	var made Copy
	err := e.turn(func() (err error) {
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
		return fmt.Errorf("content acquired at %s did not come under this agreement, which gave access from %s until %s; give the time at which it was fetched", acquired, from, until)
	}
	return nil
}

// Copy makes a child of an active copy. It keeps the parent's acquisition time
// and deadline, and its report names the parent's write.
func (e *Executor) Copy(parentID string, medium Medium) (Copy, error) {
	var made Copy
	err := e.with(parentID, func(parent *copyState) error {
		if parent.depth >= wire.MaxLineage {
			return fmt.Errorf("%w: copy %s ends a chain of %d writes; copy one nearer the root", ErrLimit, parent.id, wire.MaxLineage)
		}
		content, err := e.read(parent)
		if err != nil {
			return err
		}
		defer clear(content)
		planned := parent.intent
		planned.Parent, planned.Medium = parent.id, wire.Medium(medium)
		made, err = e.write(planned, content)
		return err
	})
	return made, err
}

// Read returns the bytes of an active copy, checked against its write, until its
// deadline. They are the caller's own custody from then on.
func (e *Executor) Read(id string) (content []byte, err error) {
	err = e.with(id, func(h *copyState) (err error) {
		content, err = e.read(h)
		return err
	})
	return content, err
}

// with takes a turn for one copy.
func (e *Executor) with(id string, operation func(*copyState) error) error {
	return e.turn(func() error {
		h := e.byID[wire.ID(id)]
		if h == nil {
			return fmt.Errorf("%s has no copy %s; `odexa-evidence custody status` lists them", e.folder.dir, wire.Quote(id))
		}
		return operation(h)
	})
}

func (e *Executor) read(h *copyState) ([]byte, error) {
	if h.Elsewhere != nil {
		return nil, fmt.Errorf("copy %s lives elsewhere, so its bytes are not at hand", h.id)
	}
	if err := cmp.Or(e.DegradedCause(), h.checkActive(), checkUnspent(h.deadline, e.deletionTime())); err != nil {
		return nil, err
	}
	content := make([]byte, h.Bytes)
	if err := e.confirm(h, content); err != nil {
		clear(content)
		return nil, err
	}
	return content, nil
}

func (h *copyState) checkActive() error {
	switch state := h.state(); state {
	case Active:
		return nil
	case Uncertain:
		return fmt.Errorf("%w for copy %s (%s); settle it with `odexa-evidence custody settle`", ErrUncertain, h.id, h.doubt())
	default:
		return fmt.Errorf("copy %s is %s, and no longer held", h.id, state)
	}
}

func checkUnspent(deadline wire.Time, now time.Time) error {
	if wire.TimeOf(now) >= deadline {
		return fmt.Errorf("%w: this content could be kept until %s", ErrExpired, deadline)
	}
	return nil
}

// confirm looks at an active copy's bytes before anything is claimed of them,
// and leaves them in content unless that is nil. A mismatch is recorded for good.
func (e *Executor) confirm(h *copyState, content []byte) error {
	if h.Medium == wire.Memory {
		copy(content, h.memory)
		return nil
	}
	doubt, err := e.inspect(h, content)
	if h.owesEnd {
		return h.checkActive()
	}
	if doubt == "" {
		return err
	}
	if err := e.commit(record{Op: opDoubted, Copy: h.id, At: e.now(), Doubt: doubt}); err != nil {
		return err
	}
	e.options.Log.Warn("custody is uncertain", "copy", h.id, "doubt", doubt)
	return h.checkActive()
}

// admit holds every refusal of a new copy that comes before its intent.
func (e *Executor) admit(planned intent, now time.Time) error {
	switch parent := e.byID[planned.Parent]; {
	case planned.Medium != wire.Disk && planned.Medium != wire.Memory:
		return fmt.Errorf("the medium is %s, not %q or %q", wire.Quote(planned.Medium), Disk, Memory)
	case planned.Medium == wire.Memory && e.takesTurns():
		return errors.New("a memory copy needs an executor that does not take turns")
	case e.terms.Offer.Body.RetentionSeconds == 0:
		return fmt.Errorf("%w: the agreement's retention_seconds is 0, so nothing may be kept; make a new one under a policy that allows some", ErrExpired)
	case now.Before(planned.AcquiredAt):
		return fmt.Errorf("the content is said to be acquired at %s, but the clock reads only %s; check both", planned.AcquiredAt.Format(time.RFC3339Nano), now.Format(time.RFC3339Nano))
	case parent != nil && wire.TimeOf(now) < parent.write.OccurredAt:
		return fmt.Errorf("copy %s was written at %s, but the clock has gone back to %s; try again when it has caught up", parent.id, parent.write.OccurredAt, wire.TimeOf(now))
	}
	deadline := e.schedule.deadline(planned)
	latest := e.deletionTime()
	if err := checkUnspent(deadline, latest); err != nil {
		return err
	}
	// Run would release such a copy at once, and its write might land past the deadline.
	if (e.running > 0 || e.takesTurns()) && wire.TimeOf(latest.Add(wakeAllowance)) >= deadline {
		return fmt.Errorf("%w but for a margin: no copy is made in the last %s before the deadline, which is %s", ErrExpired, wakeAllowance, deadline)
	}
	if reasons := e.blockReasons(wire.TimeOf(now)); len(reasons) > 0 {
		return fmt.Errorf("%w: %s; see `odexa-evidence custody status`", ErrBlocked, strings.Join(reasons, ", "))
	}
	return e.checkCapacity(1, 2, planned.Elsewhere.encodedSize())
}

func (e *Executor) write(planned intent, content []byte) (Copy, error) {
	// A write is dated by the wall clock, as its acquisition is.
	began, id := e.options.clock.wall(), wire.ID(rand.Text())
	if err := e.admit(planned, began); err != nil {
		return Copy{}, err
	}
	planned.SessionID = wire.ID(rand.Text())
	if err := e.commit(record{Op: opWriting, Copy: id, At: began, Intent: &planned}); err != nil {
		return Copy{}, err
	}
	h := e.byID[id]
	err := e.fill(h, content)
	if err == nil {
		err = e.recordWrite(h, began)
	}
	if err != nil && h.Elsewhere != nil {
		// Its bytes are still there, so its command must stay due.
		return Copy{}, fmt.Errorf("cannot report the copy: %w", err)
	}
	if err != nil {
		// This process knows that nothing was reported, so it need leave no doubt.
		return Copy{}, errors.Join(fmt.Errorf("cannot write the copy: %w", err), e.discard(h, opSettled))
	}
	return h.describe(e.now()), nil
}

func (e *Executor) fill(h *copyState, content []byte) error {
	if h.Elsewhere != nil {
		return nil
	}
	if h.Medium == wire.Memory {
		h.memory = append(make([]byte, 0, len(content)), content...)
		return nil
	}
	file, err := e.folder.create(h)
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

// recordWrite puts both reports in one line, so that neither exists without the other.
func (e *Executor) recordWrite(h *copyState, began time.Time) error {
	done := e.options.clock.wall()
	at := max(wire.TimeOf(began), wire.TimeOf(done)) // the clock may have gone back meanwhile
	write, err := e.signWrite(h, at)
	if err != nil {
		return err
	}
	start, err := e.signLifecycle(h, write, wire.StorageStarted, at)
	if err != nil {
		return err
	}
	if err := e.commit(record{Op: opWritten, Copy: h.id, At: done, Reports: []report{write, start}}); err != nil {
		return err
	}
	e.options.Log.Info("stored", "copy", h.id, "deadline", h.deadline)
	return nil
}
