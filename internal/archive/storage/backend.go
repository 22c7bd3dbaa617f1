package storage

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Backend is where an archive's rows are kept. It is safe for concurrent use, also
// by several processes. Its errors are ready to show; those that are
// [wire.Faults] mean damage, and the others that it could not be reached.
type Backend interface {
	// Name is what to call it in a message.
	Name() string
	// Read returns the rows as they are now. Later writes do not show in it, and
	// need not wait for it. Only a new agreement row may show, with no summary.
	// The error is [ErrAbsent] if nothing was ever written.
	Read(ctx context.Context, options ReadOptions) (Reader, error)
	// Write keeps all that change appends, or after an error nothing. It creates
	// or upgrades the archive if need be. It may call change more than once.
	Write(ctx context.Context, options WriteOptions, change func(Writer) error) error
	// SpoolFolder is a folder with room for a bundle on its way in.
	SpoolFolder() string
	Close() error
}

// ErrAbsent is the error of reading an archive that has not been created.
var ErrAbsent = errors.New("the archive has not been created")

// Read is [Backend.Read] for a caller to whom an archive that was never created is an error.
func Read(ctx context.Context, b Backend, options ReadOptions) (Reader, error) {
	rows, err := b.Read(ctx, options)
	if errors.Is(err, ErrAbsent) {
		return nil, EmptyError(b)
	}
	return rows, err
}

// EmptyError says that an archive has nothing in it.
func EmptyError(b Backend) error {
	return fmt.Errorf("the archive %s is empty; check the name, or fill it with `import`", b.Name())
}

// ReadOptions say what a read is for.
type ReadOptions struct {
	// Checking forbids believing any cache.
	Checking bool
}

// WriteOptions say what a write is of.
type WriteOptions struct {
	// Large says that it has a snapshot which no cache would hold.
	Large bool
}

// Reader gives out only sound rows: those that match their checksum and have not
// been set aside. It notes the damage that it meets, and carries on. Rows come
// in the order in which they were appended. It is safe for concurrent use.
type Reader interface {
	// Blobs returns every row that claims to hold some content.
	Blobs(kind BlobKind, digest wire.Digest) ([]*Blob, error)
	// Snapshots returns the ids that start with some hex digits, from imports and
	// manifests alike. It may stop after two.
	Snapshots(hexPrefix string) ([]wire.Digest, error)

	// AgreementRow returns nil if there is none with that id.
	AgreementRow(id int64) (*AgreementRow, error)
	// Related returns the agreement rows that have this one's agreement or offer.
	Related(agreementRow *AgreementRow) ([]*AgreementRow, error)

	// Summaries returns an agreement row's snapshots from the last that was taken before
	// a time. A time of 0 gives all, and [Newest] those of the latest moment.
	Summaries(agreementRow int64, around wire.Time) ([]*Summary, error)
	// Tally lists an agreement row's summaries, and reads only a few of them.
	Tally(agreementRow int64) (Tally, error)
	// DetailIDs lists an agreement row's details without reading them.
	DetailIDs(agreementRow int64) ([]int64, error)
	// DetailOwners returns the agreement rows for which some details were written, also
	// if those rows are lost. It takes their ids in order, and reads a whole table.
	DetailOwners(ids []int64) (map[int64]bool, error)
	// Details returns an agreement row's log with its items, and Log without.
	Details(agreementRow int64) ([]*Detail, error)
	Log(agreementRow int64) (Log, error)

	// Entry returns what is left of a snapshot's rows.
	Entry(snapshot wire.Digest) (Entry, error)
	// Entries returns the snapshots with numbers from first to last, in order.
	Entries(first, last int64) ([]Entry, error)
	// Last returns the end of the chain.
	Last() (Link, error)
	// CountImports takes time in proportion to the archive.
	CountImports() (int64, error)

	// Stamps returns those of an import.
	Stamps(number int64) ([]*Stamp, error)
	// StampRange returns those with ids from first to last. It uses no index.
	StampRange(first, last int64) ([]*Stamp, error)
	// LastStampBlob returns the digest of the newest blob of a stamp, or zero if
	// there is none among the last million blobs.
	LastStampBlob() (wire.Digest, error)

	// CountStamps counts those under a token that are not set aside, without reading them.
	CountStamps(token wire.Digest) (int64, error)

	// Shipped returns the notes on a snapshot.
	Shipped(snapshot wire.Digest) ([]*Shipped, error)
	// Postings returns those of a kind: all, or those of one digest.
	Postings(kind string, digest *wire.Digest) ([]*Posting, error)
	// NewestPostings returns the ledger's last few rows.
	NewestPostings(count int) ([]*Posting, error)

	// LastID returns a table's highest id. Ids run from 1 without a gap, but for agreement rows.
	LastID(table Table) (int64, error)

	// Each calls each for every row of a table, and stops at its error.
	Each(table Table, each func(Row) error) error
	// Tombstones lists the rows that were set aside.
	Tombstones() []*Tombstone

	// Damage lists what has been met so far.
	Damage() wire.Faults
	// Inspect looks for damage that no row would show.
	Inspect(depth Depth) (Inspection, error)
}

