package store

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// Writer inserts evidence rows, by running a statement that both SQLite and PostgreSQL take. Whoever appends to an
// agreement's log must hold a lock that keeps other writers from it.
type Writer func(statement string, args ...any) error

// AddDocument keeps a document, unless the store has it already.
func (exec Writer) AddDocument(kind DocumentKind, body []byte) error {
	if body == nil {
		body = []byte{} // and not NULL
	}
	return exec(`INSERT INTO documents VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		wire.DigestOf(body).String(), kind, body)
}

// AddParty keeps one key of a party.
func (exec Writer) AddParty(party wire.Party) error {
	return exec(`INSERT INTO parties VALUES ($1, $2, $3, $4)`,
		party.PartyID, party.Kid, party.Role, string(wire.Encode(party.JWK)))
}

// AddAsset keeps an asset, unless the store has it already.
func (exec Writer) AddAsset(asset *wire.Envelope) error {
	return exec(`INSERT INTO assets VALUES ($1, $2) ON CONFLICT DO NOTHING`, asset.Digest.String(), asset.Token)
}

// AddAgreement keeps a new agreement.
func (exec Writer) AddAgreement(a Agreement) error {
	return exec(`INSERT INTO agreements VALUES ($1, $2, $3, $4, $5, $6)`,
		a.ID, a.Request, a.Offer, a.Mandate, a.Acceptance, a.Receipt)
}

// appendRow adds the next row of one of an agreement's logs.
func (exec Writer) appendRow(log wire.Section, placeholders string, agreement wire.ID, values ...any) error {
	table := tables.TableOf(log)
	next := `(SELECT coalesce(max(sequence), 0) + 1 FROM ` + table + ` WHERE agreement_id = $1)`
	return exec(`INSERT INTO `+table+` VALUES ($1, `+next+`, `+placeholders+`)`, append([]any{agreement}, values...)...)
}

// AddPayment appends to an agreement's payments.
func (exec Writer) AddPayment(agreement wire.ID, token string) error {
	return exec.appendRow(wire.Payments, "$2", agreement, token)
}

// AddStatus appends to an agreement's statuses.
func (exec Writer) AddStatus(agreement wire.ID, token string) error {
	return exec.appendRow(wire.Statuses, "$2", agreement, token)
}

// AddAdmission appends to an agreement's admissions.
func (exec Writer) AddAdmission(agreement wire.ID, a *wire.Admission) error {
	return exec.appendRow(wire.Admissions, "$2, $3, $4, $5, $6", agreement,
		a.RequestID, a.GatewayID, string(wire.Encode(a.Actions)), string(wire.Encode(a.Purposes)), a.AdmittedAt.String())
}

// AddReport appends a report and its intake to an agreement's reports.
func (exec Writer) AddReport(agreement wire.ID, line wire.ReportLine) error {
	return exec.appendRow(wire.Reports, "$2, $3", agreement, line.Report, line.Intake)
}
