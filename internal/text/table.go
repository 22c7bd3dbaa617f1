package text

import (
	"bufio"
	"fmt"
	"io"
	"reflect"
	"strings"
	"text/tabwriter"
	"time"
)

// Column defines one column of a table, for aligned text and for CSV.
type Column[T any] struct {
	name, heading string // an empty one leaves the column out of that form
	value         func(T) any
}

// Field returns a column of CSV. End the name of a column of times in _utc.
func Field[T any](name string, value func(T) any) Column[T] {
	return Column[T]{name: name, value: value}
}

// Shown returns a column that only aligned text has.
func Shown[T any](heading string, value func(T) any) Column[T] {
	return Column[T]{heading: heading, value: value}
}

// Under puts a field into aligned text too, under a heading.
func (c Column[T]) Under(heading string) Column[T] {
	c.heading = heading
	return c
}

// Heading is empty for a column that only CSV has.
func (c Column[T]) Heading() string { return c.heading }

// Table writes rows as aligned text or as CSV. End with Flush.
type Table[T any] struct {
	// PageRows, if not zero, is how many rows of text are held in memory, and aligned under one header.
	PageRows int

	header []string
	cells  []func(T) any
	csv    *CSV // nil for text

	aligned  *tabwriter.Writer
	buffered *bufio.Writer // a tabwriter writes each cell by itself
	held     int
}

// NewTable starts a table. Without rows, CSV has a header and text is empty.
func NewTable[T any](w io.Writer, columns []Column[T], asCSV bool) *Table[T] {
	t := new(Table[T])
	for _, c := range columns {
		name := c.heading
		if asCSV {
			name = c.name
		}
		if name != "" {
			t.header, t.cells = append(t.header, name), append(t.cells, c.value)
		}
	}
	if asCSV {
		t.csv = NewCSV(w, t.header...)
	} else {
		t.buffered = bufio.NewWriter(w)
		t.aligned = tabwriter.NewWriter(t.buffered, 0, 0, 2, ' ', 0)
	}
	return t
}

// Add adds a row.
func (t *Table[T]) Add(row T) {
	values := make([]any, len(t.cells))
	for i, cell := range t.cells {
		values[i] = cell(row)
	}
	if t.csv != nil {
		t.csv.Row(values...)
		return
	}
	if t.held == 0 {
		fmt.Fprintln(t.aligned, strings.Join(t.header, "\t"))
	}
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = alignedCell(value)
	}
	fmt.Fprintln(t.aligned, strings.Join(cells, "\t"))
	if t.held++; t.held == t.PageRows {
		t.Flush() // the buffer keeps any error
	}
}

// Flush writes the rows that are held, and returns the first error in writing the table.
func (t *Table[T]) Flush() error {
	if t.csv != nil {
		return t.csv.Flush()
	}
	t.held = 0
	t.aligned.Flush()
	return t.buffered.Flush()
}

// alignedCell gives a pointer's value, and a dash for nil.
func alignedCell(value any) string {
	v := reflect.Indirect(reflect.ValueOf(value))
	if !v.IsValid() {
		return "-"
	}
	if t, isTime := v.Interface().(time.Time); isTime {
		return t.Format(time.RFC3339)
	}
	return Plain(fmt.Sprint(v.Interface()))
}
