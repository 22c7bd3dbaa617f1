package gateway

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

const (
	// flushBatch bounds the work of one Flush.
	flushBatch = 256
	// reportsAtOnce are sent side by side, so that the service commits them together.
	reportsAtOnce = 32
)

// Flush sends up to 256 waiting reports, with the exact payloads first journalled, and returns how many were
// acknowledged; call it until that is 0. It goes on past a report that is refused, and stops at an outage of the service
// or of the signer. A report is never dropped. It first closes each admission that was left unused.
func (g *Gateway) Flush(ctx context.Context) (acknowledged int, err error) {
	ctx = api.Operation(ctx)
	errs := []error{g.owed.settle(ctx)}
	var reports []*wire.Signed[wire.Report]
	// Those tried least go first, so that reports which keep failing starve no others.
	err = sqlite.Each(ctx, g.db, func(rows *sql.Rows) error {
		var token string
		if err := rows.Scan(&token); err != nil {
			return err
		}
		report, err := wire.ParseSigned[wire.Report](token)
		reports = append(reports, report)
		return err
	}, "SELECT report FROM deliveries WHERE "+waiting+" ORDER BY attempts, position LIMIT ?", flushBatch)
	if err != nil {
		return 0, fmt.Errorf("reading the outbox: %w", err)
	}
	// The first goes alone, so that an outage costs one request.
	for size := 1; len(reports) > 0; size = reportsAtOnce {
		group := reports[:min(size, len(reports))]
		reports = reports[len(group):]
		answers, err := g.send(ctx, group)
		isOutage := err != nil
		errs = append(errs, err)
		for _, answer := range answers {
			if answer.err == nil && err == nil {
				acknowledged++
			} else if answer.err != nil && !isOutage {
				errs = append(errs, fmt.Errorf("the report of delivery %s: %w", answer.report.Body.EventID, answer.err))
				isOutage = !api.AboutAgreement(answer.err)
			}
		}
		if isOutage {
			break
		}
	}
	return acknowledged, errors.Join(errs...)
}

// FlushAll flushes until no more is acknowledged, or there is an error. It returns how many were acknowledged.
func (g *Gateway) FlushAll(ctx context.Context) (total int, err error) {
	for {
		sent, err := g.Flush(ctx)
		total += sent
		if sent == 0 || err != nil {
			return total, err
		}
	}
}

// Waiting counts the reports that are still to be sent. An error means that the journal cannot be used, and so that
// nothing can be delivered.
func (g *Gateway) Waiting(ctx context.Context) (int, error) {
	if err := g.checkJournalInPlace(); err != nil {
		return 0, err
	}
	var count int
	err := g.db.QueryRowContext(ctx, "SELECT count(*) FROM deliveries WHERE "+waiting).Scan(&count)
	return count, err
}

// answer is what became of sending a report.
type answer struct {
	report *wire.Signed[wire.Report] // as it was sent
	intake *wire.Signed[wire.Intake]
	err    error
}

// send publishes reports side by side, and journals the answers in one commit. The error is the journal's.
func (g *Gateway) send(ctx context.Context, reports []*wire.Signed[wire.Report]) ([]answer, error) {
	answers := make([]answer, len(reports))
	var sending sync.WaitGroup
	for i, report := range reports {
		sending.Go(func() {
			published, err := g.service().Publish(ctx, g.watch, g.signer, report)
			answers[i] = answer{report: report, err: err}
			if len(published) > 0 {
				answers[i].report, answers[i].intake = published[0].Report, published[0].Intake
			}
		})
	}
	sending.Wait()
	ctx = context.WithoutCancel(ctx)
	return answers, sqlite.Write(ctx, g.db, func(tx *sql.Tx) error {
		for _, answer := range answers {
			if err := answer.journal(ctx, tx.StmtContext(ctx, g.steps.answer)); err != nil {
				return err
			}
		}
		return nil
	})
}

// journal records the answer. A draft is replaced by the bytes that were sent.
func (a answer) journal(ctx context.Context, step *sql.Stmt) error {
	var intake, refusal *string
	if a.err == nil {
		intake = &a.intake.Token
	} else if api.IsPermanent(a.err) {
		refusal = new(a.err.Error())
	}
	_, err := step.ExecContext(ctx, a.report.Token, intake, refusal, a.report.Body.EventID)
	return err
}
