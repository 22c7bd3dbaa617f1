package storage

import (
	"cmp"
	"context"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// EachAgreement passes each agreement to each, oldest first and from one snapshot, with the status that ended it.
func (db *DB) EachAgreement(ctx context.Context, each func(*Agreement, *rules.AgreementState) error) error {
	return db.DB.Transact(ctx, database.Snapshot, func(tx database.Tx) error {
		return tx.Each(ctx, func(row database.Row) error {
			a, lifecycle, err := db.scanAgreement(row)
			if err != nil {
				return err
			}
			return each(a, lifecycle)
		}, `SELECT l.agreement_id, offer, mandate, acceptance, receipt, summary, h.jws FROM ledgers l
			JOIN agreements a ON a.agreement_id = l.agreement_id
			LEFT JOIN status_history h ON h.agreement_id = l.agreement_id AND version = 2 ORDER BY l.rowid`)
	})
}

func (db *DB) scanAgreement(from database.Row) (*Agreement, *rules.AgreementState, error) {
	var row store.Agreement
	var summaryText []byte
	var ending *string
	if err := from.Scan(&row.ID, &row.Offer, &row.Mandate, &row.Acceptance, &row.Receipt, &summaryText, &ending); err != nil {
		return nil, nil, err
	}
	var errs [3]error
	var summary *Summary
	a, final := new(Agreement), new(wire.Signed[wire.Status])
	a.Agreement, errs[0] = db.parse(row)
	summary, errs[1] = wire.Decode[Summary](summaryText)
	if ending != nil {
		final, errs[2] = wire.ParseSigned[wire.Status](*ending)
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, nil, fmt.Errorf("cannot read agreement %s: %w", wire.Quote(row.ID), err)
	}
	a.Summary = *summary
	return a, &rules.AgreementState{Final: final.Body}, nil
}

// Summaries returns the summaries that choose picks, by agreement.
func (tx *Tx) Summaries(choose func(*Summary) bool) (map[wire.ID]*Summary, error) {
	chosen := map[wire.ID]*Summary{}
	err := tx.q.Each(tx.Ctx, func(row database.Row) error {
		var id wire.ID
		var text []byte
		if err := row.Scan(&id, &text); err != nil {
			return err
		}
		summary, err := wire.Decode[Summary](text)
		if err != nil {
			return fmt.Errorf("cannot read agreement %s: %w", wire.Quote(id), err)
		}
		if choose(summary) {
			chosen[id] = summary
		}
		return nil
	}, `SELECT agreement_id, summary FROM ledgers`)
	return chosen, err
}
