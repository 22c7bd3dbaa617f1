package custody

import (
	"errors"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// What Run allows for waking late, for each copy that it must check and remove,
// and for sending that copy's end.
const (
	wakeAllowance = 2 * time.Second
	copyAllowance = 50 * time.Millisecond
	byteAllowance = 20 * time.Nanosecond
	sendAllowance = 50 * time.Millisecond
)

const (
	// passCopies keeps a pass short, so that the publisher and other processes get
	// their turns, and no deadline comes during one.
	passCopies = 4
	// outboxWindow is how many reports may wait before work that can be put off is.
	// A report's deadline runs from the work, so waiting first costs it nothing.
	outboxWindow = 2 * passCopies
	// checkpointDelay is how far into its day a checkpoint can be put off.
	checkpointDelay wire.Seconds = 3600
)

// cutoff is the latest deadline for which removal must be under way, if each
// copy takes perCopy and the time for its bytes.
func cutoff(open []*copyState, now time.Time, perCopy time.Duration) wire.Time {
	latest, done := wire.TimeOf(now), now.Add(wakeAllowance)
	for _, h := range open {
		if !h.removedAt.IsZero() || h.Elsewhere != nil {
			continue
		}
		done = done.Add(perCopy + time.Duration(h.Bytes)*byteAllowance)
		if wire.TimeOf(done) >= h.deadline {
			latest = max(latest, h.deadline)
		}
	}
	return latest
}

// pass is Run's tick. It changes a few copies, and reports whether more may be
// due for removal at once.
func (e *Executor) pass() (more bool, err error) { return e.passUpTo(0) }

// passUpTo takes every deadline up to floor for urgent, whatever the clock says.
func (e *Executor) passUpTo(floor wire.Time) (more bool, err error) {
	err = e.turn(func() error {
		var errs []error
		now, second := e.deletionTime(), wire.TimeOf(e.now())
		urgent := max(floor, cutoff(e.open, now, copyAllowance))
		paced := cutoff(e.open, now, copyAllowance+sendAllowance)
		changed := 0
		for _, h := range e.openCopies() {
			before, hasCapacity := e.journal.size, len(e.pending) < outboxWindow
			isDue := h.deadline <= urgent || hasCapacity && h.deadline <= paced
			removing := h.owesEnd || isDue && h.Elsewhere == nil
			if removing {
				errs = append(errs, e.expire(h))
			} else if h.needsCheckpoint(second) && (hasCapacity || h.needsCheckpoint(second.Add(-checkpointDelay))) {
				errs = append(errs, e.checkpoint(h))
			}
			// A copy that only fails is not counted, or a few could hold up the rest.
			if e.journal.size > before {
				changed++
				if changed == passCopies {
					more = removing
					break
				}
			}
		}
		return errors.Join(errs...)
	})
	return more, err
}
