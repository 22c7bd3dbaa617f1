package wire

import "errors"

// ShipmentPath is the first entry of a shipment.
const ShipmentPath = "shipment.jws"

// Shipment is what a provider signs of one night. Its digest is the shipment id.
type Shipment struct {
	Binding         Binding `json:"binding"`
	AuthorityDigest Digest  `json:"authority_digest"`
	Sequence        Int     `json:"sequence"`
	PreviousDigest  *Digest `json:"previous_digest"`
	ShippedAt       Time    `json:"shipped_at"`
	Snapshots       Int     `json:"snapshots"`
	SnapshotsDigest Digest  `json:"snapshots_digest"`
	Unexported      []ID    `json:"unexported"`
}

func (Shipment) Kind() Kind       { return KindShipment }
func (s Shipment) Cite() Citation { return Citation{KindShipment, s.AuthorityDigest, s.ShippedAt} }

func (s Shipment) Validate() error {
	if s.Sequence < 1 || (s.Sequence == 1) != (s.PreviousDigest == nil) {
		return errors.New("must have a sequence from 1, and a null previous_digest exactly when that is 1")
	}
	return nil
}

// IsHistory reports whether a member is one that a later snapshot must start with: the receipt, or part of a log.
func (l Listed) IsHistory() bool { return l.Path == ReceiptPath || PlaceOf(l.Path).Section.IsLog() }
