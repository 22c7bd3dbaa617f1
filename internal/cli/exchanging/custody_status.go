package exchanging

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func custodyStatusCommand() *cli.Command {
	return inCustody(frame.Command{
		Name:     "status",
		Usage:    "list the copies, the reports that wait, and what blocks new copies",
		Operands: "FOLDER",
		About:    "It exits 3 if new copies are blocked, or any copy was kept past its deadline or removed\nwith no end report.",
		Examples: []string{"custody status deal" + custodyIdentity},
	}, func(c *frame.Call, executor *custody.Executor) error {
		status, err := executor.Status()
		if err != nil {
			return err
		}
		if len(status.Blocked) > 0 || slices.ContainsFunc(status.Copies, func(one custody.Copy) bool { return one.RetentionOverdue || one.EndMissing }) {
			c.Raise(frame.ExitFlagged)
		}
		c.Result(status, func(w io.Writer) { printCustody(w, status) })
		return nil
	})
}

func printCustody(w io.Writer, status custody.Status) {
	for _, one := range status.Copies {
		fmt.Fprintln(w, report.Plain(copyLine(one)))
	}
	reports := status.Reports
	fmt.Fprintf(w, "%s; reports: %d acknowledged (%d late), %d pending (%d overdue)\n",
		report.Count(len(status.Copies), "copy"), reports.Acknowledged, reports.Late, reports.Pending, reports.Overdue)
	for _, reason := range status.Blocked {
		fmt.Fprintf(w, "BLOCKED %s: %s\n", reason, unblocking[reason])
	}
	for _, name := range status.UnknownFiles {
		fmt.Fprintln(w, "UNKNOWN", report.Plain(name))
	}
}

var unblocking = map[string]string{
	"uncertain_custody":  "run `" + frame.Name + " custody settle` on each uncertain copy",
	"reports_overdue":    "run `" + frame.Name + " custody flush`",
	"unknown_files":      "nothing deletes a file that the journal does not know; take each out of the folder",
	"reports_late":       "a late report stays late, so make a new agreement for new copies",
	"checkpoints_missed": "a missed day stays missed, so make a new agreement for new copies",
}

func printCopy(c *frame.Call, one custody.Copy) { c.Resultf(one, "%s", copyLine(one)) }

func copyLine(one custody.Copy) string {
	facts := []string{report.Count(one.Bytes, "byte") + " (" + string(one.Medium) + ")", "deadline " + one.Deadline.Format(time.RFC3339)}
	add := func(applies bool, fact string) {
		if applies {
			facts = append(facts, fact)
		}
	}
	add(one.ParentID != "", "copied from "+one.ParentID)
	add(one.State == custody.Ended, "ended "+one.EndedAt.Format(time.RFC3339))
	add(one.Doubt != "", string(one.Doubt))
	add(one.Doubt == custody.FileLinked, "delete its other name yourself")
	add(one.State == custody.Settled && !one.EndMissing, "never reported")
	add(one.EndMissing, "END MISSING")
	add(one.MissedCheckpoints > 0, report.Count(one.MissedCheckpoints, "missed checkpoint"))
	add(one.RetentionOverdue, "RETENTION OVERDUE")
	return fmt.Sprintf("%s %-9s %s", one.ID, one.State, strings.Join(facts, ", "))
}
