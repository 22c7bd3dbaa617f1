// Package tables reads the evidence tables of a provider's store
// (docs/format.md, section 9), whichever database holds them. It links no
// driver, and never reads any other table.
package tables

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Source is a store that is open for reading. It is safe for concurrent use.
type Source interface {
	// Name is what a message calls the store. It holds no password.
	Name() string
	Kind() Kind
	// Read runs read on one consistent snapshot.
	Read(ctx context.Context, read func(*Reader) error) error
	Close() error
}

// Kind is the storage and paid choices, which a store fixes for all its agreements.
type Kind struct{ Storage, Paid bool }

var markers = map[Kind]string{
	{}:                          "free-agreement-1",
	{Paid: true}:                "paid-agreement-1",
	{Storage: true}:             "storage-agreement-1",
	{Storage: true, Paid: true}: "storage-paid-agreement-1",
}

// KindMarked returns the kind that a marker means. name is the store's.
func KindMarked(name, marker string) (Kind, error) {
	for kind, known := range markers {
		if marker == known {
			return kind, nil
		}
	}
	return Kind{},
		fmt.Errorf("%s is not a provider's store of a known kind: its format is %s (see docs/format.md, section 9)",
			name, wire.Quote(marker))
}

// Unmarked is the refusal of a database that has no marker.
func Unmarked(name string) error {
	return fmt.Errorf("%s is not a provider's store: it has no meta row with the key 'format' (see "+
		"docs/format.md, section 9)", name)
}

// Marker is the store's meta value for the key "format".
func (k Kind) Marker() string { return markers[k] }

// Profile adds the third choice, which an offer makes.
func (k Kind) Profile(offer *wire.Offer) wire.Profile {
	return wire.Profile{Storage: k.Storage, Paid: k.Paid, Asset: offer.AssetDigest != nil}
}

// Agreement is a row of the agreements table.
type Agreement struct {
	ID                  wire.ID
	Request, Offer      []byte
	Mandate             *string
	Acceptance, Receipt string
}

// DocumentKind is the kind column of the documents table.
type DocumentKind string

const (
	AuthorityDocument DocumentKind = "authority"
	PolicyDocument    DocumentKind = "policy"
	TermsDocument     DocumentKind = "terms"
)

// ErrAbsent says that the store has no such row.
var ErrAbsent = sql.ErrNoRows

// ReadError is a query that failed, or a row that does not fit its table.
type ReadError struct {
	Table string
	Err   error
	// Misfit is set if the table or its rows are at fault, and not a timeout, a lock or the connection.
	Misfit bool
}

func (e *ReadError) Error() string { return fmt.Sprintf("reading table %s: %v", e.Table, e.Err) }
func (e *ReadError) Unwrap() error { return e.Err }
