package custody

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// batchSize is the most reports that one Flush has acknowledged.
const batchSize = 64

// reportSigner is an agent.Agreement or an agent.Reporter.
type reportSigner interface {
	ReporterID() string
	Sign(agent.Event) (agent.Report, error)
	Publish(ctx context.Context, jws string) (agent.Acknowledgement, error)
	ServiceTime(context.Context) (time.Time, error)
}

// verifiedSigner gives an agreement the one method that it lacks for that.
type verifiedSigner struct{ *agent.Agreement }

func (v verifiedSigner) ReporterID() string { return v.Details().ReporterID }

func (e *Executor) send(ctx context.Context, jws string) (agent.Acknowledgement, error) {
	if e.reporter == nil {
		return agent.Acknowledgement{}, ErrUnsigned
	}
	return e.reporter.Publish(ctx, jws)
}

// checkClock asks the service for the time if the wall clock has stepped.
func (e *Executor) checkClock(ctx context.Context) error {
	if e.reporter == nil {
		return nil
	}
	return e.options.clock.check(ctx, e.reporter.ServiceTime, e.options.Log)
}

func (e *Executor) refTo(write report) agent.Ref {
	return agent.Ref{ReporterID: e.reporter.ReporterID(), EventID: string(write.EventID), PayloadDigest: write.PayloadDigest.String()}
}

func (e *Executor) signWrite(h *copyState, at wire.Time) (report, error) {
	made := &agent.Copy{CopyID: string(h.id), AcquiredAt: h.AcquiredAt, ContentDigest: h.ContentDigest.String(), Bytes: int64(h.Bytes), Medium: string(h.Medium)}
	if h.parent != nil {
		made.Parent = new(e.refTo(h.parent.write))
	}
	return e.sign(agent.Event{Type: string(wire.ActionCompleted), Copy: made}, at)
}

func (e *Executor) signLifecycle(h *copyState, write report, kind wire.EventType, at wire.Time) (report, error) {
	return e.sign(agent.Event{Type: string(kind), Session: &agent.Session{SessionID: string(h.SessionID), Write: e.refTo(write)}}, at)
}

func (e *Executor) sign(event agent.Event, at wire.Time) (report, error) {
	event.Action, event.OccurredAt = string(wire.Store), at.Std()
	signed, err := e.reporter.Sign(event)
	if err != nil {
		return report{}, err
	}
	digest, err := wire.Parse[wire.Digest](signed.PayloadDigest)
	return report{wire.ID(signed.EventID), digest, at, signed.JWS}, err
}

// Flush ticks, then publishes up to 64 waiting reports whose time has come, and
// returns their acknowledgements, also beside an error. Call it until it returns
// none. A report that is not acknowledged stays, and is sent again byte for byte.
func (e *Executor) Flush(ctx context.Context) ([]agent.Acknowledgement, error) {
	_, ticked := e.Tick()
	if errors.Is(ticked, ErrBusy) || e.failed() != nil {
		return nil, ticked
	}
	if err := e.checkClock(ctx); err != nil {
		return nil, errors.Join(ticked, err)
	}
	// The check may have dated an end that the tick had to leave unsigned.
	if ticked == nil && e.options.removals.has(e.folder.dir) {
		_, ticked = e.Tick()
	}
	sent, err := e.publish(ctx, e.send)
	return sent, errors.Join(ticked, err)
}

// FlushAll flushes until no report waits, and tells acknowledged, which may be
// nil, of each. It gives up when the service has acknowledged nothing for patience.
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
		status, err := e.Status()
		if err != nil || status.Reports.Pending == 0 {
			return err
		}
		if len(sent) > 0 {
			continue
		}
		// An end in its checkpoint's second is dated in the next.
		pause := status.Reports.HeldUntil.Sub(e.now())
		if pause > time.Second {
			return fmt.Errorf("a report is dated %s, and waits until the clock has caught up", status.Reports.HeldUntil.Format(time.RFC3339))
		}
		if err := api.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

type sender func(ctx context.Context, jws string) (agent.Acknowledgement, error)

// publish holds no lock while it waits for the collector. Two publishers may so
// send one report, and both get the same intake.
func (e *Executor) publish(ctx context.Context, send sender) (sent []agent.Acknowledgement, err error) {
	var refusals error
	refused := map[wire.ID]bool{}
	for len(sent) < batchSize {
		next, found, err := e.nextReport(refused)
		if !found {
			return sent, errors.Join(refusals, err)
		}
		acknowledgement, err := send(ctx, next.JWS)
		if err != nil {
			err = fmt.Errorf("report %s of copy %s still waits: %w", next.EventID, next.owner.id, err)
			if !api.AboutRecord(err) {
				return sent, errors.Join(refusals, err)
			}
			refused[next.EventID] = true
			if len(refused) == 1 {
				refusals = err
			}
			continue
		}
		e.reached("published")
		if err := e.acknowledge(next, acknowledgement); err != nil {
			return sent, errors.Join(refusals, err)
		}
		sent = append(sent, acknowledgement)
	}
	return sent, refusals
}

// nextReport finds the oldest report that may go: its time has come, and the
// collector has the earlier reports of its copy and the write of its parent.
func (e *Executor) nextReport(refused map[wire.ID]bool) (next waiting, found bool, err error) {
	err = e.turn(func() error {
		now, held := wire.TimeOf(e.now()), map[*copyState]bool{}
		for place := e.outbox.Front(); place != nil && !found; place = place.Next() {
			next = place.Value.(waiting)
			parent := next.owner.parent
			found = !held[next.owner] && !refused[next.EventID] && next.OccurredAt <= now && (parent == nil || e.pending[parent.write.EventID] == nil)
			held[next.owner] = true
		}
		return nil
	})
	return next, found, err
}

func (e *Executor) acknowledge(sent waiting, acknowledgement agent.Acknowledgement) error {
	return e.turn(func() error {
		if e.pending[sent.EventID] == nil {
			return nil
		}
		if err := e.commit(record{Op: opAcknowledged, Copy: sent.owner.id, At: acknowledgement.ReceivedAt, EventID: sent.EventID}); err != nil {
			return err
		}
		e.options.Log.Info("acknowledged", "copy", sent.owner.id, "event", sent.EventID, "sequence", acknowledgement.Sequence)
		return nil
	})
}
