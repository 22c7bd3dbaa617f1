package exchanging

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

func custodyStatusCommand() *cli.Command {
	return asKeeper(cmdutil.Command{
		Name:     "status",
		Usage:    "list the copies, the reports that wait, and what blocks new copies",
		Operands: "FOLDER",
		About: "It exits 3 if new copies are blocked, a report is overdue, or any copy was kept past its\n" +
			"deadline or removed with no end report. FOLDER may be a workspace.",
		Examples: []string{"custody status deal" + custodyIdentity},
	}, func(k keeper) error {
		var all totals
		show := func(place custody.Place, status custody.Status) {
			if status.Flagged() {
				k.Raise(cmdutil.ExitFlagged)
			}
			all.add(status)
			placed := placedStatus{k.whereabouts(place), status}
			k.Result(placed, placed.print)
		}
		err := k.visitAll(visit{degraded: cmdutil.ExitUnchecked,
			use: func(place custody.Place, executor *custody.Executor) error {
				status, err := executor.Status()
				if err == nil {
					show(place, status)
				}
				return err
			},
			bare: func(place custody.Place) error {
				reports, err := custody.CountOutbox(place.Agreement, time.Now())
				if reports.Pending > 0 {
					show(place, custody.Status{Reports: reports})
				}
				return err
			}})
		if err == nil && k.inWorkspace && !k.JSON {
			all.print(k.Stdout)
		}
		return err
	})
}

func custodyFindCommand() *cli.Command {
	return asKeeper(cmdutil.Command{
		Name:     "find",
		Usage:    "list the copies of one URL in a workspace, newest first, with their folders",
		Operands: "WORKSPACE URL",
		Examples: []string{"custody find crawl https://news.example/articles/tides.txt --json" + custodyIdentity},
	}, func(k keeper) error {
		found, newest := 0, ""
		err := k.visitURL(visit{use: func(place custody.Place, executor *custody.Executor) error {
			status, err := executor.Status()
			for _, one := range slices.Backward(status.Copies) {
				k.Resultf(placedCopy{k.whereabouts(place), one}, "%s %s", place.Agreement, copyLine(one))
			}
			found += len(status.Copies)
			newest = cmp.Or(newest, place.Agreement)
			return err
		}})
		if err == nil && found == 0 && newest != "" {
			return fmt.Errorf("that URL has an agreement in %s, but has never had a copy", newest)
		}
		return err
	})
}

type placedStatus struct {
	whereabouts
	custody.Status
}

func (s placedStatus) print(w io.Writer) {
	line := func(words string) { fmt.Fprintln(w, text.Plain(s.before(words))) }
	for _, one := range s.Copies {
		line(copyLine(one))
	}
	if s.Folder == "" {
		totals{len(s.Copies), s.Reports}.print(w)
	}
	for _, reason := range s.Blocked {
		line("BLOCKED " + reason + ": " + unblocking[reason])
	}
	for _, block := range s.BlockedBy {
		line("  " + block.Reason + " is in " + block.Dir + ", under the same agreement")
	}
	for _, name := range s.UnknownFiles {
		line("UNKNOWN " + name)
	}
}

type totals struct {
	copies int
	custody.Reports
}

func (t *totals) add(status custody.Status) {
	t.copies += len(status.Copies)
	t.Acknowledged += status.Reports.Acknowledged
	t.Late += status.Reports.Late
	t.Pending += status.Reports.Pending
	t.Overdue += status.Reports.Overdue
}

func (t totals) print(w io.Writer) {
	fmt.Fprintf(w, "%s; reports: %d acknowledged (%d late), %d pending (%d overdue)\n",
		text.Count(t.copies, "copy"), t.Acknowledged, t.Late, t.Pending, t.Overdue)
}

var unblocking = map[string]string{
	"uncertain_custody": "run `" + cmdutil.Name + " custody settle` on each uncertain copy",
	"reports_overdue":   "run `" + cmdutil.Name + " custody flush`",
	"unknown_files": "only `" + cmdutil.Name +
		" custody purge` deletes a file that the journal does not know; take each out of the folder",
	"reports_late":       "a late report stays late, so make a new agreement for new copies",
	"checkpoints_missed": "a missed day stays missed, so make a new agreement for new copies",
}

func copyLine(one custody.Copy) string {
	medium := string(one.Medium)
	if one.Elsewhere {
		medium = "elsewhere"
	}
	facts := text.Lines{
		text.Count(one.Bytes, "byte") + " (" + medium + ")", "deadline " + one.Deadline.Format(time.RFC3339),
	}
	facts.AddIf(one.ParentID != "", "copied from %s", one.ParentID)
	facts.AddIf(one.State == custody.Ended, "ended %s", one.EndedAt.Format(time.RFC3339))
	facts.AddIf(one.Doubt != "", "%s", one.Doubt)
	facts.AddIf(one.Doubt == custody.FileLinked, "delete its other name yourself")
	facts.AddIf(one.State == custody.Settled && !one.EndMissing, "never reported")
	facts.AddIf(one.EndMissing, "END MISSING")
	facts.AddIf(one.MissedCheckpoints > 0, "%s", text.Count(one.MissedCheckpoints, "missed checkpoint"))
	facts.AddIf(one.RetentionOverdue, "RETENTION OVERDUE")
	return fmt.Sprintf("%s %-9s %s", one.ID, one.State, strings.Join(facts, ", "))
}
