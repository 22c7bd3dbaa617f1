package store

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

func (tx *Tx) exec(query string, args ...any) error {
	_, err := tx.ExecContext(tx.ctx, query, args...)
	return err
}

// AddDocument keeps a document, unless the store has it already.
func (tx *Tx) AddDocument(kind DocumentKind, body []byte) error {
	return tx.exec(`INSERT INTO documents VALUES (?, ?, coalesce(?, x'')) ON CONFLICT DO NOTHING`,
		wire.DigestOf(body).String(), kind, body)
}

// AddParty keeps one key of a party.
func (tx *Tx) AddParty(party wire.Party) error {
	return tx.exec(`INSERT INTO parties VALUES (?, ?, ?, ?)`, party.PartyID, party.Kid, party.Role,
		string(wire.Encode(party.JWK)))
}

// AddAsset keeps an asset, unless the store has it already.
func (tx *Tx) AddAsset(asset *wire.Envelope) error {
	return tx.exec(`INSERT INTO assets VALUES (?, ?) ON CONFLICT DO NOTHING`, asset.Digest.String(), asset.Token)
}

// AddAgreement keeps a new agreement.
func (tx *Tx) AddAgreement(a Agreement) error {
	return tx.exec(`INSERT INTO agreements VALUES (?, ?, ?, ?, ?, ?)`, a.ID, a.Request, a.Offer, a.Mandate,
		a.Acceptance, a.Receipt)
}

// appendRow adds the next row of one of an agreement's logs.
func (tx *Tx) appendRow(log wire.Section, placeholders string, agreement wire.ID, values ...any) error {
	table := tables.TableOf(log)
	return tx.exec(`INSERT INTO `+table+` VALUES (?1, (SELECT coalesce(max(sequence), 0) + 1 FROM `+table+
		` WHERE agreement_id = ?1), `+placeholders+`)`,
		append([]any{agreement}, values...)...)
}

// AddPayment appends to an agreement's payments.
func (tx *Tx) AddPayment(agreement wire.ID, token string) error {
	return tx.appendRow(wire.Payments, "?2", agreement, token)
}

// AddStatus appends to an agreement's statuses.
func (tx *Tx) AddStatus(agreement wire.ID, token string) error {
	return tx.appendRow(wire.Statuses, "?2", agreement, token)
}

// AddAdmission appends to an agreement's admissions.
func (tx *Tx) AddAdmission(agreement wire.ID, a *wire.Admission) error {
	return tx.appendRow(wire.Admissions, "?2, ?3, ?4, ?5, ?6", agreement,
		a.RequestID, a.GatewayID, string(wire.Encode(a.Actions)), string(wire.Encode(a.Purposes)), a.AdmittedAt.String())
}

// AddReport appends a report and its intake to an agreement's reports.
func (tx *Tx) AddReport(agreement wire.ID, line wire.ReportLine) error {
	return tx.appendRow(wire.Reports, "?2, ?3", agreement, line.Report, line.Intake)
}
