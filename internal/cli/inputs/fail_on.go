package inputs

import (
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// FailOnFlag is read by [ReadFailOn].
func FailOnFlag() cli.Flag {
	return cmdutil.ListFlag("fail-on",
		"exit 3 on these comma-separated `KINDS`: unresolved, findings, gaps, forks, or a kind of finding or gap")
}

// ReadFailOn joins the lists of every --fail-on.
func ReadFailOn(c *cmdutil.Call) (metrics.Selection, error) {
	selection, err := metrics.ParseSelection(c.StringSlice("fail-on")...)
	if err != nil {
		return nil, c.UsageError("--fail-on has %v", err)
	}
	return selection, nil
}
