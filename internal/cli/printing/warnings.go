package printing

import (
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// TellOfStamps warns of the stamps that were skipped, and applies --stamped-within. It is
// for a command that prints no verdict.
func TellOfStamps(c *cmdutil.Call, name string, evidence *verify.Evidence) error {
	late, err := inputs.LateStamp(c, evidence)
	if err != nil {
		return err
	}
	for _, warning := range report.DatingOf(evidence).Warnings {
		c.Warn("warning: %s: %s", name, warning)
	}
	for _, line := range late {
		c.Warn("%s: %s", name, line)
		c.Raise(cmdutil.ExitFlagged)
	}
	return nil
}

// WarnOfUnknown keeps a mistyped filter from passing for a clean answer.
func WarnOfUnknown(c *cmdutil.Call, coverage types.Coverage) {
	for _, line := range archivereport.Unknowns(coverage) {
		c.Warn("warning: %s", line)
	}
}

// FailOnLines returns a line for each kind that --fail-on names and the counts have.
func FailOnLines(failOn metrics.Selection, counts metrics.Counts) (lines []string) {
	for _, alarm := range failOn.Among(counts) {
		lines = append(lines, "--fail-on: "+text.Count(alarm.Count, alarm.Kind+" "+alarm.Class))
	}
	return lines
}
