package shipment

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Statement is verify.Statement.
type Statement struct {
	ShipmentID string    `json:"shipment_id"`
	Origin     string    `json:"origin"`
	ServiceID  string    `json:"service_id"`
	Sequence   int64     `json:"sequence"`
	PreviousID *string   `json:"previous_id"` // nil for the first of a chain
	ShippedAt  time.Time `json:"shipped_at"`
	Snapshots  int64     `json:"snapshots"`
	// Unexported has the agreements that were owed a snapshot, and whose export failed.
	Unexported []string `json:"unexported"`
}

// Describe returns what a shipment.jws says, for a caller.
func Describe(signed *wire.Signed[wire.Shipment]) Statement {
	body := signed.Body
	s := Statement{
		ShipmentID: signed.Digest.String(), Origin: string(body.Binding.Origin), ServiceID: string(body.Binding.ServiceID),
		Sequence: int64(body.Sequence), ShippedAt: body.ShippedAt.Std(), Snapshots: int64(body.Snapshots),
		Unexported: []string{},
	}
	if body.PreviousDigest != nil {
		s.PreviousID = new(body.PreviousDigest.String())
	}
	for _, id := range body.Unexported {
		s.Unexported = append(s.Unexported, string(id))
	}
	return s
}

// Shipped is verify.Shipped.
type Shipped struct {
	Folder      string // its number in the file
	SnapshotID  string
	AgreementID string
	BaseID      string // empty if it has no base
}

// Describe names the snapshot, for a caller.
func (p *Part) Describe() Shipped {
	s := Shipped{Folder: p.Folder, SnapshotID: p.Snapshot.String(), AgreementID: string(p.Manifest.Body.AgreementID)}
	if p.BaseID != nil {
		s.BaseID = p.BaseID.String()
	}
	return s
}
