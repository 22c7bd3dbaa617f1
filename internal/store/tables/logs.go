package tables

import (
	"errors"
	"iter"
	"slices"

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
}

// agreementLogs are the logs whose rows are kept under an agreement's id.
var agreementLogs = []wire.Section{wire.Payments, wire.Statuses, wire.Admissions, wire.Reports}

var logTables = map[wire.Section]logTable{
	wire.Payments: {"payments", "jws", []string{"payment"}, signedTime[wire.Payment]},
	wire.Assets:   {members: []string{"asset"}}, // found by digest, not by agreement
	wire.Statuses: {"status_attestations", "jws", []string{"status"}, signedTime[wire.Status]},
	wire.Reports:  {"intakes", "report, intake", []string{"report", "intake"}, signedTime[wire.Intake]},
	wire.Admissions: {"admissions", "request_id, gateway_id, actions, purposes, admitted_at",
		[]string{"request_id", "gateway_id", "actions", "purposes", "admitted_at"}, plainTime},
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
		var sequence any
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
		if err != nil && err != errStopped {
			yield(nil, err)
		}
	}
}

// LastTimes holds the time of the last row of each log that has a row.
type LastTimes map[wire.Section]wire.Time

// Latest is the time of the agreement's latest row, its receipt included.
func (times LastTimes) Latest(receipt *wire.Receipt) wire.Time {
	latest := receipt.IssuedAt
	for _, at := range times {
		latest = max(latest, at)
	}
	return latest
}

// LastTimes reads the last row of each of an agreement's logs.
func (r *Reader) LastTimes(agreement wire.ID) (LastTimes, error) {
	times := LastTimes{}
	for _, log := range agreementLogs {
		for row, err := range r.rows(log, agreement, "ORDER BY sequence DESC LIMIT 1") {
			if err != nil {
				return nil, err
			}
			times[log] = logTables[log].timeOf(row[len(row)-1])
		}
	}
	return times, nil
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
