package wire

import (
	"errors"
	"fmt"
	"strings"
)

// Code is the stable name of a kind of fault.
type Code string

const (
	BadContainer       Code = "bad_container"
	InventoryMismatch  Code = "inventory_mismatch"
	LimitExceeded      Code = "limit_exceeded"
	MalformedRecord    Code = "malformed_record"
	ProfileMismatch    Code = "profile_mismatch"
	BadSignature       Code = "bad_signature"
	UntrustedAuthority Code = "untrusted_authority"
	UnauthorizedSigner Code = "unauthorized_signer"
	UntrustedParty     Code = "untrusted_party"
	RevokedKey         Code = "revoked_key"
	RecordMismatch     Code = "record_mismatch"
	BadChronology      Code = "bad_chronology"
	BadLifecycle       Code = "bad_lifecycle"
	BadSequence        Code = "bad_sequence"
	DuplicateRecord    Code = "duplicate_record"
	PaymentGate        Code = "payment_gate"
	UnboundDelivery    Code = "unbound_delivery"
	MissingAsset       Code = "missing_asset"
	MissingWrite       Code = "missing_write"
	MissingParent      Code = "missing_parent"
	MissingRelated     Code = "missing_related"
	LineageTooDeep     Code = "lineage_too_deep"
	OmittedRecord      Code = "omitted_record"
	BadStamp           Code = "bad_stamp"
)

// IsFault reports whether c is one of the codes that this release can give.
func (c Code) IsFault() bool { return Hints[c] != "" }

const (
	hintServiceError = "send this fault to the provider: its service recorded something that the format forbids"
	hintNotYetSent   = "ask the provider for a new export once the agent has sent that report"
)

// Hints gives every code its usual next step.
var Hints = map[Code]string{
	BadContainer: "get the file again from the provider, and pass it on without repacking it",
	InventoryMismatch: "get the bundle again from the provider; no file in it may be added, removed or re-saved, " +
		"and an extracted folder must not have its line ends converted, as git or a text-mode transfer may do",
	LimitExceeded:      "the format cannot hold this much; ask the provider for an export within the limit",
	MalformedRecord:    "send this fault to the provider: the record does not follow evidence format 1",
	ProfileMismatch:    "check which profile the agreement was made under; one profile is never read as another",
	BadSignature:       "do not rely on this bundle; ask the provider for a new export, and keep this one",
	UntrustedAuthority: "if you trust this origin, pin its authority with `trust fetch` or `trust add`",
	UnauthorizedSigner: "ask the origin whether it appointed this signer at that time",
	UntrustedParty:     "get the party's key from the party itself; if it is right, pin it with `trust pin`",
	RevokedKey:         "nothing that this key signed can be relied on; see `trust list` for the revoked keys",
	RecordMismatch:     hintServiceError,
	BadChronology:      "send this fault to the provider: its records are out of time order",
	BadLifecycle:       hintServiceError,
	BadSequence:        "reports were dropped or reordered; ask the provider for the whole log, and keep this bundle",
	DuplicateRecord:    hintServiceError,
	PaymentGate:        "ask the provider for the mandate and the payment that allowed this access",
	UnboundDelivery:    hintServiceError,
	MissingAsset:       "ask the provider to store that asset's signed record and export again",
	MissingWrite:       hintNotYetSent,
	MissingParent:      hintNotYetSent,
	MissingRelated:     hintNotYetSent,
	LineageTooDeep:     "send this fault to the provider: its service should have refused that write",
	OmittedRecord:      "the provider signed this record and left it out; keep the record and the bundle together as proof",
	BadStamp:           "this says nothing against the bundle: get the right stamp, or verify the bundle without this one",
}

// Fault is one reason to refuse evidence.
type Fault struct {
	Code    Code   `json:"code"`    // stable: scripts match on it
	Member  string `json:"member"`  // chosen by the sender, so quote it; empty for the whole bundle
	Line    int    `json:"line"`    // 1-based within Member; 0 outside the logs
	Message string `json:"message"` // what was found; may be reworded
	Hint    string `json:"hint"`    // the next step
}

// Faults is an error that lists faults. Test its length: an empty Faults in an
// error variable is not nil.
type Faults []Fault

func (fs Faults) Error() string {
	lines := make([]string, len(fs))
	for i, f := range fs {
		place := ""
		if f.Member != "" {
			place = " in " + Quote(f.Member)
		}
		if f.Line > 0 {
			place += fmt.Sprintf(" line %d", f.Line)
		}
		lines[i] = fmt.Sprintf("%s%s: %s", f.Code, place, f.Message)
	}
	return strings.Join(lines, "; ")
}

// Faultf returns one fault, with its code's usual hint and no place.
func Faultf(code Code, format string, args ...any) Faults {
	return Faults{{Code: code, Message: fmt.Sprintf(format, args...), Hint: Hints[code]}}
}

// At sets the place of each fault, and returns them.
func At(member string, line int, faults Faults) Faults {
	for i := range faults {
		faults[i].Member, faults[i].Line = member, line
	}
	return faults
}

// WithHint replaces the hint of each fault, and returns them.
func WithHint(hint string, faults Faults) Faults {
	for i := range faults {
		faults[i].Hint = hint
	}
	return faults
}

// Malformed reports a record that could not be decoded.
func Malformed[T ~string](what T, err error) Faults {
	return Faultf(MalformedRecord, "in the %s, %v", what, err)
}

// HintRepacked is the way out for a bundle that was packed again by hand.
const HintRepacked = "it seems to have been repacked: verify the provider's original file, or extract this one, " +
	"delete any files that were added (such as ._* and .DS_Store), and verify the folder that holds manifest.jws"

// IsVerdict reports whether err has [Faults], and so is no failure to check.
func IsVerdict(err error) bool {
	_, ok := errors.AsType[Faults](err)
	return ok
}
