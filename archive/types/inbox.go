package types

import "github.com/odexaevidence/odexa-evidence/verify"

// InboxFile is one bundle or shipment of an inbox.
type InboxFile struct {
	Name       string // for the results
	IsShipment bool
	Incoming
}

// InboxResults takes the results of an inbox's import, each with its file's name.
// The import stops at an error from one.
type InboxResults struct {
	// Bundle is called for each bundle, and for a name that could not be read.
	Bundle func(name string, imported *Imported, err error) error
	// Invalid, unless it is nil, is called first for a bundle with a fault, if its manifest can be read.
	Invalid func(name, snapshotID string)
	// Snapshot and Shipment are as in [ShipmentResults]. Snapshot may be nil.
	Snapshot func(name string, shipped verify.Shipped, imported *Imported, err error) error
	Shipment func(name string, imported *ImportedShipment, err error) error
	// PassedOver, unless it is nil, is called for each file and folder that is skipped.
	PassedOver func(name, reason string)
}
