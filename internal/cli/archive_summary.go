package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func archiveSummaryCommand() *cli.Command {
	return archiveReader(command{
		name:     "summary",
		usage:    "give one row an agreement, from its newest snapshot, and totals",
		about:    "The figures are those recorded at import; `archive check` verifies them. The trust\nfile says only which parties are pinned.",
		examples: []string{"archive summary --archive evidence.db --verdict exceeded,unaccounted", "archive summary --archive evidence.db --csv"},
		flags: []cli.Flag{
			trustFlag(), textFlag("origin", "only the agreements of this `ORIGIN`"), textFlag("client", "only the agreements of the client with this `ID`"),
			textFlag("verdict", "only these comma-separated retention `VERDICTS`: "+strings.Join(report.RetentionVerdicts, ", ")),
			switchFlag("csv", "print the rows as CSV, without totals"),
		},
	}, runArchiveSummary)
}

// summaryFilter reports whether the flags let an agreement through.
func (c *call) summaryFilter() (func(archive.Agreement) bool, error) {
	var origin string
	if c.IsSet("origin") {
		parsed, err := c.originOf(c.String("origin"))
		if origin = string(parsed); err != nil {
			return nil, err
		}
	}
	verdicts := report.RetentionVerdicts
	if c.IsSet("verdict") {
		verdicts = strings.Split(strings.ReplaceAll(c.String("verdict"), " ", ""), ",")
	}
	for _, verdict := range verdicts {
		if !slices.Contains(report.RetentionVerdicts, verdict) {
			return nil, c.usageError("--verdict has no value %q; the values are %s", verdict, strings.Join(report.RetentionVerdicts, ", "))
		}
	}
	return func(a archive.Agreement) bool {
		return a.Origin == cmp.Or(origin, a.Origin) && a.ClientID == cmp.Or(c.String("client"), a.ClientID) && slices.Contains(verdicts, report.RetentionVerdict(a.Snapshot))
	}, nil
}

func runArchiveSummary(c *call, db *archive.Archive) error {
	if c.Bool("csv") && c.json {
		return c.usageError("give either --csv or --json")
	}
	wanted, err := c.summaryFilter()
	if err != nil {
		return err
	}
	roots, err := c.roots()
	if errors.Is(err, fs.ErrNotExist) && !c.IsSet("trust") {
		c.warn("warning: there is no %s, so no party is shown as pinned", c.trustPath())
	} else if err != nil {
		return err
	}
	agreements, damage := db.Agreements(c.ctx(), roots)
	if damage != nil && (!isFaults(damage) || len(agreements) == 0 && !c.Bool("csv")) {
		return damage
	}
	summary := report.NewSummary(slices.DeleteFunc(agreements, func(a archive.Agreement) bool { return !wanted(a) }), time.Now())
	switch {
	case c.json:
		for _, row := range summary.Rows {
			c.result(row, nil)
		}
		c.warn("%s", summary.Totals())
	case c.Bool("csv"):
		if c.judge(damage); damage != nil { // a list of faults is no CSV
			c.warn("the rows may be incomplete: %v; run `archive check`", damage)
		}
		return summary.WriteCSV(c.stdout)
	default:
		summary.WriteText(c.stdout)
	}
	return damage
}
