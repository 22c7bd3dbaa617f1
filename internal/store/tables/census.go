package tables

import (
	"cmp"
	"database/sql"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Stray is rows of one table that no bundle takes, since their Column has a Value
// that no export looks for.
type Stray struct {
	Table, Column string
	Value         *string // nil for NULL
	Rows          int64
}

// Strays lists the rows of logs under an id that no agreement has, and the
// documents of an unknown kind, one of which could be a newer authority.
func (r *Reader) Strays() ([]Stray, error) {
	ids, err := r.AgreementIDs()
	if err != nil {
		return nil, err
	}
	var strays []Stray
	for _, log := range agreementLogs {
		groups, err := r.groups(TableOf(log), "agreement_id", r.dialect.findable)
		if err != nil {
			return nil, err
		}
		strays = append(strays, outside(ids, groups)...)
	}
	groups, err := r.groups("documents", "kind", "true")
	if err != nil {
		return nil, err
	}
	kinds := []string{string(AuthorityDocument), string(PolicyDocument), string(TermsDocument)}
	return append(strays, outside(kinds, groups)...), nil
}

// ReportCounts counts the reports under each agreement id.
func (r *Reader) ReportCounts() (map[string]int64, error) {
	groups, err := r.groups(TableOf(wire.Reports), "agreement_id", "true")
	counts := map[string]int64{}
	for _, g := range groups {
		counts[g.value.String] += g.rows
	}
	return counts, err
}

// group is the rows of a table that have one value in a column.
type group struct {
	table, column string
	value         sql.NullString
	rows          int64
	findable      bool
}

func (r *Reader) groups(table, column, findable string) (groups []group, err error) {
	g := group{table: table, column: column}
	query := `SELECT ` + column + `, count(*), ` + findable + ` FROM ` + table + ` GROUP BY ` + column
	err = r.each(table, query, nil, []any{&g.value, &g.rows, &g.findable}, func() error {
		groups = append(groups, g)
		return nil
	})
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(a.value.String, b.value.String) })
	return groups, err
}

// outside returns the groups that a search for each of the sorted values would miss.
func outside(sought []string, groups []group) (strays []Stray) {
	for _, g := range groups {
		_, isSought := slices.BinarySearch(sought, g.value.String)
		if isSought && g.findable {
			continue
		}
		stray := Stray{Table: g.table, Column: g.column, Rows: g.rows}
		if g.value.Valid {
			stray.Value = &g.value.String
		}
		strays = append(strays, stray)
	}
	return strays
}
