package types

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/verify"
)

// ImportedShipment is the result of a shipment whose statement was accepted.
type ImportedShipment struct {
	verify.Statement `json:"-"`
	// Already says that the archive had the shipment and all its snapshots, so that it was not read.
	Already bool `json:"already"`
	// Recorded says that the archive has it on record. It has not if the file has a fault.
	Recorded bool `json:"recorded"`
	// MissingSequence is the latest shipment that its chain lacks, or 0 if the chain is unbroken.
	MissingSequence int64 `json:"missing_sequence,omitzero"`
	// Outstanding is Unexported. For a shipment that was recorded before, it leaves out those that have come since.
	Outstanding []string `json:"outstanding"`
	// BreakKnown and OutstandingKnown say that decisions close the cases of those two.
	BreakKnown       bool `json:"break_known,omitzero"`
	OutstandingKnown bool `json:"outstanding_known,omitzero"`

	// Stored counts the snapshots that were valid, and Added those of them that the archive did not have.
	Stored int `json:"stored"`
	Added  int `json:"added"`
	// Refused counts those with a fault, and Unchecked those that could not be checked.
	Refused   int `json:"refused"`
	Unchecked int `json:"unchecked"`
	// Discarded counts those that a [Discard] had skipped.
	Discarded int `json:"discarded,omitzero"`

	// These three are as in [Imported].
	Created  bool `json:"-"`
	Upgraded bool `json:"-"`
	Repaired bool `json:"repaired"`
}

// Complete reports whether the archive now has all that the provider owed by this shipment.
func (s *ImportedShipment) Complete() bool {
	return s.Recorded && s.MissingSequence == 0 && s.Refused+s.Unchecked+len(s.Outstanding) == 0
}

// ShipmentResults takes the results of an import of shipments, each with the place of its shipment
// among those given. The import stops at an error from either.
type ShipmentResults struct {
	// Snapshot, unless it is nil, is called for each snapshot that is read, as for a bundle.
	// If the archive lacks its base, the error matches [verify.ErrNeedsBase].
	Snapshot func(i int, shipped verify.Shipped, imported *Imported, err error) error
	// Shipment is called after a shipment's snapshots. The result is nil if nothing was taken.
	// An error that is a [verify.Faults] is of the shipment itself.
	Shipment func(i int, imported *ImportedShipment, err error) error
}

// Outstanding is an agreement that a shipment owed a snapshot, which the archive still lacks.
type Outstanding struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	// SnapshotID is the agreement's newest, or nil if the archive has none.
	SnapshotID *string   `json:"snapshot_id"`
	Since      time.Time `json:"since"`
	// Flagged says that Since is older than a check's MaxAge.
	Flagged bool `json:"flagged"`
}

// Chain is where a service's shipments stand, by the newest that is recorded.
type Chain struct {
	Origin     string    `json:"origin"`
	ServiceID  string    `json:"service_id"`
	ShipmentID string    `json:"shipment_id"`
	Sequence   int64     `json:"sequence"`
	ShippedAt  time.Time `json:"shipped_at"`
	// MissingSequence is the latest shipment that the chain lacks, or 0 if it is unbroken.
	MissingSequence int64 `json:"missing_sequence,omitzero"`
	// BrokenAt is then the time of the shipment after that one.
	BrokenAt time.Time `json:"broken_at,omitzero"`
	// Refusal says why today's trust file does not accept the shipment, which then vouches for nothing.
	Refusal verify.Faults `json:"refusal,omitzero"`
}

// ShipmentReport is what a check finds of an archive's shipments.
type ShipmentReport struct {
	Recorded    int           `json:"recorded"`
	Verified    int           `json:"verified"` // with their lists; a partial check takes only some
	Chains      []Chain       `json:"chains"`
	Outstanding []Outstanding `json:"outstanding"`
}

// Flagged counts the agreements that have been outstanding for too long. A nil report has none.
func (r *ShipmentReport) Flagged() (count int) {
	if r == nil {
		return 0
	}
	for _, outstanding := range r.Outstanding {
		if outstanding.Flagged {
			count++
		}
	}
	return count
}
