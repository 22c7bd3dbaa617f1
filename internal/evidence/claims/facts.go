// Package claims is what the verifier keeps of an agreement: its records, a
// compact index of its reports, and the copies that those reports describe.
package claims

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Facts is an agreement that passed the verifier. It is not changed afterwards.
type Facts struct {
	// Snapshot is the snapshot id. It is nil over a provider's own store, where
	// no manifest is signed and refs need not resolve.
	Snapshot  *wire.Digest
	Manifest  *wire.Manifest
	Agreement *rules.Agreement
	TermsText []byte
	Parties   *rules.Parties

	Anchors *rules.Anchors
	Chain   *rules.Chain // every known revision
	// Withdrawn counts, by kid, the records signed after withdrawal.
	Withdrawn map[wire.ID]int

	Standing   rules.Standing
	Payments   []Payment
	Statuses   []wire.Digest
	Assets     map[wire.Digest]*Asset
	Admissions *Admissions
	Reports    *Index

	Kept *KeptCount // nil unless kept records were given
}

// Payment is one line of the payments log.
type Payment struct {
	Digest   wire.Digest
	ID       wire.ID
	State    wire.PaymentState
	IssuedAt wire.Time
}

// Asset is what a write is held against.
type Asset struct {
	Ordinal int // among the distinct assets of the log
	Content wire.Digest
	Bytes   wire.Int
}

// KeptCount says what became of the records that a client kept.
type KeptCount struct{ Checked, PassedOver int }

// Pinned reports whether the trust file, not just the service, vouches for a party.
func (f *Facts) Pinned(party wire.ID) bool {
	return len(f.Anchors.Origins[f.Manifest.Binding.Origin].Pins[party]) > 0
}
