package printing

import (
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// FailUnusedKept fails a run in which no record of --kept meets a condition. It
// returns the failure as a verdict, for JUnit.
func FailUnusedKept(c *cmdutil.Call, condition string) *report.Verdict {
	text := fmt.Sprintf("no record in --kept %s %s, so omissions were not checked; "+
		"see that it is the right file, and not empty",
		strings.Join(c.StringSlice("kept"), " or "), condition)
	c.Warn("%s", text)
	c.Raise(cmdutil.ExitUnchecked)
	return &report.Verdict{Bundle: "kept records", Error: &text}
}
