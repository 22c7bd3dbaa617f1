package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// row is a row of a sealed table, whose first column is id and whose last is seal.
type row interface {
	table() string
	// fields points at the columns in order, all but the seal.
	fields() []any
}

// rowOf is the constraint for a pointer to a row.
type rowOf[T any] interface {
	*T
	row
}

// rowID is the id column.
type rowID struct{ id int64 }

// The kinds of blob. A manifest is filed under its snapshot id, which is not the
// digest of its bytes, so the two kinds must not meet.
const (
	manifestBlob = "manifest"
	memberBlob   = "member"
)

type blobKey struct {
	kind   string
	digest wire.Digest
}

type blobRow struct {
	rowID
	blobKey
	zstd []byte
}

func (*blobRow) table() string   { return "blobs" }
func (r *blobRow) fields() []any { return []any{&r.id, &r.kind, &r.digest, &r.zstd} }

type importRow struct {
	rowID
	link
	importedAt wire.Time
}

func (*importRow) table() string { return "imports" }
func (r *importRow) fields() []any {
	return []any{&r.id, &r.number, &r.previous, &r.snapshot, &r.importedAt}
}

// summaryRow repeats its import's link, so that either shows the loss of the
// other, and can restore it.
type summaryRow struct {
	rowID
	link
	stated
	derivation int64
	derived
	conflictIDs string
}

func (*summaryRow) table() string { return "summaries" }
func (r *summaryRow) fields() []any {
	return []any{
		&r.id, &r.number, &r.previous, &r.snapshot,
		&r.origin, &r.service, &r.agreement, &r.offer, &r.snapshotAt, &r.profile, &r.client, &r.principal, &r.resource, &r.useExpiresAt, &r.records, &r.reports,
		&r.derivation, &r.state, &r.retention, &r.copies, &r.notEnded, &r.byteSeconds, &r.unresolved, &r.findings, &r.conflictIDs,
	}
}

type conflictRow struct {
	rowID
	conflict
}

func (*conflictRow) table() string { return "conflicts" }
func (r *conflictRow) fields() []any {
	return []any{&r.id, &r.kind, &r.subject, &r.copyID, &r.reasons, &r.seconds, &r.count}
}

// place names a row.
type place struct {
	tableName string
	row       int64
}

// asideRow records that a repair found a row damaged, and what it then held.
type asideRow struct {
	rowID
	place
	fingerprint wire.Digest
	at          wire.Time
}

func (*asideRow) table() string { return "set_aside" }
func (r *asideRow) fields() []any {
	return []any{&r.id, &r.tableName, &r.row, &r.fingerprint, &r.at}
}

// nullable is text that is stored as NULL when it is empty.
type nullable string

// encode returns a row's columns, with its seal.
func encode(r row) []any {
	var columns []any
	for _, field := range r.fields() {
		var value any
		switch field := field.(type) {
		case *int64:
			value = *field
		case *string:
			value = *field
		case *[]byte:
			value = *field
		case *nullable:
			if *field != "" {
				value = string(*field)
			}
		case fmt.Stringer:
			value = field.String()
		}
		columns = append(columns, value)
	}
	seal := hashColumns(r.table(), columns)
	return append(columns, seal[:])
}

// decode fills r from its columns, and reports whether they match their seal.
func decode(r row, columns []any) bool {
	fields := r.fields()
	if len(columns) != len(fields)+1 {
		return false
	}
	seal, _ := columns[len(fields)].([]byte)
	if want := hashColumns(r.table(), columns[:len(fields)]); !bytes.Equal(seal, want[:]) {
		return false
	}
	for i, field := range fields {
		text, ok := columns[i].(string)
		switch field := field.(type) {
		case *int64:
			*field, ok = columns[i].(int64)
		case *string:
			*field = text
		case *[]byte:
			*field, ok = columns[i].([]byte)
		case *nullable:
			*field, ok = nullable(text), text != "" || columns[i] == nil
		case encoding.TextUnmarshaler:
			ok = field.UnmarshalText([]byte(text)) == nil
		}
		if !ok {
			return false
		}
	}
	return true
}

// hashColumns covers each value's type and length, so that no two rows hash alike.
func hashColumns(table string, columns []any) (digest wire.Digest) {
	hash := sha256.New()
	pending := append(make([]byte, 0, 256), table...)
	begin := func(tag byte, number uint64) {
		pending = binary.BigEndian.AppendUint64(append(pending, 0, tag), number)
	}
	for _, column := range columns {
		switch value := column.(type) {
		case nil:
			begin('n', 0)
		case int64:
			begin('i', uint64(value))
		case float64:
			begin('r', math.Float64bits(value))
		case string:
			begin('t', uint64(len(value)))
			pending = append(pending, value...)
		case []byte:
			begin('b', uint64(len(value)))
			hash.Write(pending)
			hash.Write(value)
			pending = pending[:0]
		}
	}
	hash.Write(pending)
	hash.Sum(digest[:0])
	return digest
}
