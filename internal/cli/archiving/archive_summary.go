package archiving

import (
	"io"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func archiveSummaryCommand() *cli.Command {
	return archiveReader(cmdutil.Command{
		Name:  "summary",
		Usage: "give one row an agreement, or a company, client, resource or month, and totals",
		About: "The figures are those recorded at import; `archive check` verifies them. Each agreement\ncounts by its newest snapshot that the trust file accepts. With --by, copies go by\nthe time of their acquisition, and the rest by that of the receipt.",
		Examples: []string{
			"archive summary --archive evidence.db --by principal",
			"archive summary --archive evidence.db --by principal,month --from 2026-01 --csv",
			"archive summary --archive evidence.db --verdict exceeded,unaccounted",
		},
		Flags: questionFlags(cmdutil.ListFlag("by", "group by these comma-separated `KEYS`: "+inputs.JoinNames(types.Dimensions()))),
	}, runArchiveSummary)
}

func runArchiveSummary(c *cmdutil.Call, db *archive.Archive) error {
	by, err := inputs.Names(c, "by", types.Dimensions(), c.StringSlice("by")...)
	if err != nil {
		return err
	}
	q, err := readQuestion(c)
	if err != nil {
		return err
	}
	if len(by) > 0 {
		grouped, damage := db.Groups(c.Ctx(), q.roots, q.filter, by...)
		if !hasAnswer(damage) {
			return damage
		}
		return printSummary(q, grouped.Groups, archivereport.Groups{Grouped: grouped, By: by}, grouped.Coverage, damage)
	}
	found, damage := db.Summary(c.Ctx(), q.roots, q.filter)
	if !hasAnswer(damage) {
		return damage
	}
	summary := archivereport.NewSummary(found, time.Now())
	return printSummary(q, summary.Rows, summary, found.Coverage, damage)
}

type summaryTable interface {
	WriteText(io.Writer)
	WriteCSV(io.Writer) error
	Totals() string
}

func printSummary[Row any](q question, rows []Row, table summaryTable, coverage types.Coverage, damage error) error {
	switch {
	case q.JSON:
		for _, row := range rows {
			q.Result(row, nil)
		}
	case q.csv:
		if err := table.WriteCSV(q.Stdout); err != nil {
			return err
		}
	default:
		table.WriteText(q.Stdout)
	}
	return q.finish(table.Totals(), coverage, damage)
}
