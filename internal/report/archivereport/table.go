package archivereport

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// Table aligns rows under a header. It keeps only their text, until Flush.
type Table[T any] struct {
	cells    func(T) []any
	rows     int
	aligned  *tabwriter.Writer
	buffered *bufio.Writer // a tabwriter writes each cell by itself
}

// newTable takes a header whose names are separated by tabs.
func newTable[T any](w io.Writer, header string, cells func(T) []any) *Table[T] {
	t := &Table[T]{cells: cells, buffered: bufio.NewWriter(w)}
	t.aligned = tabwriter.NewWriter(t.buffered, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t.aligned, header)
	return t
}

// Add adds a row.
func (t *Table[T]) Add(row T) {
	var texts []string
	for _, value := range t.cells(row) {
		texts = append(texts, report.Plain(fmt.Sprint(value)))
	}
	fmt.Fprintln(t.aligned, strings.Join(texts, "\t"))
	t.rows++
}

// Len is the number of rows.
func (t *Table[T]) Len() int { return t.rows }

// Flush writes the table. The caller's writer keeps any error.
func (t *Table[T]) Flush() {
	t.aligned.Flush()
	t.buffered.Flush()
}

// columns writes a whole table.
func columns[T any](w io.Writer, header string, rows []T, cells func(T) []any) {
	table := newTable(w, header, cells)
	for _, row := range rows {
		table.Add(row)
	}
	table.Flush()
}
