// Package shipment reads and writes a shipment: one night's snapshots of one store,
// less the bytes that the receiver has. docs/shipments.md has the format.
package shipment

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"regexp"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Extension ends the name of a shipment's file.
const Extension = ".odexa-shipment.tar.zst"

// basePath is the entry, in a snapshot's folder, that names its base.
const basePath = "base"

// NoBase stands in a [Line] for the base of a snapshot that has none.
const NoBase = "-"

var fileName = regexp.MustCompile(`(?i)\.odexa-shipment\b[^/]*\.zst$`)

// IsName is true of NAME.odexa-shipment.tar.zst, also as a second download is named.
func IsName(name string) bool { return fileName.MatchString(name) }

// Name returns that of a shipment's file. Names sort by sequence.
func Name(statement *wire.Signed[wire.Shipment]) string {
	return fmt.Sprintf("%06d-%.16s%s", statement.Body.Sequence, statement.Digest.Hex(), Extension)
}

// Line is what snapshots_digest covers of one snapshot.
type Line struct {
	Snapshot wire.Digest
	Base     string // as the entry has it, or NoBase
}

// Tally adds up lines. The zero value has none.
type Tally struct {
	count wire.Int
	hash  hash.Hash
}

// Add takes the next line.
func (t *Tally) Add(line Line) {
	if t.hash == nil {
		t.hash = sha256.New()
	}
	t.count++
	fmt.Fprintf(t.hash, "%s %s\n", line.Snapshot, line.Base)
}

func (t *Tally) digest() wire.Digest {
	if t.hash == nil {
		return wire.DigestOf(nil)
	}
	return wire.Digest(t.hash.Sum(nil))
}

// Check requires that a statement is of exactly these lines.
func (t *Tally) Check(statement *wire.Shipment) (faults wire.Faults) {
	switch {
	case t.count != statement.Snapshots:
		faults = wire.Faultf(wire.InventoryMismatch, "it states %d snapshots, but the file holds %d",
			statement.Snapshots, t.count)
	case t.digest() != statement.SnapshotsDigest:
		faults = wire.Faultf(wire.InventoryMismatch, "snapshots_digest is not that of the file's snapshots and bases")
	}
	return wire.At(wire.ShipmentPath, 0, wire.WithHint(hintAgain, faults))
}

const hintAgain = "get the shipment again from the provider, and pass it on without repacking it"
