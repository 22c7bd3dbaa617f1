package storage

import (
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
	return tx.exec(`INSERT INTO ledgers VALUES ($1, $2, $3, $4, $5, $6)`,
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
	return a.tx.exec(`INSERT INTO payment_ids VALUES ($1, $2, $3)`, a.ID, payment.Body.PaymentID, a.Payments)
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
	return a.tx.exec(`INSERT INTO status_history VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		a.ID, status.Body.Version, status.Token)
}

// InsertRevocation keeps the status that answered a client's request to revoke, for any retry.
func (a *Agreement) InsertRevocation(client, idempotencyKey wire.ID, status string) error {
	return a.tx.exec(`INSERT INTO revocations VALUES ($1, $2, $3, $4)`, a.ID, client, idempotencyKey, status)
}

// SetStatusesRestedAt sets what [Reader.StatusesRestedAt] returns.
func (a *Agreement) SetStatusesRestedAt(at wire.Time) error {
	return a.tx.exec(`INSERT INTO status_limits VALUES ($1, $2) ON CONFLICT (agreement_id) DO UPDATE SET rested_at = $2`,
		a.ID, int64(at))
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
	return a.tx.exec(`INSERT INTO decisions VALUES ($1, $2, $3, $4, 0)`,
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
		if err := a.tx.exec(`UPDATE decisions SET reported = 1 WHERE request_id = $1`, r.Delivery.RequestID); err != nil {
			return err
		}
	}
	return a.tx.exec(`INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6)`,
		a.ID, r.ReporterID, r.EventID, report.Digest.String(), intake.Body.Sequence, lineage)
}

// InsertAsset keeps an asset, unless the store has it. Two processes that take the same position are in a race, which
// one loses, so the limit holds for both.
func (tx *Tx) InsertAsset(asset *wire.Signed[wire.Asset]) error {
	var digest string
	var position int
	body := asset.Body
	err := tx.row(`SELECT coalesce((SELECT digest FROM asset_versions WHERE asset_id = $1 AND version_id = $2), ''),
		coalesce(max(rowid), 0) + 1 FROM asset_versions`, body.AssetID, body.VersionID).Scan(&digest, &position)
	switch {
	case err != nil:
		return err
	case digest == asset.Digest.String():
		return nil
	case digest != "":
		return api.Refuse(wire.Faultf(wire.DuplicateRecord,
			"the origin has published two different versions %q of asset %q", body.VersionID, body.AssetID))
	case position > maxAssets:
		return api.Refuse(wire.Faultf(wire.LimitExceeded, "the store holds %d assets, which is the most", maxAssets))
	}
	err = tx.exec(`INSERT INTO asset_versions (asset_id, version_id, digest, published_at, rowid) VALUES ($1, $2, $3, $4, $5)`,
		body.AssetID, body.VersionID, asset.Digest.String(), int64(body.PublishedAt), position)
	if err != nil {
		return err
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
	return a.tx.SetSummary(a.ID, &a.Summary)
}

// SetSummary replaces an agreement's summary.
func (tx *Tx) SetSummary(id wire.ID, summary *Summary) error {
	return tx.exec(`UPDATE ledgers SET summary = $1 WHERE agreement_id = $2`, string(wire.Encode(summary)), id)
}
