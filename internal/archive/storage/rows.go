// Package storage has the rows that an archive consists of, and the [Backend] that
// keeps them. The archive's logic is on one side of it, and SQL and buckets on
// the other. docs/archive-format.md describes each row.
package storage

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"reflect"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Table names a kind of row.
type Table string

const (
	Blobs         Table = "pieces"
	AgreementRows Table = "subjects"
	Imports       Table = "imports"
	Summaries     Table = "summaries"
	Details       Table = "details"
	Stamps        Table = "stamps"
	Shipments     Table = "shipments"
	ShippedRows   Table = "shipped"
	Ledger        Table = "ledger"
	Renewals      Table = "renewals"
	Discards      Table = "discards"
	Tombstones    Table = "set_aside"
)

// Tables lists every table, each after those that its rows refer to.
var Tables = []Table{
	Blobs, AgreementRows, Details, Imports, Summaries, Discards, Stamps, Renewals, Shipments, ShippedRows, Ledger,
	Tombstones,
}

// New returns an empty row of the table.
func (t Table) New() Row {
	switch t {
	case Blobs:
		return new(Blob)
	case AgreementRows:
		return new(AgreementRow)
	case Imports:
		return new(Import)
	case Summaries:
		return new(Summary)
	case Details:
		return new(Detail)
	case Stamps:
		return new(Stamp)
	case Shipments:
		return new(Shipment)
	case ShippedRows:
		return new(Shipped)
	case Ledger:
		return new(Posting)
	case Renewals:
		return new(Renewal)
	case Discards:
		return new(Discard)
	}
	return new(Tombstone)
}

// Row is a row of any table. Rows are never changed once they are appended.
type Row interface {
	Table() Table
	// Fields points at the columns in order. The first is the id.
	Fields() []any
}

// Place names a row.
type Place struct {
	Table Table
	ID    int64
}

// PlaceOf returns a row's table and id.
func PlaceOf(row Row) Place { return Place{row.Table(), *row.Fields()[0].(*int64)} }

// SetID gives a row its id.
func SetID(row Row, id int64) { *row.Fields()[0].(*int64) = id }

// BlobKind keeps apart things that could have the same digest.
type BlobKind int64

const (
	FileBlob        BlobKind = 1 // a member of a bundle
	ManifestBlob    BlobKind = 2 // a manifest's payload, whose digest is the snapshot id
	TrustInputsBlob BlobKind = 3 // the keys and authority that a snapshot relies on
	StampBlob       BlobKind = 4 // a token, a batch's leaves, or a whole stamp
	ListBlob        BlobKind = 5 // some of the snapshots of a shipment
	RenewalBlob     BlobKind = 6 // a renewal's token, or its leaves
)

// Blob holds some content as its difference from another blob of its kind.
type Blob struct {
	ID     int64
	Kind   BlobKind
	Digest wire.Digest // of the content
	Base   Optional    // the other blob's digest
	Keep   int64       // how many bytes of the base the content starts with
	Frame  []byte      // the rest, under zstd
	// Envelope is a manifest's JWS without its payload.
	Envelope string
}

// BlobKey names some content. Several blobs may claim to hold it.
type BlobKey struct {
	Kind   BlobKind
	Digest wire.Digest
}

// Key returns the key of the content of this kind that has a digest.
func (k BlobKind) Key(digest wire.Digest) BlobKey { return BlobKey{k, digest} }

func (*Blob) Table() Table { return Blobs }
func (r *Blob) Fields() []any {
	return []any{&r.ID, (*int64)(&r.Kind), &r.Digest, &r.Base, &r.Keep, &r.Frame, &r.Envelope}
}

// Detach splits a manifest's JWS into what a [Blob] holds. Successive payloads
// have much in common, which base64 would hide.
func Detach(token string) (payload []byte, envelope string, ok bool) {
	header, rest, _ := strings.Cut(token, ".")
	encoded, signature, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	envelope = header + ".." + signature
	return payload, envelope, err == nil && Attach(payload, envelope) == token
}

// Attach undoes [Detach].
func Attach(payload []byte, envelope string) string {
	return strings.Replace(envelope, "..", "."+base64.RawURLEncoding.EncodeToString(payload)+".", 1)
}

// Agreement names one. An id is unique only within a service.
type Agreement struct{ Origin, ServiceID, AgreementID string }

// AgreementOf names an agreement of a service.
func AgreementOf(binding wire.Binding, id wire.ID) Agreement {
	return Agreement{string(binding.Origin), string(binding.ServiceID), string(id)}
}

// Compare is the order of every listing.
func (a Agreement) Compare(b Agreement) int {
	return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(a.ServiceID, b.ServiceID),
		cmp.Compare(a.AgreementID, b.AgreementID))
}

