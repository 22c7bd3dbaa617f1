package archiving

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
)

func archiveSummaryCommand() *cli.Command {
	return archiveReader(frame.Command{
		Name:     "summary",
		Usage:    "give one row an agreement, from its newest snapshot, and totals",
		About:    "The figures are those recorded at import; `archive check` verifies them. Each agreement\ncounts by its newest snapshot that the trust file accepts.",
		Examples: []string{"archive summary --archive evidence.db --verdict exceeded,unaccounted", "archive summary --archive evidence.db --csv"},
		Flags: []cli.Flag{
			frame.TrustFlag(), frame.TextFlag("origin", "only the agreements of this `ORIGIN`"), frame.TextFlag("client", "only the agreements of the client with this `ID`"),
			frame.TextFlag("verdict", "only these comma-separated retention `VERDICTS`: "+strings.Join(archivereport.RetentionVerdicts, ", ")),
			frame.SwitchFlag("csv", "print the rows as CSV, without totals"),
		},
	}, runArchiveSummary)
}

// summaryFilter reports whether the flags let an agreement through.
func summaryFilter(c *frame.Call) (func(archive.Agreement) bool, error) {
	var origin string
	if c.IsSet("origin") {
		parsed, err := c.OriginOf(c.String("origin"))
		if origin = string(parsed); err != nil {
			return nil, err
		}
	}
	verdicts := archivereport.RetentionVerdicts
	if c.IsSet("verdict") {
		verdicts = strings.Split(strings.ReplaceAll(c.String("verdict"), " ", ""), ",")
	}
	for _, verdict := range verdicts {
		if !slices.Contains(archivereport.RetentionVerdicts, verdict) {
			return nil, c.UsageError("--verdict has no value %q; the values are %s", verdict, strings.Join(archivereport.RetentionVerdicts, ", "))
		}
	}
	return func(a archive.Agreement) bool {
		return a.Origin == cmp.Or(origin, a.Origin) && a.ClientID == cmp.Or(c.String("client"), a.ClientID) && slices.Contains(verdicts, archivereport.RetentionVerdict(a.Snapshot))
	}, nil
}

func runArchiveSummary(c *frame.Call, db *archive.Archive) error {
	if c.Bool("csv") && c.JSON {
		return c.UsageError("give either --csv or --json")
	}
	wanted, err := summaryFilter(c)
	if err != nil {
		return err
	}
	roots, err := listingRoots(c)
	if err != nil {
		return err
	}
	agreements, damage := db.Agreements(c.Ctx(), roots)
	if damage != nil && (!frame.IsFaults(damage) || len(agreements) == 0 && !c.Bool("csv")) {
		return damage
	}
	client := c.String("client")
	if c.IsSet("client") && damage == nil && !slices.ContainsFunc(agreements, func(a archive.Agreement) bool { return a.ClientID == client }) {
		c.Warn("warning: the archive knows no client %q, so this says nothing of it; `archive summary` shows those that it knows", client)
	}
	summary := archivereport.NewSummary(slices.DeleteFunc(agreements, func(a archive.Agreement) bool { return !wanted(a) }), time.Now())
	switch {
	case c.JSON:
		for _, row := range summary.Rows {
			c.Result(row, nil)
		}
		c.Warn("%s", summary.Totals())
	case c.Bool("csv"):
		if c.Judge(damage); damage != nil { // a list of faults is no CSV
			c.Warn("the rows may be incomplete: %v; run `archive check`", damage)
		}
		return summary.WriteCSV(c.Stdout)
	default:
		summary.WriteText(c.Stdout)
	}
	return damage
}
