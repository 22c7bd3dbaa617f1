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

// keptUse follows --kept through a run. One file may serve many bundles,
// so only the whole run can be judged.
type keptUse struct {
	given bool
	// mayApply is also true after a bundle that failed, which the records may be of.
	mayApply bool
}

func (u *keptUse) add(verdict *report.Verdict) {
	u.given = u.given || verdict.Kept != nil
	u.mayApply = u.mayApply || verdict.KeptApplied || !verdict.Valid
}

// check returns nil unless it fails the run.
func (u *keptUse) check(c *cmdutil.Call) *report.Verdict {
	if !u.given || u.mayApply {
		return nil
	}
	return FailUnusedKept(c, "is of an agreement that was verified")
}
