package tables

import (
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Mark changes when an agreement gains a row, or its receipt or a log's last row changes.
type Mark [16]byte

// Marks returns the mark of every agreement, by id. It reads only the last row of each log, in one query.
func (r *Reader) Marks() (map[string]Mark, error) {
	columns, err := r.markColumns()
	if err != nil {
		return nil, err
	}
	values := make([]sql.RawBytes, len(columns))
	targets := make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	marks := map[string]Mark{}
	var marked []byte
	query := `SELECT ` + strings.Join(columns, ", ") + ` FROM agreements a`
	err = r.each("agreements", query, nil, targets, func() error {
		id := string(values[0])
		earlier := marks[id] // of another row with this id
		marked = append(marked[:0], earlier[:]...)
		for _, value := range values[1:] {
			marked = append(binary.AppendUvarint(marked, uint64(len(value))), value...)
		}
		digest := sha256.Sum256(marked)
		marks[id] = Mark(digest[:])
		return nil
	})
	return marks, err
}

func (r *Reader) markColumns() ([]string, error) {
	columns := []string{"a.agreement_id", "a.receipt"}
	for _, log := range agreementLogs {
		keys, err := r.keysIn(TableOf(log))
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			rows := ` FROM ` + TableOf(log) + ` WHERE agreement_id = ` + key
			columns = append(columns, `(SELECT `+logTables[log].distinct+rows+` ORDER BY sequence DESC LIMIT 1)`)
			if !IsChained(log) {
				columns = append(columns, `(SELECT count(*)`+rows+`)`)
			}
		}
	}
	return columns, nil
}

// IsChained reports whether a log's last row commits to all before it. In any other,
// a row that is committed late can land before the last.
func IsChained(log wire.Section) bool { return log == wire.Reports }

// keysIn returns the expressions under which a table may hold the rows of the agreement a.
func (r *Reader) keysIn(table string) ([]string, error) {
	if !r.dialect.keysMayBeBytes {
		return []string{"a.agreement_id"}, nil
	}
	// The sign takes away the cast's affinity, which would rule out an index on a column that has no type.
	keys := []string{"+CAST(a.agreement_id AS TEXT)"}
	var one int
	err := r.each(table, `SELECT 1 FROM `+table+` WHERE agreement_id >= x'' LIMIT 1`, nil, []any{&one}, func() error {
		keys = append(keys, "+CAST(a.agreement_id AS BLOB)")
		return nil
	})
	return keys, err
}
