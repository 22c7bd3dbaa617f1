package tables

import (
	"errors"
	"strings"
)

// Dialect is what differs between the databases in finding rows by a key.
type Dialect struct {
	// keysMayBeBytes is set where a text column can hold bytes, which some drivers
	// bind for a string. The database holds the two to be different keys.
	keysMayBeBytes bool
	// findable is the condition that a query by agreement_id can find a row.
	findable string
	// isMisfit reports whether a query failed because of what the tables are or hold.
	isMisfit func(error) bool
	// prepares is set where the driver keeps no statements of its own.
	prepares bool
	// now is the query for when the transaction began by the writers' clock, if that is not this machine's.
	now string
}

var (
	SQLite = Dialect{
		keysMayBeBytes: true,
		findable:       `coalesce(typeof(agreement_id) = 'blob' OR agreement_id = agreement_id || '', false)`,
		isMisfit:       isSQLiteMisfit,
		prepares:       true,
	}
	PostgreSQL = Dialect{
		findable: `agreement_id IS NOT NULL`, isMisfit: isPostgreSQLMisfit, now: `SELECT now()`,
	}
)

func isSQLiteMisfit(err error) bool {
	const sqlError = 1 // such as "no such column"
	var failure interface{ Code() int }
	return errors.As(err, &failure) && failure.Code() == sqlError
}

func isPostgreSQLMisfit(err error) bool {
	const badData, badQuery = "22", "42" // classes of SQLSTATE
	var failure interface{ SQLState() string }
	if !errors.As(err, &failure) {
		return false
	}
	return strings.HasPrefix(failure.SQLState(), badData) || strings.HasPrefix(failure.SQLState(), badQuery)
}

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
