package storage

import (
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// This file has the rows that format 3 added.

// Shipment records one that had no fault of its own.
type Shipment struct {
	ID        int64
	Digest    wire.Digest // the shipment id
	Statement string      // shipment.jws
	// Lists has the digests of the blobs that list its snapshots, joined.
	Lists []byte
	// Notes is how many [Shipped] rows it had when it was recorded, so that a lost one shows.
	Notes      int64
	RecordedAt wire.Time
}

func (*Shipment) Table() Table { return Shipments }
func (r *Shipment) Fields() []any {
	return []any{&r.ID, &r.Digest, &r.Statement, &r.Lists, &r.Notes, (*int64)(&r.RecordedAt)}
}

// What is noted of a shipped snapshot.
const (
	WasLacking = "lacking" // the archive did not have it when the shipment was recorded
	IsAtRest   = "at_rest"
)

// Shipped notes one of a shipment's snapshots that a question must know of. Most need no note.
type Shipped struct {
	ID       int64
	Shipment wire.Digest
	Snapshot wire.Digest
	// AgreementID is empty for a snapshot of another service than the shipment's, and a [Mask] for a discarded one.
	AgreementID string
	Note        string
}

func (*Shipped) Table() Table { return ShippedRows }
func (r *Shipped) Fields() []any {
	return []any{&r.ID, &r.Shipment, &r.Snapshot, &r.AgreementID, &r.Note}
}

// The kinds of posting.
const (
	StampsPosting   = "stamps"   // the archive has Count stamps under the token Digest
	ShipmentPosting = "shipment" // it has recorded the shipment Digest
	RenewalPosting  = "renewal"  // it has the renewal whose token is Digest
)

// Posting is one link of the ledger: the hash chain of what an archive holds beside its snapshots.
// Nothing else could restore one, so each is stored twice.
type Posting struct {
	ID       int64
	Number   int64
	Previous wire.Digest // zero for the first
	Kind     string
	Digest   wire.Digest
	Count    int64
	// Imports is how many snapshots the archive then had.
	Imports int64
}

func (*Posting) Table() Table { return Ledger }
func (r *Posting) Fields() []any {
	return []any{&r.ID, &r.Number, &r.Previous, &r.Kind, &r.Digest, &r.Count, &r.Imports}
}

// Hash commits to every posting so far. That of the zero posting, of an empty ledger, is zero.
func (r Posting) Hash() wire.Digest {
	if r.Number == 0 {
		return wire.Digest{}
	}
	const lines = "odexa-ledger-1\n%s\n%s\n%s\n%d\n%d\n"
	return wire.DigestOf(fmt.Appendf(nil, lines, r.Previous, r.Kind, r.Digest, r.Count, r.Imports))
}

// HeadAt returns the archive's head when its chain of imports ends at a link, and its ledger at r.
func (r Posting) HeadAt(link Link) wire.Digest {
	if r.Number == 0 {
		return link.Head()
	}
	return wire.DigestOf([]byte("odexa-archive-3\n" + link.Head().String() + "\n" + r.Hash().String() + "\n"))
}

// Renewal is one token over some chains of earlier tokens, and so over every stamp under those.
type Renewal struct {
	ID    int64
	Token wire.Digest // a blob
	Proof wire.Digest // a blob: a leaf for each chain
}

func (*Renewal) Table() Table    { return Renewals }
func (r *Renewal) Fields() []any { return []any{&r.ID, &r.Token, &r.Proof} }

// Discard takes the place of the summary of a snapshot whose evidence a copy left behind on purpose.
type Discard struct {
	ID int64
	Link
}

func (*Discard) Table() Table    { return Discards }
func (r *Discard) Fields() []any { return []any{&r.ID, &r.Number, &r.Previous, &r.Snapshot} }

// maskSign is in no agreement's id, since those are ASCII.
const maskSign = "§"

// Mask returns what stands for a discarded agreement's id in the records of shipments. An id may tell
// whose it was. The mask of a mask is the same, as is that of no id.
func Mask(agreementID string) string {
	if agreementID == "" || IsMask(agreementID) {
		return agreementID
	}
	return maskSign + wire.DigestOf([]byte(agreementID)).Hex()[:32]
}

// IsMask reports whether [Mask] gave it.
func IsMask(agreementID string) bool { return strings.HasPrefix(agreementID, maskSign) }

// Masked returns the agreement with the [Mask] of its id.
func (a Agreement) Masked() Agreement {
	a.AgreementID = Mask(a.AgreementID)
	return a
}
