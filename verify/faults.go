package verify

import "github.com/odexaevidence/odexa-evidence/internal/evidence/wire"

// Fault is one reason to refuse a bundle. Its fields are:
//
//	Code    Code   // stable: programs match on it
//	Member  string // the file; chosen by the sender, so quote it
//	Line    int    // 1-based within Member; 0 outside the logs
//	Message string // what was found; may be reworded
//	Hint    string // the next step
type Fault = wire.Fault

// Faults is the error of a bad bundle: a slice of up to 100 of [Fault], in
// bundle order.
type Faults = wire.Faults

// Code is a string that names a kind of fault, such as "missing_parent".
// Its method IsFault reports whether it is one of the codes below.
type Code = wire.Code

// The fault codes. docs/faults.md gives each one's meaning and remedy. A later
// release may add more.
const (
	BadContainer       Code = wire.BadContainer
	InventoryMismatch  Code = wire.InventoryMismatch
	LimitExceeded      Code = wire.LimitExceeded
	MalformedRecord    Code = wire.MalformedRecord
	ProfileMismatch    Code = wire.ProfileMismatch
	BadSignature       Code = wire.BadSignature
	UntrustedAuthority Code = wire.UntrustedAuthority
	UnauthorizedSigner Code = wire.UnauthorizedSigner
	UntrustedParty     Code = wire.UntrustedParty
	RevokedKey         Code = wire.RevokedKey
	RecordMismatch     Code = wire.RecordMismatch
	BadChronology      Code = wire.BadChronology
	BadLifecycle       Code = wire.BadLifecycle
	BadSequence        Code = wire.BadSequence
	DuplicateRecord    Code = wire.DuplicateRecord
	PaymentGate        Code = wire.PaymentGate
	UnboundDelivery    Code = wire.UnboundDelivery
	MissingAsset       Code = wire.MissingAsset
	MissingWrite       Code = wire.MissingWrite
	MissingParent      Code = wire.MissingParent
	MissingRelated     Code = wire.MissingRelated
	LineageTooDeep     Code = wire.LineageTooDeep
	OmittedRecord      Code = wire.OmittedRecord
	BadStamp           Code = wire.BadStamp
)
