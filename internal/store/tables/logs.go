package tables

import (
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Row is the columns of one row of a log, after its agreement and sequence:
// one token; a report and its intake; or the five members of an admission.
type Row []string

type logTable struct {
	name, columns string
	members       []string // what each column is called in a line
	// timeOf reads a row's time from its last column. A row that cannot be read
	// has none: the verifier names it.
	timeOf func(string) wire.Time
	// distinct is the column in which any two rows differ.
	distinct string
}

// agreementLogs are the logs whose rows are kept under an agreement's id.
var agreementLogs = []wire.Section{wire.Payments, wire.Statuses, wire.Admissions, wire.Reports}

var logTables = map[wire.Section]logTable{
	wire.Payments: {"payments", "jws", []string{"payment"}, signedTime[wire.Payment], "jws"},
	wire.Assets:   {members: []string{"asset"}}, // found by digest, not by agreement
	wire.Statuses: {"status_attestations", "jws", []string{"status"}, signedTime[wire.Status], "jws"},
	wire.Reports:  {"intakes", "report, intake", []string{"report", "intake"}, signedTime[wire.Intake], "intake"},
	wire.Admissions: {"admissions", "request_id, gateway_id, actions, purposes, admitted_at",
		[]string{"request_id", "gateway_id", "actions", "purposes", "admitted_at"}, plainTime, "request_id"},
}

// TableOf names the table of one of the [agreementLogs].
func TableOf(log wire.Section) string { return logTables[log].name }

// Rows yields one of the [agreementLogs] in order. It stops after an error.
func (r *Reader) Rows(log wire.Section, agreement wire.ID) iter.Seq2[Row, error] {
	return r.rows(log, agreement, "ORDER BY sequence")
}

var errStopped = errors.New("the caller stopped reading")

func (r *Reader) rows(log wire.Section, agreement wire.ID, order string) iter.Seq2[Row, error] {
	table := logTables[log]
	l := lookup{
		columns: "sequence, " + table.columns, table: table.name, keyColumn: "agreement_id", key: string(agreement),
		order: order,
	}
	return func(yield func(Row, error) bool) {
		var sequence sql.NullString
		row := make(Row, len(table.members))
		targets := []any{&sequence}
		for i := range row {
			targets = append(targets, &row[i])
		}
		err := r.find(l, targets, func() error {
			if !yield(slices.Clone(row), nil) {
				return errStopped
			}
			return nil
		})
		if failed, ok := errors.AsType[*ReadError](err); ok && failed.Misfit && sequence.Valid {
			failed.Err = fmt.Errorf("at sequence %s, %w", sequence.String, failed.Err)
		}
		if err != nil && err != errStopped {
			yield(nil, err)
		}
	}
}

// Tail returns the last rows of one of the [agreementLogs], in order.
func (r *Reader) Tail(log wire.Section, agreement wire.ID, limit int) (tail []Row, err error) {
	for row, err := range r.rows(log, agreement, "ORDER BY sequence DESC LIMIT "+strconv.Itoa(limit)) {
		if err != nil {
			return nil, err
		}
		tail = append(tail, row)
	}
	slices.Reverse(tail)
	return tail, nil
}

// Count returns how many rows one of the [agreementLogs] has.
func (r *Reader) Count(log wire.Section, agreement wire.ID) (total int, err error) {
	var rows int
	l := lookup{columns: "count(*)", table: TableOf(log), keyColumn: "agreement_id", key: string(agreement)}
	err = r.find(l, []any{&rows}, func() error {
		total += rows
		return nil
	})
	return total, err
}

// SequenceAt returns the sequence column of the row at a position, from 0, in one of the [agreementLogs].
func (r *Reader) SequenceAt(log wire.Section, agreement wire.ID, position int) (string, error) {
	var sequence sql.NullString
	l := lookup{
		columns: "sequence", table: TableOf(log), keyColumn: "agreement_id", key: string(agreement),
		order: "ORDER BY sequence LIMIT 1 OFFSET " + strconv.Itoa(position),
	}
	_, err := r.count(l, &sequence)
	return sequence.String, err
}

// TailRows is how many rows of each log [Reader.Tails] reads.
const TailRows = 2

// Tails holds the last rows of each of an agreement's logs that has a row.
type Tails map[wire.Section][]Row

// Latest is the time of the agreement's latest row, its receipt included.
func (tails Tails) Latest(receipt *wire.Receipt) wire.Time {
	latest := receipt.IssuedAt
	for log, tail := range tails {
		last := tail[len(tail)-1]
		latest = max(latest, logTables[log].timeOf(last[len(last)-1]))
	}
	return latest
}

// Tails reads the last rows of each of an agreement's logs.
func (r *Reader) Tails(agreement wire.ID) (Tails, error) {
	tails := Tails{}
	for _, log := range agreementLogs {
		tail, err := r.Tail(log, agreement, TailRows)
		if err != nil {
			return nil, err
		}
		if len(tail) > 0 {
			tails[log] = tail
		}
	}
	return tails, nil
}

func signedTime[T wire.AuthorityRecord](token string) wire.Time {
	record, err := wire.ParseSigned[T](token)
	if err != nil {
		return 0
	}
	return (*record.Body).Cite().At
}

func plainTime(text string) wire.Time {
	at, _ := wire.Parse[wire.Time](text)
	return at
}

// AppendLine appends a row as one line of its log. Whatever the row holds, the
// result is one line of JSON, so that the verifier can name what is wrong in it.
func AppendLine(segment []byte, log wire.Section, row Row) []byte {
	separator := byte('{')
	for i, name := range logTables[log].members {
		segment = append(segment, separator, '"')
		segment = append(segment, name...)
		segment = append(segment, '"', ':')
		separator = ','
		if name == "actions" || name == "purposes" {
			if array := jsontext.Value(row[i]); array.Compact() == nil {
				segment = append(segment, array...)
				continue
			}
		}
		// The only error is for invalid UTF-8, which is replaced and then refused.
		segment, _ = jsontext.AppendQuote(segment, row[i])
	}
	return append(segment, '}', '\n')
}
