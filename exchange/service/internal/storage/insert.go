package storage

import (
	"context"
	"database/sql"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// Each Insert method writes one checked record, with all that indexes it. Requests and restores both use them.

const (
	// maxAssets bounds a store's assets, and so those of any bundle.
	maxAssets = 200_000
	// maxLogBytes leaves a bundle space for its other files, and for maxAssets lines of the longest kind.
	maxLogBytes = 50 << 30
)

func (tx *Tx) InsertAgreement(a *rules.Agreement) error {
	reply := api.ReceiptOf(a)
	row := store.Agreement{
		ID: a.ID, Request: a.Request.Bytes, Offer: a.Offer.Bytes, Mandate: reply.Mandate,
		Acceptance: a.Acceptance.Token, Receipt: reply.Receipt,
	}
	if err := tx.AddAgreement(row); err != nil {
		return err
	}
	empty := Summary{Latest: a.Receipt.Body.IssuedAt}
	return tx.Exec(`INSERT INTO ledgers VALUES (?, ?, ?, ?, ?, ?)`,
		a.ID, a.Offer.Body.ClientID, a.Acceptance.Body.IdempotencyKey, a.Acceptance.Digest.String(),
		a.Offer.Digest.String(), string(wire.Encode(empty)))
}

func (a *Agreement) InsertPayment(payment *wire.Signed[wire.Payment]) error {
	a.Confirmed = payment.Body.State == wire.Confirmed
	if err := a.count(&a.Payments, wire.PaymentLine{Payment: payment.Token}, false); err != nil {
		return err
	}
	if err := a.tx.AddPayment(a.ID, payment.Token); err != nil {
		return err
	}
	return a.tx.Exec(`INSERT INTO payment_ids VALUES (?, ?, ?)`, a.ID, payment.Body.PaymentID, a.Payments)
}

func (a *Agreement) InsertStatus(status *wire.Signed[wire.Status]) error {
	ending := status.Body.Version == 2 && !a.Ended
	a.Ended = status.Body.Version == 2
	if err := a.count(&a.Statuses, wire.StatusLine{Status: status.Token}, ending); err != nil {
		return err
	}
	if err := a.tx.AddStatus(a.ID, status.Token); err != nil {
		return err
	}
	return a.tx.Exec(`INSERT OR IGNORE INTO status_history VALUES (?, ?, ?)`, a.ID, status.Body.Version, status.Token)
}

func (a *Agreement) InsertAdmission(admission *wire.Admission) error {
	if !slices.Contains(a.Gateways, admission.GatewayID) {
		a.Gateways = append(a.Gateways, admission.GatewayID)
	}
	if err := a.count(&a.Admissions, admission, false); err != nil {
		return err
	}
	if err := a.tx.AddAdmission(a.ID, admission); err != nil {
		return err
	}
	return a.InsertDecision(admission.RequestID, new(string(wire.Encode(admission))))
}

// InsertDecision records that a request id is used. admission is nil for a refusal.
func (a *Agreement) InsertDecision(request wire.ID, admission *string) error {
	return a.tx.Exec(`INSERT INTO decisions VALUES (?, ?, ?, ?, 0)`,
		request, a.ID, a.tx.Authority().Digest.String(), admission)
}

// InsertReport stores a report and its intake, with the lineage that Resolve returned.
func (a *Agreement) InsertReport(report *wire.Signed[wire.Report], intake *wire.Signed[wire.Intake], lineage int) error {
	r, line := report.Body, wire.ReportLine{Report: report.Token, Intake: intake.Token}
	a.LastIntake = &intake.Digest
	if err := a.count(&a.Reports, line, false); err != nil {
		return err
	}
	if err := a.tx.AddReport(a.ID, line); err != nil {
		return err
	}
	if r.Delivery != nil {
		if err := a.tx.Exec(`UPDATE decisions SET reported = 1 WHERE request_id = ?`, r.Delivery.RequestID); err != nil {
			return err
		}
	}
	return a.tx.Exec(`INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)`,
		a.ID, r.ReporterID, r.EventID, report.Digest.String(), intake.Body.Sequence, lineage)
}

func (tx *Tx) InsertAsset(asset *wire.Signed[wire.Asset]) error {
	var digest string
	var position int
	err := tx.QueryRowContext(tx.Ctx, `INSERT INTO asset_versions VALUES (?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET digest = digest RETURNING digest, rowid`,
		asset.Body.AssetID, asset.Body.VersionID, asset.Digest.String(), int64(asset.Body.PublishedAt)).
		Scan(&digest, &position)
	switch {
	case err != nil:
		return err
	case digest != asset.Digest.String():
		return api.Refuse(wire.Faultf(wire.DuplicateRecord,
			"the origin has published two different versions %q of asset %q", asset.Body.VersionID, asset.Body.AssetID))
	case position > maxAssets:
		return api.Refuse(wire.Faultf(wire.LimitExceeded, "the store holds %d assets, which is the most", maxAssets))
	}
	return tx.AddAsset(&asset.Envelope)
}

// count adds one line of a log to the summary, and saves that. Each log stops one line short of the format's limit, so
// that an agreement can always be ended: ending says that this line does that.
func (a *Agreement) count(lines *wire.Int, line any, ending bool) error {
	size := wire.Int(len(wire.Encode(line)) + 1)
	switch {
	case size > wire.MaxLineBytes:
		return api.Refuse(wire.Faultf(wire.LimitExceeded,
			"it would make a line of %d bytes in a bundle, and the most is 64 KiB", size))
	case !ending && (*lines+1 >= wire.MaxLogLines || a.Bytes+size > maxLogBytes):
		return api.Refuse(wire.Faultf(wire.LimitExceeded,
			"a bundle could hold no more such records of this agreement; make a new agreement"))
	}
	*lines++
	a.Bytes += size
	a.Latest = a.tx.At
	return a.tx.Exec(`UPDATE ledgers SET summary = ? WHERE agreement_id = ?`, string(wire.Encode(a.Summary)), a.ID)
}

// insertRevision stores a revision of the authority as evidence.
func insertRevision(ctx context.Context, tx *sql.Tx, revision *wire.Revision) error {
	// The service's terms could be the very bytes of a revision.
	_, err := tx.ExecContext(ctx, `INSERT INTO documents VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET kind = ?2`,
		revision.Digest.String(), store.AuthorityDocument, revision.Bytes)
	if err != nil {
		return err
	}
	return BarParties(ctx, tx, revision)
}

// BarParties bars each party whose key a revision lists as a service's. No bundle can hold both, so such a party joins
// no more agreements. It still reports on those that it has, which stay under the revision before.
func BarParties(ctx context.Context, tx *sql.Tx, revision *wire.Revision) error {
	for _, listed := range revision.Body.Services {
		for _, key := range listed.Keys {
			_, err := tx.ExecContext(ctx,
				`INSERT OR IGNORE INTO barred_parties SELECT party_id FROM parties WHERE kid = ?`, api.KidOf(key.JWK))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// DefaultPrefixes are those of a gateway that was given none: the whole origin.
func DefaultPrefixes(origin wire.Origin) []wire.URL { return []wire.URL{wire.URL(origin + "/")} }
