package tables

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Reader reads within one transaction. Finish one query before starting the next.
type Reader struct {
	// Confirm fails unless all that was read is one snapshot. It is called after
	// the last query, by a caller that acts before the transaction ends.
	Confirm func() error

	ctx     context.Context
	tx      *sql.Tx
	dialect Dialect
	// prepared has the statements, by query. They end with the transaction.
	prepared map[string]*sql.Stmt
}

// NewReader reads through tx, which the caller ends.
func NewReader(ctx context.Context, tx *sql.Tx, dialect Dialect) *Reader {
	return &Reader{Confirm: func() error { return nil }, ctx: ctx, tx: tx, dialect: dialect, prepared: map[string]*sql.Stmt{}}
}

// each scans every row of a query into targets, and calls visit after each.
func (r *Reader) each(table, query string, args, targets []any, visit func() error) error {
	rows, err := r.query(query, args)
	if err != nil {
		return &ReadError{table, err, r.dialect.isMisfit(err)}
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return r.scanError(table, err)
		}
		if err := visit(); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return &ReadError{table, err, r.dialect.isMisfit(err)}
	}
	return nil
}

func (r *Reader) query(query string, args []any) (_ *sql.Rows, err error) {
	if !r.dialect.prepares {
		return r.tx.QueryContext(r.ctx, query, args...)
	}
	statement := r.prepared[query]
	if statement == nil {
		if statement, err = r.tx.PrepareContext(r.ctx, query); err != nil {
			return nil, err
		}
		r.prepared[query] = statement
	}
	// The transaction ends with the context. To watch that for each query too would double its cost.
	return statement.Query(args...)
}

// Earlier returns the earlier of a time by this machine's clock, and the transaction's start by the database's. A
// snapshot that is dated later could lack a row which one of an earlier date has, and that is a rollback.
func (r *Reader) Earlier(own time.Time) (time.Time, error) {
	if r.dialect.now == "" {
		return own, nil
	}
	var servers time.Time
	err := r.each("meta", r.dialect.now, nil, []any{&servers}, func() error { return nil })
	if servers.Before(own) {
		return servers, err
	}
	return own, err
}

func (r *Reader) scanError(table string, err error) error {
	if r.ctx.Err() != nil {
		return r.ctx.Err()
	}
	return &ReadError{table, fmt.Errorf("a row does not fit its table: %w", err), true}
}

func (r *Reader) find(l lookup, targets []any, visit func() error) error {
	query, args := r.dialect.render(l)
	return r.each(l.table, query, args, targets, visit)
}

// count scans a lookup's rows, leaves the last in targets, and says how many there are.
func (r *Reader) count(l lookup, targets ...any) (rows int, err error) {
	err = r.find(l, targets, func() error {
		rows++
		return nil
	})
	if err == nil && rows == 0 {
		return 0, ErrAbsent
	}
	return rows, err
}

// findOne refuses a key that has several rows, since all but one would be lost.
func (r *Reader) findOne(l lookup, targets ...any) error {
	rows, err := r.count(l, targets...)
	if err == nil && rows > 1 {
		return &ReadError{l.table, fmt.Errorf("%d rows have the %s %s", rows, l.keyColumn, wire.Quote(l.key)), true}
	}
	return err
}

// Marker returns the meta value for the key "format", or ErrAbsent.
func (r *Reader) Marker() (marker string, err error) {
	_, err = r.count(lookup{columns: "value", table: "meta", keyColumn: "key", key: "format"}, &marker)
	return marker, err
}

// AgreementIDs lists the agreements, sorted by bytes.
func (r *Reader) AgreementIDs() (ids []string, err error) {
	var id sql.NullString
	err = r.each("agreements", `SELECT agreement_id FROM agreements`, nil, []any{&id}, func() error {
		ids = append(ids, id.String)
		return nil
	})
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// Agreement returns one agreement, or ErrAbsent.
func (r *Reader) Agreement(id wire.ID) (Agreement, error) {
	a := Agreement{ID: id}
	var mandate sql.NullString
	l := lookup{
		columns: "request, offer, mandate, acceptance, receipt", table: "agreements", keyColumn: "agreement_id",
		key: string(id),
	}
	err := r.findOne(l, &a.Request, &a.Offer, &mandate, &a.Acceptance, &a.Receipt)
	// Many programs write '' for NULL, and no mandate is empty.
	if mandate.String != "" {
		a.Mandate = &mandate.String
	}
	return a, err
}

// Document returns a document's exact bytes, or ErrAbsent. Its digest is checked
// later, so it does not matter which of several rows is taken.
func (r *Reader) Document(digest wire.Digest) (body []byte, err error) {
	_, err = r.count(lookup{columns: "body", table: "documents", keyColumn: "digest", key: digest.String()}, &body)
	return body, err
}

// sorted returns the values of a lookup of one column.
func (r *Reader) sorted(l lookup) (values []string, err error) {
	var value string
	err = r.find(l, []any{&value}, func() error {
		values = append(values, value)
		return nil
	})
	slices.Sort(values)
	return values, err
}

// AuthorityDigests lists the digest column of every authority revision, sorted.
func (r *Reader) AuthorityDigests() ([]string, error) {
	return r.sorted(lookup{columns: "digest", table: "documents", keyColumn: "kind", key: string(AuthorityDocument)})
}

// Asset returns an asset's token, or ErrAbsent. Of several signatures over one
// payload, it takes the least, so that every reading gives the same.
func (r *Reader) Asset(digest wire.Digest) (string, error) {
	tokens, err := r.sorted(lookup{columns: "jws", table: "assets", keyColumn: "digest", key: digest.String()})
	if err != nil {
		return "", err
	}
	if len(tokens) == 0 {
		return "", ErrAbsent
	}
	return tokens[0], nil
}

// Party returns every key of a party, by kid; none if it is absent.
func (r *Reader) Party(id wire.ID) (keys []wire.Party, err error) {
	party := wire.Party{PartyID: id}
	var jwk []byte
	l := lookup{columns: "kid, role, jwk", table: "parties", keyColumn: "party_id", key: string(id)}
	err = r.find(l, []any{&party.Kid, &party.Role, &jwk}, func() error {
		key, err := wire.Decode[wire.JWK](jwk)
		if err != nil {
			return wire.At(wire.PartiesPath, 0, wire.Malformed(fmt.Sprintf("stored jwk of party %q", id), err))
		}
		party.JWK = *key
		keys = append(keys, party)
		return nil
	})
	// A database would sort by its own collation.
	slices.SortFunc(keys, func(a, b wire.Party) int { return cmp.Compare(a.Kid, b.Kid) })
	return keys, err
}
