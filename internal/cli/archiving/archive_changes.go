package archiving

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

func archiveChangesCommand() *cli.Command {
	return archiveSubcommand(cmdutil.Command{
		Name:  "changes",
		Usage: "list the findings, gaps, unresolved copies, forks and rollbacks that are new",
		About: "A finding that has only grown is not new, so each raises one alarm. With any --fail-on,\n" +
			"a new fork or rollback exits 3 too. A head file that is not there yet means the first\n" +
			"night. Run this before the `archive check` that moves the same head file on.",
		Examples: []string{
			"archive changes --archive evidence.db --since head.txt --fail-on findings,gaps,unresolved",
			"archive changes --archive evidence.db --since 2026-03-01 --principal urn:org:acme --csv",
		},
		Flags: questionFlags(
			cmdutil.TextFlag("since",
				"what is new after this `HEAD`, a digest or a file that holds one, or from this time of import"),
			inputs.FailOnFlag(),
			cmdutil.PathFlag("write-head", "write to this `FILE` the head from which the next run goes on"),
			printing.JUnitFlag(), cmdutil.ForceFlag(),
		),
		Required: []string{"since"},
		Run:      runArchiveChanges,
	})
}

// likeATime keeps a mistyped time from passing for a head file that is not there yet.
var likeATime = regexp.MustCompile(`(?i)^\s*(\d{1,4}[-/.]\d\d?([-/.]\d{1,4}([t ]\d.*)?)?|\d+[dhm]|yesterday|today)\s*$`)

// meansTime lets a head file keep a name such as 20260301T120000Z.
func meansTime(text string) bool {
	_, err := os.Lstat(text)
	return likeATime.MatchString(text) || err != nil && cmdutil.IsTime(text)
}

func readChangesSince(c *cmdutil.Call) (since types.Since, err error) {
	if !meansTime(c.String("since")) {
		since.Head, err = readSince(c)
		return since, err
	}
	since.Time, err = c.TimeValue("since")
	if since.Time.After(time.Now()) {
		return since, c.UsageError(
			"--since %s is in the future, so nothing could be new; a time without a zone is in UTC", c.String("since"))
	}
	return since, err
}

func runArchiveChanges(c *cmdutil.Call) error {
	failOn, err := inputs.ReadFailOn(c)
	if err != nil {
		return err
	}
	if err := checkWriteHead(c); err != nil {
		return err
	}
	run := &changesRun{failOn: failOn}
	err = printing.WithJUnit(c, []string{c.String("archive"), c.String("since"), c.String("write-head"), c.String("known")},
		func() ([]text.Case, error) {
			err := run.list(c)
			return run.cases, err
		})
	// An alarm that was not delivered must be raised again.
	delivered := c.Stdout.Err == nil && c.Raised() != cmdutil.ExitUnchecked
	if err != nil || run.head == "" || !delivered || !c.IsSet("write-head") {
		return err
	}
	if err := history.WriteHead(c.String("write-head"), run.head); err != nil {
		return fmt.Errorf("the head could not be recorded, so the next run will repeat these changes: %w", err)
	}
	return nil
}

// checkWriteHead lets nothing but a head be replaced.
func checkWriteHead(c *cmdutil.Call) error {
	if !c.IsSet("write-head") {
		return nil
	}
	if err := c.CheckOutput("write-head"); err != nil {
		return err
	}
	if _, err := os.Lstat(c.String("write-head")); err != nil {
		return nil
	}
	_, err := readHeadFile(c, c.String("write-head"))
	return err
}

type changesRun struct {
	failOn metrics.Selection
	cases  []text.Case
	head   string // "" unless the run is whole
}

func (r *changesRun) list(c *cmdutil.Call) error {
	since, err := readChangesSince(c)
	if err != nil {
		return err
	}
	q, err := readQuestion(c)
	if err != nil {
		return err
	}
	decisions, err := inputs.ReadDecisions(c)
	if err != nil {
		return err
	}
	return inputs.WithArchive(c, func(db *archive.Archive) error {
		rows := cmdutil.NewRows(c, withPublisher(c, db, archivereport.ChangeColumns))
		rows.PageRows = pageRows
		alarms := 0
		changed, damage := db.Changes(c.Ctx(), q.roots, q.filter, since, func(change types.Change) error {
			row := archivereport.ChangeRow{Change: change, Alarm: change.Alarms(r.failOn)}
			if row.Alarm {
				alarms++
				c.Raise(cmdutil.ExitFlagged)
			}
			if c.IsSet("junit") {
				r.cases = append(r.cases, row.Case())
			}
			return rows.Print(row)
		}, decisions...)
		if !hasAnswer(damage) {
			return damage
		}
		rows.Flush()
		r.head = changed.NextHead()
		totals := archivereport.ChangeTotals(changed, rows.Count, alarms)
		r.cases = append(r.cases, totalCase(c, totals, changed.Coverage, damage))
		return q.finish(totals, changed.Coverage, damage)
	})
}

func totalCase(c *cmdutil.Call, totals string, coverage types.Coverage, damage error) text.Case {
	name := "archive " + c.String("archive")
	if damage != nil {
		return text.Case{Name: name, Error: damage.Error()}
	}
	lines := slices.Concat(archivereport.Unknowns(coverage), archivereport.Caveats(coverage), text.Lines{totals})
	lines.AddIf(!coverage.TrustChecked, "trust was not looked at")
	return text.Case{Name: name, Output: strings.Join(lines, "\n")}
}
