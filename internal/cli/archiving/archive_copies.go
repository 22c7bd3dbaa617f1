package archiving

import (
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func archiveCopiesCommand() *cli.Command {
	return archiveReader(cmdutil.Command{
		Name:  "copies",
		Usage: "give one row for each copy of content that an agent reported",
		About: "Each agreement counts by its newest snapshot that the trust file accepts. A copy with\n" +
			"no end was kept at least as long as it shows. --over with --overdue lists both sorts.",
		Examples: []string{"archive copies --archive evidence.db --over --principal urn:org:acme --csv"},
		Flags: questionFlags(
			cmdutil.SwitchFlag("over", "only copies that were reported after their deadline"),
			cmdutil.SwitchFlag("overdue", "only copies whose deletion should have been reported, and is not"),
		),
	}, runArchiveCopies)
}

func runArchiveCopies(c *cmdutil.Call, db *archive.Archive) error {
	q, err := readQuestion(c)
	if err != nil {
		return err
	}
	q.filter.Over, q.filter.Overdue = c.Bool("over"), c.Bool("overdue")
	rows := cmdutil.NewRows(c, withPublisher(c, db, archivereport.CopyColumns))
	rows.PageRows = pageRows
	total, coverage, damage := db.EachCopy(c.Ctx(), q.roots, q.filter, rows.Print)
	if !hasAnswer(damage) {
		return damage
	}
	rows.Flush()
	// The totals are of every copy that the filter lets through, listed or not.
	return q.finish(archivereport.GroupTotals(total)+"; "+text.Count(rows.Count, "copy")+" listed", coverage, damage)
}
