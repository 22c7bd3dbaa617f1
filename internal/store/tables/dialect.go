package tables

// Dialect is what differs between the databases in finding rows by a key.
type Dialect struct {
	// keysMayBeBytes is set where a text column can hold bytes, which some drivers
	// bind for a string. The database holds the two to be different keys.
	keysMayBeBytes bool
	// findable is the condition that a query by agreement_id can find a row.
	findable string
}

var (
	SQLite = Dialect{
		keysMayBeBytes: true,
		findable:       `coalesce(typeof(agreement_id) = 'blob' OR agreement_id = agreement_id || '', false)`,
	}
	PostgreSQL = Dialect{findable: `agreement_id IS NOT NULL`}
)

// lookup is a query for the rows of one table that have one key.
type lookup struct {
	columns, table, keyColumn, key string
	order                          string // an ORDER BY clause over columns, or nothing
}

func (d Dialect) render(l lookup) (query string, args []any) {
	where := `SELECT ` + l.columns + ` FROM ` + l.table + ` WHERE ` + l.keyColumn
	if !d.keysMayBeBytes {
		return where + ` = $1 ` + l.order, []any{l.key}
	}
	// SQLite merges the two halves from the index. With IN, it would sort a whole log.
	return where + ` = ?1 UNION ALL ` + where + ` = ?2 ` + l.order, []any{l.key, []byte(l.key)}
}
