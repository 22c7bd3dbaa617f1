package database

import (
	"context"
	"fmt"
	"strings"
)

// table is what a copy takes of one table.
type table struct {
	name, columns string
	// ordered says that the order of its rowids has a meaning.
	ordered bool
}

var allTables = []table{
	{name: "meta", columns: "key, value"},
	{name: "documents", columns: "digest, kind, body"},
	{name: "parties", columns: "party_id, kid, role, jwk"},
	{name: "assets", columns: "digest, jws"},
	{name: "agreements", columns: "agreement_id, request, offer, mandate, acceptance, receipt"},
	{name: "payments", columns: "agreement_id, sequence, jws"},
	{name: "status_attestations", columns: "agreement_id, sequence, jws"},
	{name: "admissions", columns: "agreement_id, sequence, request_id, gateway_id, actions, purposes, admitted_at"},
	{name: "intakes", columns: "agreement_id, sequence, report, intake"},

	{name: "credentials", columns: "client_id, role, principal_id, prefixes, secret_hash"},
	{name: "barred_parties", columns: "party_id"},
	{name: "revisions", columns: "revision, body"},
	{name: "policies", columns: "policy_id, revision, digest", ordered: true},
	{name: "offers", columns: "digest, client_id, request, offer"},
	{
		name: "ledgers", columns: "agreement_id, client_id, idempotency_key, acceptance_digest, offer_digest, summary",
		ordered: true,
	},
	{name: "status_history", columns: "agreement_id, version, jws"},
	{name: "status_limits", columns: "agreement_id, rested_at"},
	{name: "revocations", columns: "agreement_id, client_id, idempotency_key, jws"},
	{name: "tokens", columns: "hash, agreement_id, authority_digest, expires_at"},
	{name: "decisions", columns: "request_id, agreement_id, authority_digest, admission, reported"},
	{name: "events", columns: "agreement_id, reporter_id, event_id, payload_digest, sequence, lineage"},
	{name: "payment_ids", columns: "agreement_id, payment_id, sequence"},
	{name: "asset_versions", columns: "asset_id, version_id, digest, published_at, rowid"},
}

func tableNames() (names []string) {
	for _, t := range allTables {
		names = append(names, t.name)
	}
	return names
}

// copyRows inserts every row of one snapshot of from into the empty tables of to, and counts them.
func copyRows(ctx context.Context, from DB, to Tx) (rows int64, err error) {
	err = from.Transact(ctx, Snapshot, func(snapshot Tx) error {
		for _, t := range allTables {
			copied, err := t.copy(ctx, snapshot, to)
			if err != nil {
				return fmt.Errorf("copying table %s: %w", t.name, err)
			}
			rows += copied
		}
		return nil
	})
	return rows, err
}

func (t table) copy(ctx context.Context, from Querier, to Tx) (rows int64, err error) {
	values := make([]any, strings.Count(t.columns, ",")+1)
	var targets []any
	var placeholders []string
	for i := range values {
		targets = append(targets, &values[i])
		placeholders = append(placeholders, fmt.Sprint("$", i+1))
	}
	query := `SELECT ` + t.columns + ` FROM ` + t.name
	if t.ordered {
		query += ` ORDER BY rowid`
	}
	insert := `INSERT INTO ` + t.name + ` (` + t.columns + `) VALUES (` + strings.Join(placeholders, ", ") + `)`
	err = from.Each(ctx, func(row Row) error {
		if err := row.Scan(targets...); err != nil {
			return err
		}
		rows++
		return to.Exec(insert, values...)
	}, query)
	if err != nil {
		return 0, err
	}
	return rows, to.Flush()
}

// fill makes the tables with every row of a file, runs last, and then commits.
func (db *serverDB) fill(ctx context.Context, from DB, last func(Tx) error) (rows int64, err error) {
	err = db.create(ctx, func(tx Tx) error {
		if rows, err = copyRows(ctx, from, tx); err != nil {
			return err
		}
		// Until the server has measured the tables, it plans as if they were small.
		if err := tx.Exec(`ANALYZE ` + strings.Join(tableNames(), ", ")); err != nil {
			return err
		}
		return last(tx)
	})
	return rows, err
}
