package archiving

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func archiveSummaryCommand() *cli.Command {
	return archiveReader(cmdutil.Command{
		Name:  "summary",
		Usage: "give one row an agreement, or a company, publisher, month or other group, and totals",
		About: "The figures are those recorded at import; `archive check` verifies them. Each agreement\n" +
			"counts by its newest snapshot that the trust file accepts. With --by, copies go by\n" +
			"the time of their acquisition, and the rest by that of the receipt.",
		Examples: []string{
			"archive summary --archive evidence.db --by principal",
			"archive summary --archive evidence.db --by principal,month --from 2026-01 --csv",
			"archive summary --archive evidence.db --verdict exceeded,unaccounted",
		},
		Flags: questionFlags(cmdutil.ListFlag("by",
			"group by these comma-separated `KEYS`: "+inputs.JoinNames(types.Dimensions()))),
	}, runArchiveSummary)
}

func runArchiveSummary(c *cmdutil.Call, db *archive.Archive) error {
	by, err := inputs.Names(c, "by", types.Dimensions())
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
		cmdutil.PrintRows(c, archivereport.GroupColumns(by, grouped.Total), grouped.Groups)
		return q.finish(archivereport.GroupTotals(grouped.Total), grouped.Coverage, damage)
	}
	found, damage := db.Summary(c.Ctx(), q.roots, q.filter)
	if !hasAnswer(damage) {
		return damage
	}
	summary := archivereport.NewSummary(found, time.Now())
	cmdutil.PrintRows(c, withPublisher(c, db, archivereport.SummaryColumns), summary.Rows)
	if !q.JSON && !q.csv {
		summary.WriteNotes(c.Stdout)
	}
	return q.finish(summary.Totals(), found.Coverage, damage)
}
