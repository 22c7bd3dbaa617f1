package types

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/verify"
)

// CopyOptions adds to what the copying of an archive does. The zero value is ready.
type CopyOptions struct {
	// KeepUntrusted also takes the snapshots that are intact, but that the trust file refuses.
	KeepUntrusted bool
	// ReferenceCrypto is as in [verify.Options].
	ReferenceCrypto bool
	// Known and Decisions are as in [CheckOptions], for forks and rollbacks. A [Discard] leaves evidence behind.
	Known     []string
	Decisions []Decision
}

// Copied is the result of copying an archive.
type Copied struct {
	Added     int `json:"added"`
	Already   int `json:"already"`           // snapshots that the other archive had
	Untrusted int `json:"untrusted"`         // among the added
	Diverging int `json:"departing"`         // among the added, those that fork from or roll back another
	Stamps    int `json:"stamps"`            // added
	Renewals  int `json:"renewals,omitzero"` // added
	Shipments int `json:"shipments"`         // recorded
	// Discarded counts the snapshots of which the other archive has only a link, be it new or not.
	Discarded int `json:"discarded,omitzero"`
	// Lingering counts the discarded snapshots whose evidence the other archive had already, and so still has.
	Lingering int `json:"lingering,omitzero"`
	// Spared has the agreements that were copied whole despite a discard, since it may not be carried out.
	Spared []Disposal `json:"spared,omitzero"`
	// Merged says that the other archive had snapshots already.
	Merged bool `json:"merged"`
	// Divergences has the forks and rollbacks that the other archive did not show before.
	Divergences []CopiedDivergence `json:"divergences"`
	// Left has each snapshot that could not be taken whole.
	Left []Left `json:"left"`
	// LeftShipments has each shipment whose record could not be taken.
	LeftShipments []LeftShipment `json:"left_shipments,omitzero"`
	// Missing counts the imports of which the source has no trace but a gap in its chain.
	Missing int `json:"missing"`
	// Vanished says that the source has traces of stamps, renewals, shipments or last imports that are gone.
	Vanished bool `json:"vanished"`
	// Uncompared counts those added that damage in the other archive kept from being
	// compared with its snapshots. Repaired says that damage there was repaired.
	Uncompared int  `json:"uncompared"`
	Repaired   bool `json:"repaired"`
	// Damage is what else was met in the source. It may have cost no snapshot.
	Damage verify.Faults `json:"damage"`

	FromHead string `json:"from_head"`
	ToHead   string `json:"to_head"`
	Upgraded bool   `json:"upgraded"` // the other archive was in an earlier format
}

// Complete reports whether the other archive now has all that the source should
// have, and each was compared with its history.
func (c *Copied) Complete() bool {
	return len(c.Left)+len(c.LeftShipments)+c.Missing+c.Uncompared == 0 && !c.Vanished
}

// Flagged reports whether a merge brought in a fork or a rollback that is not acknowledged,
// or a discard was not carried out.
func (c *Copied) Flagged() bool {
	return len(c.Spared)+c.Lingering > 0 ||
		c.Merged && slices.ContainsFunc(c.Divergences, func(d CopiedDivergence) bool { return !d.Known })
}

// CopiedDivergence is a fork or a rollback that a copy brought in, with the agreement of its later snapshot.
type CopiedDivergence struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	Divergence
}

// Left is a snapshot that a copy could not take, or took without one of its stamps.
type Left struct {
	SnapshotID string        `json:"snapshot_id"`
	Status     Status        `json:"status"` // damaged or untrusted
	Faults     verify.Faults `json:"faults"`
}

// LeftShipment is a shipment whose record a copy could not take.
type LeftShipment struct {
	ShipmentID string        `json:"shipment_id"`
	Status     Status        `json:"status"` // damaged or untrusted
	Faults     verify.Faults `json:"faults"`
}
