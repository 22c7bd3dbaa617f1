package archiving

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func archiveCopiesCommand() *cli.Command {
	return archiveReader(frame.Command{
		Name:     "copies",
		Usage:    "give one row for each copy of content that an agent reported",
		About:    "Each agreement counts by its newest snapshot that the trust file accepts. A copy with\nno end was kept at least as long as it shows. --over with --overdue lists both sorts.",
		Examples: []string{"archive copies --archive evidence.db --over --principal urn:org:acme --csv"},
		Flags: questionFlags(
			frame.SwitchFlag("over", "only copies that were reported after their deadline"),
			frame.SwitchFlag("overdue", "only copies whose deletion should have been reported, and is not"),
		),
	}, runArchiveCopies)
}

func runArchiveCopies(c *frame.Call, db *archive.Archive) error {
	q, err := readQuestion(c)
	if err != nil {
		return err
	}
	over, overdue := c.Bool("over"), c.Bool("overdue")
	rows := newRowPrinter(q, archivereport.CopyColumns, archivereport.CopyCells, archivereport.CopyTable)
	total, coverage, damage := db.EachCopy(c.Ctx(), q.roots, q.filter, func(found archive.ReportedCopy) error {
		if !over && !overdue || over && found.SecondsOver > 0 || overdue && found.SecondsOverdue > 0 {
			rows.print(found)
		}
		return c.Stdout.Err
	})
	if !hasAnswer(damage) {
		return damage
	}
	rows.flush()
	return q.finish(archivereport.CopyTotals(total, rows.count), coverage, damage)
}

// rowPrinter streams JSON and CSV. A table for people has to wait for its last row.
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
}

func (p *rowPrinter[Row]) flush() {
	if p.csv {
		p.out.Flush() // standard output keeps any error
	}
	if len(p.held) > 0 {
		p.table(p.Stdout, p.held)
	}
}
