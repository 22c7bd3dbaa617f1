package custody

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// batchSize is the most reports that one Flush has acknowledged.
const batchSize = 64

func (e *Executor) send(ctx context.Context, jws string) (agent.Acknowledgement, error) {
	if e.reporter == nil {
		return agent.Acknowledgement{}, ErrUnsigned
	}
	return e.reporter.Publish(ctx, jws)
}

// flushAgreement sends the agreement's reports that are not in the journal, with others if it can.
func (e *Executor) flushAgreement(ctx context.Context, others ...string) ([]agent.Acknowledgement, error) {
	if e.reporter != nil {
		return e.reporter.FlushWith(ctx, others)
	}
	if waiting, _ := CountOutbox(e.agreementDir, e.now()); waiting.Pending > 0 {
		return nil, ErrUnsigned
	}
	return nil, nil
}

// flushTogether is flushAgreement that sends the journal's reports in the same request, if it can. A page's retrieval,
// write and start then cost one commit here and at the service.
func (e *Executor) flushTogether(ctx context.Context) ([]agent.Acknowledgement, error) {
	var waiting []inventory.Waiting
	// Whatever hinders this turn is met by the next.
	e.turn(func() error {
		waiting = e.inventory.Together(wire.TimeOf(e.now()), api.MaxReports/2)
		return nil
	})
	var tokens []string
	for _, report := range waiting {
		tokens = append(tokens, report.JWS)
	}
	sent, err := e.flushAgreement(ctx, tokens...)
	if len(waiting) == 0 || len(sent) == 0 {
		return sent, err
	}
	e.reached("published")
	return sent, errors.Join(err, e.acknowledge(waiting, sent...))
}

// checkClock asks the service for the time if the wall clock has stepped.
func (e *Executor) checkClock(ctx context.Context) error {
	if e.reporter == nil {
		return nil
	}
	return e.options.clock.check(ctx, e.reporter.ServiceTime, e.options.Log)
}

func (e *Executor) refTo(write journal.Report) agent.Ref {
	return agent.Ref{
		ReporterID: e.reporter.ReporterID(), EventID: string(write.EventID),
		PayloadDigest: write.PayloadDigest.String(),
	}
}

func (e *Executor) writeEvent(c *inventory.Copy) agent.Event {
	made := &agent.Copy{
		CopyID: string(c.ID), AcquiredAt: c.AcquiredAt, ContentDigest: c.ContentDigest.String(), Bytes: int64(c.Bytes),
		Medium: string(c.Medium),
	}
	if c.ParentCopy != nil {
		made.Parent = new(e.refTo(c.ParentCopy.Write))
	}
	return agent.Event{Type: string(wire.ActionCompleted), Action: string(wire.Store), Copy: made}
}

func (e *Executor) signLifecycle(
	c *inventory.Copy, write journal.Report, kind wire.EventType, at wire.Time,
) (journal.Report, error) {
	session := &agent.Session{SessionID: string(c.SessionID), Write: e.refTo(write)}
	return e.sign(agent.Event{Type: string(kind), Session: session}, at)
}

// sign makes a report for the journal. A key outside the process signs it only when it is sent, with no lock held, so
// that no deletion waits for a signer.
func (e *Executor) sign(event agent.Event, at wire.Time) (journal.Report, error) {
	event.Action, event.OccurredAt = string(wire.Store), at.Std()
	signed, err := e.reporter.Draft(event)
	if err != nil {
		return journal.Report{}, err
	}
	digest, err := wire.Parse[wire.Digest](signed.PayloadDigest)
	return journal.Report{EventID: wire.ID(signed.EventID), PayloadDigest: digest, OccurredAt: at, JWS: signed.JWS}, err
}

type sender func(ctx context.Context, jws string) (agent.Acknowledgement, error)

// sendTimeout bounds one attempt, and the pause after a failure, so that several fit within the deadline for reports.
func (e *Executor) sendTimeout() time.Duration {
	return max(pollInterval, time.Duration(min(e.inventory.Schedule.ReportSeconds, 120))*time.Second/4)
}

// attemptLimit is twice the length of the last attempt that was answered or given up on.
type attemptLimit time.Duration

// maxAttempt is above the client's own timeouts, so it cuts off no service that could answer.
const maxAttempt = 5 * time.Minute

// bound returns a sender that gives up after timeout, so that one stalled request does not hold the outbox. The service
// may only be slow, so it waits for the limit if that is longer.
func (l *attemptLimit) bound(send sender, timeout time.Duration) sender {
	return func(ctx context.Context, jws string) (agent.Acknowledgement, error) {
		var acknowledgement agent.Acknowledgement
		err := l.attempt(ctx, timeout, func(ctx context.Context) (err error) {
			acknowledgement, err = send(ctx, jws)
			return err
		})
		return acknowledgement, err
	}
}

// attempt is one call of a sender that bound returns, for any work.
func (l *attemptLimit) attempt(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, min(max(timeout, time.Duration(*l)), maxAttempt))
	defer cancel()
	err := work(ctx)
	if err == nil || ctx.Err() != nil {
		*l = attemptLimit(2 * time.Since(began))
	}
	return err
}

// publish sends up to a batch of waiting reports. It holds no lock while it waits for the collector, so two processes
// may send one report, and both get the same intake.
func (e *Executor) publish(ctx context.Context, send sender) (sent []agent.Acknowledgement, err error) {
	ctx = api.Operation(ctx)
	var refusals error
	refused := map[wire.ID]bool{}
	for len(sent) < batchSize {
		next, found, err := e.nextReport(refused)
		if !found {
			return sent, errors.Join(refusals, err)
		}
		acknowledgement, err := send(ctx, next.JWS)
		if err != nil {
			err = fmt.Errorf("report %s of copy %s still waits: %w", next.EventID, next.Owner.ID, err)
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
		if err := e.acknowledge([]inventory.Waiting{next}, acknowledgement); err != nil {
			return sent, errors.Join(refusals, err)
		}
		sent = append(sent, acknowledgement)
	}
	return sent, refusals
}

func (e *Executor) nextReport(refused map[wire.ID]bool) (next inventory.Waiting, found bool, err error) {
	err = e.turn(func() error {
		next, found = e.inventory.NextReport(wire.TimeOf(e.now()), refused)
		return nil
	})
	return next, found, err
}

// acknowledge records each of the reports that has one of the acknowledgements.
func (e *Executor) acknowledge(reports []inventory.Waiting, acknowledgements ...agent.Acknowledgement) error {
	return e.turn(func() error {
		var records []journal.Record
		var sequences []int64
		for _, report := range reports {
			isIts := func(a agent.Acknowledgement) bool { return a.EventID == string(report.EventID) }
			i := slices.IndexFunc(acknowledgements, isIts)
			if i < 0 || !e.inventory.IsPending(report.EventID) {
				continue
			}
			records = append(records, journal.Record{
				Op: journal.Acknowledged, Copy: report.Owner.ID, At: acknowledgements[i].ReceivedAt,
				EventID: report.EventID,
			})
			sequences = append(sequences, acknowledgements[i].Sequence)
		}
		if len(records) == 0 {
			return nil
		}
		if err := e.commit(records...); err != nil {
			return err
		}
		for i, r := range records {
			e.options.Log.Info("acknowledged", "copy", r.Copy, "event", r.EventID, "sequence", sequences[i])
		}
		return nil
	})
}
