// Package kept reads the records that a client was sent and kept: one a line,
// as a bare JWS or as an acknowledgement with intake_jws. An acknowledgement may
// also have report_jws, the signed report that it is for.
package kept

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// ErrNoRecord marks a line that is damaged, rather than of no interest. Passing
// over such a line in silence would let an omission go unseen.
var ErrNoRecord = errors.New("each line is a JWS, or an acknowledgement with intake_jws")

// A delivery that was cut off stays in its journal for ever, so its line is no damage.
var errUnacknowledged = errors.New("is a delivery that has not been acknowledged")

// Signed is the signed bytes on one line.
type Signed struct {
	wire.Envelope
	Report string // the JWS that was kept beside an intake, unchecked; may be empty
	// Admission is what a gateway's journal holds beside the report of a delivery, unchecked; may be empty.
	Admission []byte
}

// ParseLine returns the signed record on one line.
func ParseLine(line string) (wire.Envelope, error) {
	signed, err := ParseSigned(line)
	return signed.Envelope, err
}

// ParseSigned is [ParseLine] with all that was kept beside the record.
func ParseSigned(line string) (signed Signed, err error) {
	// Files that were joined end to end keep each one's byte order mark.
	token := strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
	if strings.HasPrefix(token, "{") {
		var acknowledgement struct {
			Intake string `json:"intake_jws"`
			Report string `json:"report_jws"`
			// Only an entry of a gateway's journal has these.
			RequestID string         `json:"request_id"`
			Admission jsontext.Value `json:"admission"`
			State     string         `json:"state"`
		}
		if json.Unmarshal([]byte(token), &acknowledgement) != nil {
			return signed, fmt.Errorf("is not one whole JSON object; %w", ErrNoRecord)
		}
		if acknowledgement.Intake == "" && acknowledgement.RequestID != "" && acknowledgement.State != "" {
			return signed, errUnacknowledged
		}
		token, signed.Report = acknowledgement.Intake, acknowledgement.Report
		signed.Admission = acknowledgement.Admission
	}
	if strings.Count(token, ".") != 2 || strings.ContainsAny(token, " \t\",") {
		return signed, fmt.Errorf("holds no compact JWS; %w", ErrNoRecord)
	}
	signed.Envelope, err = wire.ParseEnvelope(token)
	return signed, err
}

// Record is a well-formed intake, status or payment, in about 170 bytes. Its
// signature is not yet checked.
type Record struct {
	*Header
	Digest   wire.Digest
	At       wire.Time
	Sequence wire.Int // of an intake
	Line     int
	// Claim is what an intake acknowledges, or nil unless that report was kept with it.
	Claim *Claim
	// MayBeForged is set on a copy by whoever finds that its key is compromised.
	MayBeForged bool

	signature es256.Detached
}

// Header is what many records have in common.
type Header struct {
	File        string // may be empty
	Kind        wire.Kind
	Binding     wire.Binding
	AgreementID wire.ID
	Authority   wire.Digest
	Kid         wire.ID
}

func (h *Header) equal(other *Header) bool {
	return h.File == other.File && h.Kind == other.Kind && h.Binding.Equal(other.Binding) &&
		h.AgreementID == other.AgreementID && h.Authority == other.Authority && h.Kid == other.Kid
}

// recordOf returns nil for a record of another kind, or a malformed one.
func recordOf(line Signed) *Record {
	envelope := line.Envelope
	switch envelope.Kind {
	case wire.KindIntake:
		if intake, err := wire.Open[wire.Intake](envelope); err == nil {
			record := newRecord(intake, intake.Body.Binding, intake.Body.AgreementID)
			record.Sequence = intake.Body.Sequence
			record.Claim = claimOf(line.Report, intake.Body.PayloadDigest)
			return record
		}
	case wire.KindStatus:
		if status, err := wire.Open[wire.Status](envelope); err == nil {
			return newRecord(status, status.Body.Binding, status.Body.AgreementID)
		}
	case wire.KindPayment:
		if payment, err := wire.Open[wire.Payment](envelope); err == nil {
			return newRecord(payment, payment.Body.Binding, payment.Body.AgreementID)
		}
	}
	return nil
}

func newRecord[T wire.AuthorityRecord](signed *wire.Signed[T], binding wire.Binding, id wire.ID) *Record {
	cited := (*signed.Body).Cite()
	header := &Header{Kind: cited.Kind, Binding: binding, AgreementID: id, Authority: cited.Authority, Kid: signed.Kid}
	return &Record{Header: header, Digest: signed.Digest, At: cited.At, signature: signed.Detach()}
}

// Signer returns the key that validly signed the record under a revision of the
// chain, or nil. It does not ask whether that key is revoked.
func (r *Record) Signer(chain *rules.Chain, scope rules.Scope) *wire.JWK {
	authorization, faults := chain.Authorize(wire.Citation{Kind: r.Kind, Authority: r.Authority, At: r.At}, r.Kid, scope)
	if len(faults) > 0 || !r.signature.MadeBy(authorization.Key.Point()) {
		return nil
	}
	return authorization.Key
}

// IsDueIn reports whether a snapshot with so many reports must hold the record: another
// has its place, or it was made before the snapshot, by more than clocks may differ.
func (r *Record) IsDueIn(snapshotAt wire.Time, reports int) bool {
	return r.HasPlaceAmong(reports) || r.At.Add(wire.Skew) < snapshotAt
}

// HasPlaceAmong reports whether the record is the intake of one of the first so many reports.
func (r *Record) HasPlaceAmong(reports int) bool {
	return r.Kind == wire.KindIntake && 1 <= r.Sequence && r.Sequence <= wire.Int(reports)
}

// LeftOut words the omission of an intake whose report was kept, and is otherwise empty.
func (r *Record) LeftOut() string {
	if r.Claim == nil {
		return ""
	}
	words := fmt.Sprintf("%s, which the provider acknowledged at %s", r.Claim, r.At)
	if r.MayBeForged {
		words += " (unless the thief of its compromised key did)"
	}
	return words
}

// Place says where the record was kept.
func (r *Record) Place() string {
	if r.File == "" {
		return fmt.Sprintf("line %d of the kept records", r.Line)
	}
	return fmt.Sprintf("line %d of the kept records in %s", r.Line, wire.Quote(r.File))
}
