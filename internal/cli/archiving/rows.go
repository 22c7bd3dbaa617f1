package archiving

import (
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// rowsAligned is how many rows of a table are held in memory, under one header.
const rowsAligned = 10_000

// rowPrinter streams JSON and CSV. A table for people is aligned a part at a time.
type rowPrinter[Row any] struct {
	question
	cells func(Row) []any
	table func(io.Writer, []Row)

	out   *report.CSV
	held  []Row
	count int
}

func newRowPrinter[Row any](q question, columns []string, cells func(Row) []any, table func(io.Writer, []Row)) *rowPrinter[Row] {
	p := &rowPrinter[Row]{question: q, cells: cells, table: table}
	if q.csv {
		p.out = report.NewCSV(q.Stdout, columns...)
	}
	return p
}

func (p *rowPrinter[Row]) print(row Row) {
	p.count++
	switch {
	case p.JSON:
		p.Result(row, nil)
	case p.csv:
		p.out.Row(p.cells(row)...)
	default:
		p.held = append(p.held, row)
	}
	if len(p.held) == rowsAligned {
		p.flush()
	}
}

func (p *rowPrinter[Row]) flush() {
	if p.csv {
		p.out.Flush() // standard output keeps any error
	}
	if len(p.held) > 0 {
		p.table(p.Stdout, p.held)
		p.held = p.held[:0]
	}
}
