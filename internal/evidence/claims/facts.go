// Package claims is what the verifier keeps of an agreement: its records, a
// compact index of its reports, and the copies that those reports describe.
package claims

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Facts is an agreement that passed the verifier. It is not changed afterwards.
type Facts struct {
	// Snapshot is the snapshot id. It is nil over a provider's own store, where
	// no manifest is signed and refs need not resolve.
	Snapshot *wire.Digest
	Manifest *wire.Manifest
	// ManifestToken is manifest.jws, which is what a stamp covers.
	ManifestToken string
	ManifestKid   wire.ID
	Agreement     *rules.Agreement
	TermsText     []byte
	Parties       *rules.Parties

	Anchors *rules.Anchors
	Chain   *rules.Chain // every known revision
	// Withdrawn counts, by kid, the records signed after withdrawal.
	Withdrawn map[wire.ID]int

	Signers         []Signer           // by thumbprint
	Compromised     []rules.Compromise // those of them that the trust file doubts
	Stamp           *Stamp             // the earliest trusted one, or nil
	UntrustedStamps []UntrustedStamp

	AgreementState rules.AgreementState
	Payments       []Payment
	Statuses       []wire.Digest
	Assets         map[wire.Digest]*Asset
	Admissions     *Admissions
	Reports        *Index
	// NewestRecordAt is the latest time of the receipt, payments, statuses, admissions and intakes.
	NewestRecordAt wire.Time

	Kept *KeptCount // nil unless kept records were given
	// KeptApplied says that one of them is an authentic record of this agreement.
	KeptApplied bool

	// ResumeState lets the verifier pay only for what is new in the next snapshot.
	ResumeState any
}

// Signer is a key that signed something, with the latest date that the service
// gives any of its records.
type Signer struct {
	rules.Signer
	Latest wire.Time
}

// Stamp is a trusted timestamp over the manifest.
type Stamp struct {
	Index     int // among the stamps given
	At        wire.Time
	Authority string
	// Since is the earliest possible theft of its authority's key, or nil. One of Renewals is then older.
	Since    *wire.Time
	Renewals []stamp.Renewal
}

// UntrustedStamp is a sound stamp, or any renewal, that was skipped.
type UntrustedStamp struct {
	Index             int // among the stamps given
	Authority, Reason string
	IsRenewal         bool
}

// Payment is one line of the payments log.
type Payment struct {
	Digest   wire.Digest
	ID       wire.ID
	State    wire.PaymentState
	IssuedAt wire.Time
}

// Asset is what a write is compared with.
type Asset struct {
	Ordinal int // among the distinct assets of the log
	Content wire.Digest
	Bytes   wire.Int
}

// KeptCount says what became of the records that a client kept.
type KeptCount struct{ Checked, Skipped int }

// Pinned reports whether the trust file, not just the service, vouches for a party.
func (f *Facts) Pinned(party wire.ID) bool {
	return f.Anchors.Origins[f.Manifest.Binding.Origin].Pinned(party, f.Compromised)
}

// StampedAt returns the time of the earliest trusted stamp, or nil.
func (f *Facts) StampedAt() *wire.Time {
	if f.Stamp == nil {
		return nil
	}
	return &f.Stamp.At
}

// AtRest reports whether time alone can change none of the snapshot's figures.
func (f *Facts) AtRest() bool {
	due, _ := f.Agreement.Due()
	accessEnds := f.Agreement.Receipt.Body.AccessExpiresAt
	return rules.IsQuiet(f.Manifest.SnapshotAt, accessEnds, f.NewestRecordAt, due) && !f.hasCopyNotEnded()
}

// Settled reports whether the agreement needs no later snapshot, unless it gains a row.
func (f *Facts) Settled() bool {
	due, _ := f.Agreement.Due()
	at, useEnds := f.Manifest.SnapshotAt, f.Agreement.Receipt.Body.UseExpiresAt
	return f.AtRest() || at >= useEnds && rules.Finished(at, useEnds, due, f.hasCopyNotEnded())
}

func (f *Facts) hasCopyNotEnded() bool {
	return slices.ContainsFunc(f.ViewAt(f.Manifest.SnapshotAt).Copies, func(c Copy) bool { return !c.HasEnd })
}

// Weight is about how much memory the facts hold.
func (f *Facts) Weight() int64 {
	const headBytes, indexBytes = 16 << 10, 200
	return headBytes + indexBytes*int64(f.Reports.Len()+f.Admissions.Len())
}
