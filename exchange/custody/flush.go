package custody

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Flush ticks, flushes the agreement, and publishes up to 64 of the copies' waiting reports whose time has come. It
// returns the acknowledgements, also beside an error. Call it until it returns none. A report that is not acknowledged
// stays, and is sent again with the same payload.
func (e *Executor) Flush(ctx context.Context) ([]agent.Acknowledgement, error) {
	_, ticked := e.Tick()
	if errors.Is(ticked, ErrBusy) || e.failed() != nil {
		return nil, ticked
	}
	if err := e.checkClock(ctx); err != nil {
		return nil, errors.Join(ticked, err)
	}
	// The check may have dated an end that the tick had to leave unsigned.
	if ticked == nil && e.hasRemovals() {
		_, ticked = e.Tick()
	}
	ctx = api.Operation(ctx)
	sent, refused := e.flushTogether(ctx)
	if refused != nil && !api.AboutRecord(refused) {
		return sent, errors.Join(ticked, refused)
	}
	more, err := e.publish(ctx, e.send)
	return append(sent, more...), errors.Join(ticked, refused, err)
}

// FlushAll flushes until no report waits, and tells acknowledged, which may be nil, of each. It gives up when the
// service has acknowledged nothing for timeout.
func (e *Executor) FlushAll(ctx context.Context, timeout time.Duration, acknowledged func(agent.Acknowledgement)) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		sent, err := e.Flush(attempt)
		cancel()
		if acknowledged != nil {
			for _, acknowledgement := range sent {
				acknowledged(acknowledgement)
			}
		}
		isSlow := len(sent) > 0 && errors.Is(err, context.DeadlineExceeded)
		if err != nil && !isSlow {
			return err
		}
		status, err := e.ownStatus()
		if err != nil || status.Reports.Pending == 0 {
			return err
		}
		if len(sent) > 0 {
			continue
		}
		// An end in its checkpoint's second is dated in the next.
		pause := status.Reports.HeldUntil.Sub(e.now())
		if pause > time.Second {
			return fmt.Errorf("a report is dated %s, and waits until the clock has caught up",
				status.Reports.HeldUntil.Format(time.RFC3339))
		}
		if err := api.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Flusher flushes several folders of one service, one after another. Once the service has been silent for Timeout or
// has asked for a pause, or the signer has failed, it only ticks the rest: to wait again in each folder would hold up
// their deletions.
type Flusher struct {
	// Timeout and Acknowledged are as for [Executor.FlushAll].
	Timeout      time.Duration
	Acknowledged func(agent.Acknowledgement)

	outage error
}

// Flush is [Executor.FlushAll], or [Executor.Tick] during an outage.
func (f *Flusher) Flush(ctx context.Context, e *Executor) error {
	if f.outage != nil {
		_, err := e.Tick()
		return err
	}
	return f.note(e.FlushAll(ctx, f.Timeout, f.Acknowledged))
}

// FlushAgreement sends what waits in the folder of an agreement that has no custody folder, unless there is an outage.
func (f *Flusher) FlushAgreement(ctx context.Context, k Keeper, dir string) error {
	if f.outage != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	sent, err := k.flushAgreement(ctx, dir)
	if f.Acknowledged != nil {
		for _, acknowledgement := range sent {
			f.Acknowledged(acknowledgement)
		}
	}
	return f.note(err)
}

// note returns err, and remembers if it shows an outage.
func (f *Flusher) note(err error) error {
	if _, failed := errors.AsType[*es256.SignerError](err); failed {
		f.outage = errors.New("the signer is not signing, so the later folders were only ticked")
	} else if errors.Is(err, context.DeadlineExceeded) || api.Delay(err) > 0 {
		f.outage = errors.New("the service is not answering, so the later folders were only ticked")
	}
	return err
}

// Outage returns an error once the flusher has stopped sending.
func (f *Flusher) Outage() error { return f.outage }