// Hash is a number that the same agreement has in every archive. Others may have it too.
func (a Agreement) Hash() int64 {
	return numberOf(wire.DigestOf([]byte(strings.Join([]string{a.Origin, a.ServiceID, a.AgreementID}, "\n"))))
}

func numberOf(digest wire.Digest) int64 { return int64(binary.BigEndian.Uint64(digest[:]) >> 1) }

// AgreementRow is what the snapshots of an agreement have in common. An agreement has
// a second one only if its provider signed a second offer or receipt for it.
type AgreementRow struct {
	ID            int64 // a hash of the rest; see [AgreementRow.Keyed]
	AgreementHash int64
	Agreement
	Offer                              wire.Digest
	Profile                            string
	ClientID, PrincipalID, ResourceURL string
	UseExpiresAt                       wire.Time
}

func (*AgreementRow) Table() Table { return AgreementRows }
func (r *AgreementRow) Fields() []any {
	return []any{
		&r.ID, &r.AgreementHash, &r.Origin, &r.ServiceID, &r.AgreementID, &r.Offer,
		&r.Profile, &r.ClientID, &r.PrincipalID, &r.ResourceURL, (*int64)(&r.UseExpiresAt),
	}
}

// Keyed fills in the two hashes. As the id follows from the content, a lost
// agreement row can be put back without touching the rows that name it.
func (r AgreementRow) Keyed() *AgreementRow {
	r.ID = 0
	r.AgreementHash = r.Hash()
	r.ID = numberOf(HashColumns(AgreementRows, Columns(&r)))
	return &r
}

// IsInUse reports whether the agreement's use window is still open, by today's clock.
func (r *AgreementRow) IsInUse() bool { return r.UseExpiresAt >= wire.TimeOf(time.Now()) }

// Related reports whether two agreement rows have one agreement, or one offer.
func (r *AgreementRow) Related(other *AgreementRow) bool {
	return r.Agreement == other.Agreement || r.Offer == other.Offer
}

// Link is one import's place in the hash chain.
type Link struct {
	Number   int64
	Previous wire.Digest // zero for the first
	Snapshot wire.Digest
}

// Head commits to every snapshot so far and to their order, and to nothing else, so that
// a repair can restore a link. [Posting.HeadAt] adds the stamps and shipments.
// The zero link, of an empty archive, has the zero head.
func (l Link) Head() wire.Digest {
	if l.Number == 0 {
		return wire.Digest{}
	}
	return wire.DigestOf([]byte("odexa-archive-1\n" + l.Previous.String() + "\n" + l.Snapshot.String() + "\n"))
}

// Next returns the link that follows l for a snapshot.
func (l Link) Next(snapshot wire.Digest) Link { return Link{l.Number + 1, l.Head(), snapshot} }

// Import is a link of the chain.
type Import struct {
	ID int64
	Link
	ImportedAt wire.Time
}

// NewImport returns the row of a link that is imported now.
func NewImport(link Link) *Import { return &Import{Link: link, ImportedAt: wire.TimeOf(time.Now())} }

func (*Import) Table() Table { return Imports }
func (r *Import) Fields() []any {
	return []any{&r.ID, &r.Number, &r.Previous, &r.Snapshot, (*int64)(&r.ImportedAt)}
}

// Summary is what was derived from a snapshot. It repeats its import's link, so
// that either row shows the loss of the other, and can restore it.
type Summary struct {
	ID int64
	Link
	Header
	Derivation int64
	Figures
	Format2Fields
	// LastDetail is where its agreement row's log of details stood for this snapshot.
	LastDetail int64
	// Diverged says that at this import the agreement's snapshots were not all
	// seen to be one history.
	Diverged bool
}

// Header is what a snapshot says outright. No release reads it differently.
type Header struct {
	AgreementRow int64
	SnapshotAt   wire.Time
	// Records counts the lines that a comparison of snapshots covers.
	Records, Reports int64
}

// Figures is what the metrics make of a snapshot, whatever the trust file says.
type Figures struct {
	State                string
	Retention            string // "" without storage
	Copies, NotEnded     int64
	ByteSeconds          string
	Unresolved, Findings int64
}

// Format2Fields is what format 1 did not record.
type Format2Fields struct {
	Gaps                   int64
	Signer                 string // the party that signed the acceptance
	ReceiptAt              wire.Time
	ReportDeadline         wire.Seconds
	Amount                 int64
	Currency, PaymentState string // "" when free
	TrustInputs            Optional
	// Dates are the times in this snapshot that the keys of the trust inputs are held to.
	Dates []byte
}

// Equal reports whether two are the same.
func (e Format2Fields) Equal(other Format2Fields) bool { return reflect.DeepEqual(e, other) }

