package storage

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// checksumBytes is enough, since a checksum has no secret and guards against accidents only.
const checksumBytes = 16

// Optional is a digest that is stored as NULL when it is zero.
type Optional wire.Digest

// IsZero reports whether there is no digest.
func (o Optional) IsZero() bool { return o == Optional{} }

// Columns returns a row's values, each nil, an int64, a string or bytes.
func Columns(row Row) []any {
	fields := row.Fields()
	columns := make([]any, len(fields), len(fields)+1)
	for i, field := range fields {
		switch field := field.(type) {
		case *int64:
			columns[i] = *field
		case *bool:
			columns[i] = int64(0)
			if *field {
				columns[i] = int64(1)
			}
		case *string:
			if *field != "" {
				columns[i] = *field
			}
		case *[]byte:
			if len(*field) > 0 {
				columns[i] = *field
			}
		case *wire.Digest:
			columns[i] = field[:]
		case *Optional:
			if !field.IsZero() {
				columns[i] = field[:]
			}
		}
	}
	return columns
}

// WithChecksum returns a row's values, and last its checksum.
func WithChecksum(row Row) []any {
	columns := Columns(row)
	checksum := HashColumns(row.Table(), columns)
	return append(columns, checksum[:checksumBytes])
}

// Fingerprint is what a [Tombstone] records of a sound row.
func Fingerprint(row Row) wire.Digest { return HashColumns(row.Table(), WithChecksum(row)) }

// FillIfUnchanged fills row from what [WithChecksum] gave, and reports whether it is unchanged.
func FillIfUnchanged(row Row, stored []any) bool {
	if len(stored) == 0 {
		return false
	}
	columns := stored[:len(stored)-1]
	checksum, _ := stored[len(columns)].([]byte)
	want := HashColumns(row.Table(), columns)
	return bytes.Equal(checksum, want[:checksumBytes]) && Fill(row, columns)
}

// Fill undoes [Columns], and reports whether the values fit the row.
func Fill(row Row, columns []any) bool {
	fields := row.Fields()
	if len(columns) != len(fields) {
		return false
	}
	for i, field := range fields {
		if !fill(field, columns[i]) {
			return false
		}
	}
	return true
}

func fill(field, value any) bool {
	number, isNumber := value.(int64)
	text, isText := value.(string)
	data, isData := value.([]byte)
	switch field := field.(type) {
	case *int64:
		*field = number
		return isNumber
	case *bool:
		*field = number == 1
		return isNumber && (number == 0 || number == 1)
	case *string:
		*field = text
		return value == nil || isText && text != ""
	case *[]byte:
		*field = data
		return value == nil || isData && len(data) > 0
	case *wire.Digest:
		copy(field[:], data)
		return len(data) == len(field)
	case *Optional:
		copy(field[:], data)
		return value == nil || len(data) == len(field) && !field.IsZero()
	}
	return false
}

// HashColumns returns the digest of a row. It covers each value's type and length, so that no two rows hash
// alike.
func HashColumns(table Table, columns []any) wire.Digest {
	return sha256.Sum256(AppendColumns(append(make([]byte, 0, 1024), table...), columns))
}

// AppendColumns appends the bytes that a checksum is over, after the table's name.
func AppendColumns(out []byte, columns []any) []byte {
	begin := func(tag byte, number uint64) {
		out = binary.BigEndian.AppendUint64(append(out, 0, tag), number)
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
			out = append(out, value...)
		case []byte:
			begin('b', uint64(len(value)))
			out = append(out, value...)
		}
	}
	return out
}
