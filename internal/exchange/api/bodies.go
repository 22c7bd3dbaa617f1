// Package api is the HTTP side of the exchange (docs/exchange-api.md): the unsigned bodies, the problem codes, and a
// client that sends a credential only to the appointed service. It holds no rule of the evidence format.
package api

import (
	"bytes"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// MaxBodyBytes bounds a request. No record that fits a log line needs more.
const MaxBodyBytes = 128 << 10

// PurposesHeader tells a gateway what a request is for, as a comma-separated list.
const PurposesHeader = "Odexa-Purposes"

// WarningHeader says why an agreement whose payment was just recorded can no longer be used.
const WarningHeader = "Odexa-Warning"

// AdmissionHeader comes with the refusal of a repeated introspection, and holds the [Admitted] that was first answered.
// A gateway that lost that answer needs it to report that it delivered nothing.
const AdmissionHeader = "Odexa-Admission"

// TokenHeader, on POST agreements, asks for a first token with a new receipt. It is no member of the body, so that a
// service which does not know it still agrees.
const TokenHeader = "Odexa-With-Token"

// Retrieve is the action that a gateway's delivery is.
const Retrieve wire.Word = "retrieve"

// AssetPath is where an origin keeps the signed record with that digest.
func AssetPath(digest wire.Digest) string { return "/odexa-assets/" + digest.Hex() + ".jws" }

// CurrentAssetPath is where an origin keeps the record of a resource's current version.
func CurrentAssetPath(resource wire.URL) string {
	return "/odexa-assets/current/" + wire.DigestOf([]byte(resource)).Hex() + ".jws"
}

// Accept is the body of POST agreements.
type Accept struct {
	Acceptance string  `json:"acceptance_jws"`
	Mandate    *string `json:"mandate_jws,omitzero"`
}

// Receipt answers POST agreements and GET receipt.
type Receipt struct {
	AgreementID wire.ID `json:"agreement_id"`
	Receipt     string  `json:"receipt_jws"`
	Mandate     *string `json:"mandate_jws,omitzero"`
	// Token comes only with a new agreement that is free, and only if [TokenHeader] asked for it.
	Token *Token `json:"first_token,omitzero"`
}

// TokenRequest is the body of POST tokens.
type TokenRequest struct {
	AgreementID wire.ID `json:"agreement_id"`
}

// Token answers POST tokens.
type Token struct {
	AgreementID wire.ID   `json:"agreement_id"`
	Token       wire.ID   `json:"token"`
	ExpiresAt   wire.Time `json:"expires_at"`
}

// Introspection is the body of POST introspect.
type Introspection struct {
	RequestID   wire.ID    `json:"request_id"`
	Token       wire.ID    `json:"token"`
	ResourceURL wire.URL   `json:"resource_url"`
	Actions     wire.Words `json:"actions"`
	Purposes    wire.Words `json:"purposes"`
}

// Admitted answers POST introspect with all that a delivery report needs.
type Admitted struct {
	Binding         wire.Binding `json:"binding"`
	AuthorityDigest wire.Digest  `json:"authority_digest"`
	AgreementID     wire.ID      `json:"agreement_id"`
	ResourceURL     wire.URL     `json:"resource_url"`
	PolicyID        wire.ID      `json:"policy_id"`
	PolicyRevision  wire.Int     `json:"policy_revision"`
	wire.Admission
	ExpiresAt wire.Time `json:"expires_at"` // the delivery must begin before it
}

// AdmittedUnder describes an admission under an agreement. Its caller adds the authority and the expiry.
func AdmittedUnder(a *rules.Agreement, admission wire.Admission) Admitted {
	offer := &a.Offer.Body
	return Admitted{
		Binding: a.Binding, AgreementID: a.ID, ResourceURL: offer.ResourceURL, PolicyID: offer.PolicyID,
		PolicyRevision: offer.PolicyRevision, Admission: admission,
	}
}

// Status answers GET status and POST revoke.
type Status struct {
	Status  string  `json:"status_jws"`
	Payment *string `json:"payment_jws,omitzero"` // the confirmed payment; never with a revocation
}

// Revoke is the body of POST revoke.
type Revoke struct {
	IdempotencyKey wire.ID `json:"idempotency_key"`
}

// Event is the body of POST events. It has one of its members.
type Event struct {
	Report string `json:"report_jws,omitzero"`
	// Reports are of one agreement, and are taken in order, all or none. [Acknowledgements] answers them.
	Reports []string `json:"reports,omitzero"`
}

// MaxReports is the most in one [Event].
const MaxReports = 16

// Acknowledgements answers a list of reports, in their order.
type Acknowledgements struct {
	List []Acknowledgement `json:"acknowledgements"`
}

// Acknowledgement answers POST events, and is a line of a kept file as it is.
type Acknowledgement struct {
	PayloadDigest wire.Digest `json:"payload_digest"`
	ReporterID    wire.ID     `json:"reporter_id"`
	ReceivedAt    wire.Time   `json:"received_at"`
	Intake        string      `json:"intake_jws"`
}

// Acknowledge wraps an intake.
func Acknowledge(intake *wire.Signed[wire.Intake]) Acknowledgement {
	return Acknowledgement{intake.Body.PayloadDigest, intake.Body.ReporterID, intake.Body.ReceivedAt, intake.Token}
}

// KeptReport is a line of an agent's kept file. With the report beside its intake, a restore can put both back.
type KeptReport struct {
	Acknowledgement
	Report string `json:"report_jws"`
	// Credential is the [Client.Fingerprint] under which it was acknowledged.
	Credential string `json:"credential_fingerprint"`
}

// Payment is the body of POST payments, and its answer.
type Payment struct {
	Payment string `json:"payment_jws"`
}

// Words converts plain strings. Encoding and decoding a record checks them.
func Words(texts []string) wire.Words {
	words := make(wire.Words, len(texts))
	for i, text := range texts {
		words[i] = wire.Word(text)
	}
	return words
}

// Strings is the reverse of Words, for a list of any kind of string.
func Strings[T ~string](list []T) []string {
	texts := make([]string, len(list))
	for i, item := range list {
		texts[i] = string(item)
	}
	return texts
}

// SamePayment reports whether two statements differ at most in when, and so under which revision, they were made. A
// signer that keeps nothing can repeat no more exactly.
func SamePayment(a, b wire.Payment) bool {
	b.IssuedAt, b.AuthorityDigest = a.IssuedAt, a.AuthorityDigest
	return bytes.Equal(wire.Encode(a), wire.Encode(b))
}

// ReceiptOf returns the reply that carries an agreement's receipt.
func ReceiptOf(a *rules.Agreement) Receipt {
	reply := Receipt{AgreementID: a.ID, Receipt: a.Receipt.Token}
	if a.Mandate != nil {
		reply.Mandate = &a.Mandate.Token
	}
	return reply
}