// IsLegacy reports whether the summary comes from format 1. It then has no [Format2Fields],
// and no gaps or copies among its details.
func (r *Summary) IsLegacy() bool { return r.TrustInputs.IsZero() }

func (*Summary) Table() Table { return Summaries }
func (r *Summary) Fields() []any {
	return []any{
		&r.ID, &r.Number, &r.Previous, &r.Snapshot, &r.AgreementRow, (*int64)(&r.SnapshotAt), &r.Records, &r.Reports,
		&r.Derivation, &r.State, &r.Retention, &r.Copies, &r.NotEnded, &r.ByteSeconds, &r.Unresolved, &r.Findings,
		&r.Gaps, &r.Signer, (*int64)(&r.ReceiptAt), (*int64)(&r.ReportDeadline), &r.Amount, &r.Currency,
		&r.PaymentState, &r.TrustInputs, &r.Dates,
		&r.LastDetail, &r.Diverged,
	}
}

// ByAge orders snapshots oldest first, whatever the order of import. The agreements view repeats it.
func ByAge(a, b *Summary) int {
	return cmp.Or(cmp.Compare(a.SnapshotAt, b.SnapshotAt), cmp.Compare(a.Records, b.Records),
		bytes.Compare(a.Snapshot[:], b.Snapshot[:]))
}

// The classes of item.
const (
	UnresolvedItem = "unresolved"
	FindingItem    = "finding"
	GapItem        = "gap"
	CopyItem       = "copy"
)

// Item is an unresolved copy, a finding, a gap or a copy. What does not apply is zero.
type Item struct {
	Class string
	Kind  string // of a finding or gap; a copy's state
	About string // a finding's subject; the event id of a copy's write

	CopyID, Reasons               string
	Seconds, Count                int64
	AcquiredAt, Deadline, EndedAt wire.Time
}

// IsConflict reports whether it is of a class that format 1 recorded too.
func (i *Item) IsConflict() bool { return i.Class == UnresolvedItem || i.Class == FindingItem }

// Detail is one step in an agreement row's log: it adds an item, retires one, or both.
// Successive snapshots share most items, so a night adds only what changed.
type Detail struct {
	ID           int64
	AgreementRow int64
	Retires      int64 // the id of an earlier row, or 0
	Item               // has no class if the row adds nothing
}

func (*Detail) Table() Table { return Details }
func (r *Detail) Fields() []any {
	return []any{
		&r.ID, &r.AgreementRow, &r.Retires, &r.Class, &r.Kind, &r.About, &r.CopyID, &r.Reasons, &r.Seconds, &r.Count,
		(*int64)(&r.AcquiredAt), (*int64)(&r.Deadline), (*int64)(&r.EndedAt),
	}
}

// WholeStamp is the leaf of a stamp that came as a file.
const WholeStamp = -1

// Stamp says that a snapshot has a timestamp.
type Stamp struct {
	ID     int64
	Number int64       // of the import
	Covers wire.Digest // of manifest.jws
	// Token is a blob: the token, and after it those of the renewals that came in the stamp's file.
	Token wire.Digest
	// Proof is a blob too: the leaves of a batch, or the stamp's own bytes.
	Proof wire.Digest
	Leaf  int64
	// OtherKey says that another key signed that manifest than the snapshot's first.
	OtherKey bool
}

// IsSame reports whether two stamps have one token over one manifest.
func (r *Stamp) IsSame(other *Stamp) bool { return r.Token == other.Token && r.Covers == other.Covers }

func (*Stamp) Table() Table { return Stamps }
func (r *Stamp) Fields() []any {
	return []any{&r.ID, &r.Number, &r.Covers, &r.Token, &r.Proof, &r.Leaf, &r.OtherKey}
}

// Why a row is set aside.
const (
	WasDamaged  = "damaged"
	WasReplaced = "replaced"
)

// Tombstone says that a row no longer counts, and what it then held.
type Tombstone struct {
	ID int64
	Place
	Reason      string
	Fingerprint wire.Digest
	At          wire.Time
	// Salvage is a damaged row of format 1, whose table is gone.
	Salvage []byte
}

// NewTombstone returns one for a row that is gone, or that is in no table.
func NewTombstone(table Table, id int64, reason string) *Tombstone {
	return &Tombstone{Place: Place{table, id}, Reason: reason, At: wire.TimeOf(time.Now())}
}

func (*Tombstone) Table() Table { return Tombstones }
func (r *Tombstone) Fields() []any {
	return []any{&r.ID, (*string)(&r.Place.Table), &r.Place.ID, &r.Reason, &r.Fingerprint, (*int64)(&r.At), &r.Salvage}
}
