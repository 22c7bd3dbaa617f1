package store

import (
	"database/sql"
	"errors"
	"fmt"
	"iter"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// ErrAbsent says that the store has no such row.
var ErrAbsent = sql.ErrNoRows

// ErrUnfit marks a row with a value that its column may not have, such as NULL.
var ErrUnfit = errors.New("a row does not fit its table")

// unfit marks the failure of a Scan, unless it is another's.
func (tx *Tx) unfit(err error) error {
	if err == nil || err == ErrAbsent || sqlite.Code(err) != 0 || tx.ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnfit, err)
}

// Each calls scan for every row of a query.
func (tx *Tx) Each(scan func(*sql.Rows) error, query string, args ...any) error {
	return sqlite.Each(tx.ctx, tx, scan, query, args...)
}

func column[T any](tx *Tx, query string, args ...any) (values []T, err error) {
	err = tx.Each(func(rows *sql.Rows) error {
		var value T
		err := rows.Scan(&value)
		values = append(values, value)
		return tx.unfit(err)
	}, query, args...)
	return values, err
}

// AgreementIDs lists the agreements, sorted by bytes.
func (tx *Tx) AgreementIDs() ([]string, error) {
	return column[string](tx, `SELECT coalesce(agreement_id, '') FROM agreements ORDER BY agreement_id COLLATE BINARY`)
}

// Agreement returns one agreement, or ErrAbsent.
func (tx *Tx) Agreement(id wire.ID) (Agreement, error) {
	a := Agreement{ID: id}
	err := tx.QueryRowContext(tx.ctx, `SELECT request, offer, mandate, acceptance, receipt FROM agreements WHERE agreement_id = ?`, id).
		Scan(&a.Request, &a.Offer, &a.Mandate, &a.Acceptance, &a.Receipt)
	return a, tx.unfit(err)
}

// Document returns a document's exact bytes, or ErrAbsent.
func (tx *Tx) Document(digest wire.Digest) (body []byte, err error) {
	err = tx.QueryRowContext(tx.ctx, `SELECT body FROM documents WHERE digest = ?`, digest.String()).Scan(&body)
	return body, err
}

// AuthorityDigests lists the digest column of every authority revision.
func (tx *Tx) AuthorityDigests() ([]string, error) {
	return column[string](tx, `SELECT digest FROM documents WHERE kind = ? ORDER BY digest`, AuthorityDocument)
}

// Asset returns an asset's token, or ErrAbsent.
func (tx *Tx) Asset(digest wire.Digest) (token string, err error) {
	err = tx.QueryRowContext(tx.ctx, `SELECT jws FROM assets WHERE digest = ?`, digest.String()).Scan(&token)
	return token, tx.unfit(err)
}

// Party returns every key of a party, by kid; none if it is absent.
func (tx *Tx) Party(id wire.ID) (keys []wire.Party, err error) {
	err = tx.Each(func(rows *sql.Rows) error {
		party := wire.Party{PartyID: id}
		var text []byte
		if err := rows.Scan(&party.Kid, &party.Role, &text); err != nil {
			return tx.unfit(err)
		}
		key, err := wire.Decode[wire.JWK](text)
		if err != nil {
			return wire.At(wire.PartiesPath, 0, wire.Malformed(fmt.Sprintf("stored jwk of party %q", id), err))
		}
		party.JWK = *key
		keys = append(keys, party)
		return nil
	}, `SELECT kid, role, jwk FROM parties WHERE party_id = ? ORDER BY kid COLLATE BINARY`, id)
	return keys, err
}

// Row is the columns of one row of a log, after its agreement and sequence:
// one token; a report and its intake; or the five members of an admission.
type Row []string

type logTable struct {
	name, columns string
	members       []string // what each column is called in a line
}

var logTables = map[wire.Section]logTable{
	wire.Payments: {"payments", "jws", []string{"payment"}},
	wire.Assets:   {members: []string{"asset"}}, // found by digest, not by agreement
	wire.Statuses: {"status_attestations", "jws", []string{"status"}},
	wire.Reports:  {"intakes", "report, intake", []string{"report", "intake"}},
	wire.Admissions: {"admissions", "request_id, gateway_id, actions, purposes, admitted_at",
		[]string{"request_id", "gateway_id", "actions", "purposes", "admitted_at"}},
}

// Rows yields one of an agreement's logs, other than the assets, in order. It
// stops after an error.
func (tx *Tx) Rows(log wire.Section, agreement wire.ID) iter.Seq2[Row, error] {
	return tx.rows(log, agreement, "")
}

// LastRow returns the last row of a log, or nil if it has none.
func (tx *Tx) LastRow(log wire.Section, agreement wire.ID) (Row, error) {
	for row, err := range tx.rows(log, agreement, " DESC LIMIT 1") {
		return row, err
	}
	return nil, nil
}

var errStopped = errors.New("the caller stopped reading")

func (tx *Tx) rows(log wire.Section, agreement wire.ID, order string) iter.Seq2[Row, error] {
	table := logTables[log]
	return func(yield func(Row, error) bool) {
		targets := make([]any, len(table.members))
		err := tx.Each(func(rows *sql.Rows) error {
			row := make(Row, len(targets))
			for i := range row {
				targets[i] = &row[i]
			}
			if err := rows.Scan(targets...); err != nil {
				return tx.unfit(err)
			}
			if !yield(row, nil) {
				return errStopped
			}
			return nil
		}, `SELECT `+table.columns+` FROM `+table.name+` WHERE agreement_id = ? ORDER BY sequence`+order, agreement)
		if err != nil && err != errStopped {
			yield(nil, fmt.Errorf("reading table %s: %w", table.name, err))
		}
	}
}

// AppendLine appends a row as one line of its log. Whatever the row holds, the
// result is one line of JSON, so that the verifier can name what is wrong in it.
func AppendLine(segment []byte, log wire.Section, row Row) []byte {
	separator := byte('{')
	for i, name := range logTables[log].members {
		segment = append(append(append(segment, separator, '"'), name...), '"', ':')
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

// LatestTime returns the time of an agreement's latest row. A writer dates its
// next row no earlier, and a snapshot is no earlier either. A row that cannot
// be read has no time: the verifier names it.
func (tx *Tx) LatestTime(receipt *wire.Receipt) (wire.Time, error) {
	latest := receipt.IssuedAt
	for log, timeOf := range map[wire.Section]func(string) wire.Time{
		wire.Payments:   signedTime[wire.Payment],
		wire.Statuses:   signedTime[wire.Status],
		wire.Reports:    signedTime[wire.Intake],
		wire.Admissions: func(text string) wire.Time { at, _ := wire.Parse[wire.Time](text); return at },
	} {
		row, err := tx.LastRow(log, receipt.AgreementID)
		if err != nil {
			return 0, err
		}
		if row != nil {
			latest = max(latest, timeOf(row[len(row)-1]))
		}
	}
	return latest, nil
}

func signedTime[T wire.AuthorityRecord](token string) wire.Time {
	record, err := wire.ParseSigned[T](token)
	if err != nil {
		return 0
	}
	return (*record.Body).Cite().At
}

// LastSequence is the sequence of an agreement's last report, or 0.
func (tx *Tx) LastSequence(agreement wire.ID) (sequence int64, err error) {
	err = tx.QueryRowContext(tx.ctx, `SELECT coalesce(max(sequence), 0) FROM intakes WHERE agreement_id = ?`, agreement).Scan(&sequence)
	return sequence, err
}