// Remote is what a [Reader] adds if reading a blob costs a request.
type Remote interface {
	// Heads is [Reader.Blobs] for a caller that needs no frame or envelope.
	Heads(kind BlobKind, digest wire.Digest) ([]*Blob, error)
	// Prefetch says that the blobs of some agreements are about to be read.
	Prefetch(wanted func(agreementHash int64) bool) error
}

// Newest is a time after every snapshot.
const Newest = wire.Time(1 << 62)

// Tally is the summaries of an agreement row that are not set aside, damaged ones too.
type Tally struct {
	// IDs are as an index has them. They are known to be all only once the tallies
	// of all agreement rows are seen to hold each snapshot once.
	IDs []int64
	// MayDiverge says that the snapshots were not all seen to be one history.
	MayDiverge bool
}

// Entry is a snapshot's two rows: its import, and its summary or else its discard. Damage may
// have left one, and a snapshot that is not in the archive has neither.
type Entry struct {
	Link    // as Import has it, if there is one
	Import  *Import
	Summary *Summary
	Discard *Discard
}

// Exists reports whether either row is there.
func (e Entry) Exists() bool { return e.Import != nil || e.Summary != nil || e.Discard != nil }

// IsHole reports whether the snapshot's evidence is said to have been left behind. Only a decision can bear that out.
func (e Entry) IsHole() bool { return e.Discard != nil && e.Summary == nil }

// Depth is how much of a backend to inspect.
type Depth int

const (
	// Refusal gives only what kept the backend from being opened in the ordinary way.
	Refusal Depth = iota
	// Quick takes the same time whatever the archive's size.
	Quick
	// Thorough reads everything.
	Thorough
)

// Inspection is what a backend has to say about itself.
type Inspection struct {
	Faults wire.Faults
	// WritesLost says that whole writes are gone, so that no row tells what they held.
	WritesLost bool
	// Lock is nil for a file.
	Lock *types.Lock
}

// Writer is one transaction. Its reads show what it has appended, but that a bucket gives new
// blobs their place in the order of rows only with the commit.
type Writer interface {
	Reader
	// Append gives a row its id, unless it is an [AgreementRow], and adds it.
	Append(row Row) error
	// Replace sets aside a sound row that a later one makes needless.
	Replace(row Row) error
	// Repair sets aside every damaged row in the archive, and rebuilds what holds no
	// evidence. That hides no loss: a check still needs a sound row for all that
	// the chain and the manifests name.
	Repair() error
	// Outcome says what has happened to the archive as a whole.
	Outcome() Outcome
}

// Outcome is what a write did beside appending rows.
type Outcome struct {
	Created  bool
	Upgraded bool // from an earlier format
	// WasFormat1 says that the upgrade has left legacy summaries.
	WasFormat1 bool
	Repaired   bool
}

// RowOf is a pointer to a row of the type T.
type RowOf[T any] interface {
	*T
	Row
}

// Each is [Reader.Each] for the table of P.
func Each[T any, P RowOf[T]](r Reader, each func(P) error) error {
	return r.Each(P(new(T)).Table(), func(row Row) error { return each(row.(P)) })
}

// Starting returns, once each, the ids that start with some hex digits.
func Starting(hexPrefix string, ids []wire.Digest) (found []wire.Digest) {
	for _, id := range ids {
		if strings.HasPrefix(hex.EncodeToString(id[:]), hexPrefix) && !slices.Contains(found, id) {
			found = append(found, id)
		}
	}
	return found
}
