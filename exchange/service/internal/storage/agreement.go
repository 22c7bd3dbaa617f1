package storage

import (
	"context"
	"errors"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/store"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// Agreement returns an agreement's parsed records, or store.ErrAbsent.
func (db *DB) Agreement(ctx context.Context, id wire.ID) (a *rules.Agreement, err error) {
	if a, known := db.parsed.Get(id); known {
		return a, nil
	}
	row := store.Agreement{ID: id}
	err = db.Reader(ctx).row(`SELECT offer, mandate, acceptance, receipt FROM agreements WHERE agreement_id = $1`, id).
		Scan(&row.Offer, &row.Mandate, &row.Acceptance, &row.Receipt)
	if err == nil {
		a, err = db.parse(row)
	}
	if err == nil {
		db.parsed.Add(id, a)
	}
	return a, err
}

// parse decodes an agreement's row, and verifies nothing.
func (db *DB) parse(row store.Agreement) (*rules.Agreement, error) {
	a := &rules.Agreement{Binding: db.Tenant.Binding, ID: row.ID}
	var errs [4]error
	a.Offer, errs[0] = wire.ParseDoc[wire.Offer](row.Offer)
	a.Acceptance, errs[1] = wire.ParseSigned[wire.Acceptance](row.Acceptance)
	a.Receipt, errs[2] = wire.ParseSigned[wire.Receipt](row.Receipt)
	if row.Mandate != nil {
		a.Mandate, errs[3] = wire.ParseSigned[wire.Mandate](*row.Mandate)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	a.Profile = db.Kind.Profile(&a.Offer.Body)
	return a, nil
}

// Summary is all that an operation needs to know of an agreement's logs.
type Summary struct {
	Latest     wire.Time    `json:"latest"` // the time of the latest row
	Bytes      wire.Int     `json:"bytes"`
	Payments   wire.Int     `json:"payments"`
	Statuses   wire.Int     `json:"statuses"`
	Admissions wire.Int     `json:"admissions"`
	Reports    wire.Int     `json:"reports"`
	LastIntake *wire.Digest `json:"last_intake"`
	Confirmed  bool         `json:"confirmed"` // by the last payment
	Gateways   []wire.ID    `json:"gateways"`  // those with an admission
	Ended      bool         `json:"ended"`     // a status of version 2 was issued
	// Restored says that the agreement came from a backup, so that it may have been revoked unseen.
	Restored bool `json:"restored,omitzero"`
}

// Agreement is an agreement with the summary of its logs. Only one from [Tx.Lock] can read or write rows.
type Agreement struct {
	*rules.Agreement
	Summary
	tx *Tx
}

// Lock returns an agreement with its summary. To change it, the transaction must be exclusive, or its [Job] must name it.
//
// Lock moves the transaction's time up to the latest row, so that a clock that steps back cannot put a log out of order.
// It sets the transaction's Clash if a revision lists a key of the parties.
func (tx *Tx) Lock(records *rules.Agreement) (*Agreement, error) {
	ledger, err := tx.ledger(records.ID)
	if err != nil {
		return nil, fmt.Errorf("cannot read agreement %s: %w", wire.Quote(records.ID), err)
	}
	summary, err := wire.Decode[Summary](ledger.summary)
	if err != nil {
		return nil, err
	}
	tx.At = max(tx.At, summary.Latest)
	a := &Agreement{records, *summary, tx}
	if !ledger.anyBarred {
		return a, nil
	}
	var keys []wire.Party
	for _, id := range a.Parties() {
		own, err := tx.Party(id)
		if err != nil {
			return nil, err
		}
		keys = append(keys, own...)
	}
	tx.Clash = tx.Chain.ClashAfter(a.Receipt.Body.AuthorityDigest, keys)
	return a, nil
}

// Parties lists the agreement's agent, its gateways so far, and its payer.
func (a *Agreement) Parties() []wire.ID {
	ids := append([]wire.ID{a.Offer.Body.ClientID}, a.Gateways...)
	if a.Mandate != nil {
		ids = append(ids, a.Mandate.Body.PayerID)
	}
	return ids
}

// RecordAt returns the payment, status or intake at a place in one of an agreement's logs, or store.ErrAbsent.
func RecordAt[T wire.Record](a *Agreement, log wire.Section, sequence wire.Int) (*wire.Signed[T], error) {
	column := "jws"
	if log == wire.Reports {
		column = "intake"
	}
	query := `SELECT ` + column + ` FROM ` + tables.TableOf(log) + ` WHERE agreement_id = $1 AND sequence = $2`
	return signed[T](a.tx.Reader, query, a.ID, sequence)
}

// Lifecycle returns the agreement's confirmed payment and final status, and that payment's token if there is one.
func (a *Agreement) Lifecycle() (lifecycle *rules.AgreementState, confirmed *string, err error) {
	lifecycle = new(rules.AgreementState)
	if a.Confirmed {
		payment, err := RecordAt[wire.Payment](a, wire.Payments, a.Payments)
		if err != nil {
			return nil, nil, err
		}
		lifecycle.Confirmed, confirmed = payment.Body, &payment.Token
	}
	if a.Ended {
		const query = `SELECT jws FROM status_history WHERE agreement_id = $1 AND version = 2`
		status, err := signed[wire.Status](a.tx.Reader, query, a.ID)
		if err != nil {
			return nil, nil, err
		}
		lifecycle.Final = status.Body
	}
	return lifecycle, confirmed, nil
}

// State returns the agreement's state at a time, and when its access ends or ended. A restored agreement counts as
// revoked, since a revocation may have been lost with the store.
func (a *Agreement) State(lifecycle *rules.AgreementState, at wire.Time) (wire.State, wire.Time) {
	state, accessEnds := a.StateAt(lifecycle, at)
	if state == wire.Active && a.Restored {
		return wire.Revoked, at
	}
	return state, accessEnds
}

// Resolve requires every ref to name a report already received. It returns the length of the chain that a write ends,
// and 0 for any other report.
func (a *Agreement) Resolve(r *wire.Report) (lineage int, err error) {
	if r.CopyContext != nil {
		lineage = 1
	}
	var absent wire.Faults
	for _, link := range rules.LinksOf(r) {
		var digest string
		var depth int
		known, err := Found(a.tx.row(`SELECT payload_digest, lineage FROM events WHERE agreement_id = $1 AND reporter_id = $2 AND event_id = $3`,
			a.ID, link.Ref.ReporterID, link.Ref.EventID).Scan(&digest, &depth))
		switch {
		case err != nil:
			return 0, err
		case !known:
			absent = append(absent, link.Unresolved(r.EventID, false)...)
		case digest != link.Ref.PayloadDigest.String():
			// Another report has that event id, so this ref can never resolve.
			return 0, api.Refuse(link.Unresolved(r.EventID, false))
		case link.NeedsWrite() && depth == 0:
			return 0, api.Refuse(link.Unresolved(r.EventID, true))
		case link.Missing == wire.MissingParent:
			lineage = depth + 1
		}
	}
	if err := api.Refuse(rules.CheckDepth(r.EventID, lineage)); err != nil {
		return 0, err
	}
	return lineage, api.Postpone(absent)
}

// Admission returns an agreement's admission of a request, or nil, and whether a report has used it.
func (r Reader) Admission(agreement, request wire.ID) (*wire.Admission, bool, error) {
	var text []byte
	var reported bool
	admitted, err := Found(r.row(`SELECT admission, reported = 1 FROM decisions
		WHERE request_id = $1 AND agreement_id = $2 AND admission IS NOT NULL`, request, agreement).Scan(&text, &reported))
	if !admitted {
		return nil, false, err
	}
	admission, err := wire.Decode[wire.Admission](text)
	return admission, reported, err
}

// CheckDelivery requires that a gateway's report has an admission which allows it, and which no report has used.
func (a *Agreement) CheckDelivery(r *wire.Report, received wire.Time) error {
	admission, reported, err := a.tx.Admission(a.ID, r.Delivery.RequestID)
	if err != nil {
		return err
	}
	claim := rules.DeliveryClaimOf(r, received)
	return api.Refuse(claim.Check(admission, reported))
}

// AdmissionAt returns the admission at a place in the agreement's log, as JSON.
func (a *Agreement) AdmissionAt(sequence wire.Int) (admission []byte, err error) {
	err = a.tx.row(`SELECT admission FROM admissions a JOIN decisions USING (request_id)
		WHERE a.agreement_id = $1 AND sequence = $2`, a.ID, sequence).Scan(&admission)
	return admission, err
}
