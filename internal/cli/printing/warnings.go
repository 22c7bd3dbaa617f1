package printing

import (
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// WarnOfUnknown keeps a mistyped filter from passing for a clean answer.
func WarnOfUnknown(c *cmdutil.Call, coverage types.Coverage) {
	c.WarnLines("warning: ", archivereport.Unknowns(coverage))
}

// FailOnLines returns a line for each kind that --fail-on names and the counts have.
func FailOnLines(failOn metrics.Selection, counts metrics.Counts) (lines []string) {
	for _, alarm := range failOn.Among(counts) {
		lines = append(lines, "--fail-on: "+text.Count(alarm.Count, alarm.Kind+" "+alarm.Class))
	}
	return lines
}

// FailUnusedKept fails a run in which no record of --kept meets a condition. It
// returns the failure as a verdict, for JUnit.
func FailUnusedKept(c *cmdutil.Call, condition string) *report.Verdict {
	message := fmt.Sprintf("no record in --kept %s %s, so omissions were not checked; "+
		"see that it is the right file, and not empty",
		strings.Join(c.StringSlice("kept"), " or "), condition)
	c.Warn("%s", message)
	c.Raise(cmdutil.ExitUnchecked)
	return &report.Verdict{Bundle: "kept records", Error: &message}
}

// RequireKeptOfCases is [FailUnusedKept] if no kept record applied, and no filter can be why.
func RequireKeptOfCases(c *cmdutil.Call, found types.Cases, filter types.Filter) {
	if found.Kept != nil && !found.Kept.Applied() && filter.IsZero() {
		FailUnusedKept(c, "is of a trusted service")
	}
}
