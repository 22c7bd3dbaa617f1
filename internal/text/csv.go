package text

import (
	"encoding/csv"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"time"
)

// CSV streams a table that a spreadsheet opens as data, never as formulas.
type CSV struct {
	out *csv.Writer
	row []string
}

// NewCSV writes the header. End the name of a column of times in _utc.
func NewCSV(w io.Writer, header ...string) *CSV {
	c := &CSV{out: csv.NewWriter(w)}
	c.out.UseCRLF = true
	c.out.Write(header) // Flush returns any error
	return c
}

// Row writes one row. A pointer gives its value, and nil is an empty cell.
func (c *CSV) Row(cells ...any) {
	c.row = c.row[:0]
	for _, value := range cells {
		c.row = append(c.row, cell(value))
	}
	c.out.Write(c.row)
}

// Flush ends the table, and returns the first error in writing it.
func (c *CSV) Flush() error {
	c.out.Flush()
	return c.out.Error()
}

// Where the list separator is a semicolon, a spreadsheet starts a cell after
// each one, whatever the quoting.
var formulaStart = regexp.MustCompile(`(^|;)([\s"]*[=+\-@])`)

func cell(value any) string {
	v := reflect.Indirect(reflect.ValueOf(value))
	if !v.IsValid() {
		return ""
	}
	switch value := v.Interface().(type) {
	case interface{ Std() time.Time }:
		return cell(value.Std())
	case time.Time:
		return value.UTC().Format(time.DateTime) // spreadsheets take RFC 3339 for text
	default:
		if v.CanInt() {
			return fmt.Sprint(value)
		}
		return formulaStart.ReplaceAllString(Plain(fmt.Sprint(value)), "$1'$2")
	}
}
