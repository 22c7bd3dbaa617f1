package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// content is what a column holds, and so which types it may have.
type content struct {
	types  []string // as the driver names them; it sees through a domain
	advice string
}

var (
	// json keeps its text as it was given. jsonb and char(n) do not.
	signed = content{
		[]string{"TEXT", "VARCHAR", "BYTEA", "JSON"},
		"which does not keep signed bytes as they are; store the original bytes as text or bytea",
	}
	// No signature covers these values' spelling.
	unsignedJSON = content{
		[]string{"TEXT", "VARCHAR", "BYTEA", "JSON", "JSONB"}, "but must hold JSON; use text, or a view that gives text",
	}
	text = content{[]string{"TEXT", "VARCHAR"}, "but must be text; use a view that gives text"}
	// As text, row 10 would come before row 2.
	number = content{[]string{"INT2", "INT4", "INT8", "NUMERIC"}, "but must be an integer, since it orders the log"}
)

type column struct {
	name    string
	content content
}

type table struct {
	name    string
	columns []column
}

var agreementID, sequence = column{"agreement_id", text}, column{"sequence", number}

var evidenceTables = []table{
	{"meta", []column{{"key", text}, {"value", text}}},
	{"documents", []column{{"digest", text}, {"kind", text}, {"body", signed}}},
	{"parties", []column{{"party_id", text}, {"kid", text}, {"role", text}, {"jwk", unsignedJSON}}},
	{"assets", []column{{"digest", text}, {"jws", signed}}},
	{
		"agreements", []column{
			agreementID, {"request", signed}, {"offer", signed}, {"mandate", signed}, {"acceptance", signed},
			{"receipt", signed},
		},
	},
	{"payments", []column{agreementID, sequence, {"jws", signed}}},
	{"status_attestations", []column{agreementID, sequence, {"jws", signed}}},
	{
		"admissions", []column{
			agreementID, sequence, {"request_id", text}, {"gateway_id", text}, {"actions", unsignedJSON},
			{"purposes", unsignedJSON}, {"admitted_at", text},
		},
	},
	{"intakes", []column{agreementID, sequence, {"report", signed}, {"intake", signed}}},
}

// checkTables refuses, before any export, what would otherwise look like faulty
// evidence, or like none.
func checkTables(ctx context.Context, tx *sql.Tx) error {
	for _, t := range evidenceTables {
		if err := t.checkTypes(ctx, tx); err != nil {
			return err
		}
	}
	return refuseCopies(ctx, tx)
}

func (t table) checkTypes(ctx context.Context, tx *sql.Tx) error {
	types, err := t.typeNames(ctx, tx)
	if err != nil {
		return t.explain(err)
	}
	for i, c := range t.columns {
		if slices.Contains(c.content.types, types[i]) {
			continue
		}
		// The driver has only a number for a type that it does not know.
		var declared string
		query := `SELECT pg_typeof((SELECT ` + c.name + ` FROM ` + t.name + ` LIMIT 0))::text`
		if err := tx.QueryRowContext(ctx, query).Scan(&declared); err != nil {
			return err
		}
		return fmt.Errorf("column %s.%s has the type %s, %s", t.name, c.name, declared, c.content.advice)
	}
	return nil
}

func (t table) typeNames(ctx context.Context, tx *sql.Tx) (types []string, err error) {
	var names []string
	for _, c := range t.columns {
		names = append(names, c.name)
	}
	rows, err := tx.QueryContext(ctx, `SELECT `+strings.Join(names, ", ")+` FROM `+t.name+` LIMIT 0`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	for _, c := range columns {
		types = append(types, c.DatabaseTypeName())
	}
	rows.Next() // a refusal can follow the description of the columns
	return types, rows.Err()
}

func (t table) explain(err error) error {
	const insufficientPrivilege, undefinedTable, undefinedColumn = "42501", "42P01", "42703"
	var code string
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		code = failure.Code
	}
	advice := "`odexa-evidence store schema postgres` prints the tables"
	switch {
	case isRowSecurity(err):
		return rowSecurityError(t.name)
	case code == insufficientPrivilege:
		advice = "this user needs SELECT on it"
	case code == undefinedTable:
		advice += "; if they are in another schema, add search_path=SCHEMA to the URL's query, and grant USAGE on it"
	case code != undefinedColumn:
		return fmt.Errorf("reading table %s: %w", t.name, err)
	}
	return fmt.Errorf("table %s: %w; %s", t.name, err, advice)
}
