package gateway

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// flushBatch bounds the work of one Flush.
const flushBatch = 256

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
	for _, report := range reports {
		err := g.send(ctx, report)
		if err == nil {
			acknowledged++
			continue
		}
		errs = append(errs, fmt.Errorf("the report of delivery %s: %w", report.Body.EventID, err))
		if !api.AboutRecord(err) {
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

// send publishes a report, and journals the answer. A draft is replaced by the bytes that were acknowledged.
func (g *Gateway) send(ctx context.Context, report *wire.Signed[wire.Report]) error {
	var intake, refusal *string
	sent, acknowledgement, err := g.service().Publish(ctx, g.watch, g.signer, report)
	if err == nil {
		report, intake = sent, &acknowledgement.Token
	} else if api.IsPermanent(err) {
		refusal = new(err.Error())
	}
	_, journalErr := g.db.ExecContext(context.WithoutCancel(ctx), `UPDATE deliveries
		SET report = ?, intake = ?, refusal = ?, attempts = attempts + 1 WHERE request_id = ? AND intake IS NULL`,
		report.Token, intake, refusal, report.Body.EventID)
	return errors.Join(err, journalErr)
}
