package service

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// Each function here writes one record that has been checked, with all that
// indexes it. A request and a restore both come this way.

func (st *transaction) insertAgreement(a *rules.Agreement) error {
	reply := receiptOf(a)
	row := store.Agreement{ID: a.ID, Request: a.Request.Bytes, Offer: a.Offer.Bytes, Mandate: reply.Mandate, Acceptance: a.Acceptance.Token, Receipt: reply.Receipt}
	if err := st.AddAgreement(row); err != nil {
		return err
	}
	empty := summary{Latest: a.Receipt.Body.IssuedAt}
	return st.exec(`INSERT INTO ledgers VALUES (?, ?, ?, ?, ?, ?)`,
		a.ID, a.Offer.Body.ClientID, a.Acceptance.Body.IdempotencyKey, a.Acceptance.Digest.String(), a.Offer.Digest.String(), string(wire.Encode(empty)))
}

func (l *lockedAgreement) insertPayment(payment *wire.Signed[wire.Payment]) error {
	l.Confirmed = payment.Body.State == wire.Confirmed
	if err := l.count(&l.Payments, wire.PaymentLine{Payment: payment.Token}, false); err != nil {
		return err
	}
	if err := l.Tx.AddPayment(l.ID, payment.Token); err != nil {
		return err
	}
	return l.exec(`INSERT INTO payment_ids VALUES (?, ?, ?)`, l.ID, payment.Body.PaymentID, l.Payments)
}

func (l *lockedAgreement) insertStatus(status *wire.Signed[wire.Status]) error {
	ending := status.Body.Version == 2 && !l.Ended
	l.Ended = status.Body.Version == 2
	if err := l.count(&l.Statuses, wire.StatusLine{Status: status.Token}, ending); err != nil {
		return err
	}
	if err := l.Tx.AddStatus(l.ID, status.Token); err != nil {
		return err
	}
	return l.exec(`INSERT OR IGNORE INTO status_history VALUES (?, ?, ?)`, l.ID, status.Body.Version, status.Token)
}

func (l *lockedAgreement) insertAdmission(admission *wire.Admission) error {
	if !slices.Contains(l.Gateways, admission.GatewayID) {
		l.Gateways = append(l.Gateways, admission.GatewayID)
	}
	if err := l.count(&l.Admissions, admission, false); err != nil {
		return err
	}
	if err := l.AddAdmission(l.ID, admission); err != nil {
		return err
	}
	return l.noteDecision(admission.RequestID, new(string(wire.Encode(admission))))
}

// noteDecision spends a request id. admission is nil for a refusal.
func (l *lockedAgreement) noteDecision(request wire.ID, admission *string) error {
	return l.exec(`INSERT INTO decisions VALUES (?, ?, ?, ?, 0)`, request, l.ID, l.authority().Digest.String(), admission)
}

// insertReport takes the lineage that resolve returned.
func (l *lockedAgreement) insertReport(report *wire.Signed[wire.Report], intake *wire.Signed[wire.Intake], lineage int) error {
	r, line := report.Body, wire.ReportLine{Report: report.Token, Intake: intake.Token}
	l.LastIntake = &intake.Digest
	if err := l.count(&l.Reports, line, false); err != nil {
		return err
	}
	if err := l.AddReport(l.ID, line); err != nil {
		return err
	}
	if r.Delivery != nil {
		if err := l.exec(`UPDATE decisions SET reported = 1 WHERE request_id = ?`, r.Delivery.RequestID); err != nil {
			return err
		}
	}
	return l.exec(`INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)`, l.ID, r.ReporterID, r.EventID, report.Digest.String(), intake.Body.Sequence, lineage)
}

func (st *transaction) insertAsset(asset *wire.Signed[wire.Asset]) error {
	var digest string
	var position int
	err := st.QueryRowContext(st.ctx, `INSERT INTO asset_versions VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET digest = digest RETURNING digest, rowid`,
		asset.Body.AssetID, asset.Body.VersionID, asset.Digest.String(), int64(asset.Body.PublishedAt)).Scan(&digest, &position)
	switch {
	case err != nil:
		return err
	case digest != asset.Digest.String():
		return api.Refuse(wire.Faultf(wire.DuplicateRecord, "the origin has published two different versions %q of asset %q", asset.Body.VersionID, asset.Body.AssetID))
	case position > maxAssets:
		return api.Refuse(wire.Faultf(wire.LimitExceeded, "the store holds %d assets, which is the most", maxAssets))
	}
	return st.AddAsset(&asset.Envelope)
}

// count notes one more line of a log, and saves the summary. Each log stops one
// line short of the format's limit, so that an agreement can always be ended:
// ending says that this line does that.
func (l *lockedAgreement) count(lines *wire.Int, line any, ending bool) error {
	size := wire.Int(len(wire.Encode(line)) + 1)
	switch {
	case size > wire.MaxLineBytes:
		return api.Refuse(wire.Faultf(wire.LimitExceeded, "it would make a line of %d bytes in a bundle, and the most is 64 KiB", size))
	case !ending && (*lines+1 >= wire.MaxLogLines || l.Bytes+size > maxLogBytes):
		return api.Refuse(wire.Faultf(wire.LimitExceeded, "a bundle could hold no more such records of this agreement; make a new agreement"))
	}
	*lines++
	l.Bytes += size
	l.Latest = l.at
	return l.exec(`UPDATE ledgers SET summary = ? WHERE agreement_id = ?`, string(wire.Encode(l.summary)), l.ID)
}
