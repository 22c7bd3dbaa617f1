package cmdutil

import "github.com/odexaevidence/odexa-evidence/internal/text"

// Rows prints a listing as JSON Lines, CSV or aligned text, as the flags say. End with Flush.
type Rows[T any] struct {
	*text.Table[T]
	Count int
	call  *Call
}

// NewRows starts a listing.
func NewRows[T any](c *Call, columns []text.Column[T]) *Rows[T] {
	return &Rows[T]{Table: text.NewTable(c.Stdout, columns, c.Bool("csv")), call: c}
}

// Print prints one row, and returns any error in writing so far.
func (r *Rows[T]) Print(row T) error {
	r.Count++
	if r.call.JSON {
		r.call.Result(row, nil)
	} else {
		r.Add(row)
	}
	return r.call.Stdout.Err
}

// PrintRows prints a whole listing. Standard output keeps any error.
func PrintRows[T any](c *Call, columns []text.Column[T], all []T) {
	rows := NewRows(c, columns)
	for _, row := range all {
		rows.Print(row)
	}
	rows.Flush()
}
