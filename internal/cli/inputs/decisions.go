package inputs

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

// KnownFlag is read by [ReadDecisions].
func KnownFlag() cli.Flag {
	return cmdutil.PathFlag("known", "the `FILE` of decisions, which close cases and discard agreements", "ODEXA_KNOWN")
}

// ReadDecisions returns nil without --known. A file that only the variable names need not be there yet.
func ReadDecisions(c *cmdutil.Call) ([]types.Decision, error) {
	if !c.Typed("known") {
		return ReadDecisionsIfAny(c)
	}
	return archive.ReadDecisions(c.String("known"))
}

// ReadDecisionsIfAny is [ReadDecisions] for a command that is run before the first decision is made.
func ReadDecisionsIfAny(c *cmdutil.Call) ([]types.Decision, error) {
	if c.String("known") == "" {
		return nil, nil
	}
	decisions, err := archive.ReadDecisions(c.String("known"))
	if errors.Is(err, fs.ErrNotExist) {
		c.Warn("warning: there is no %s yet, so nothing is decided", c.String("known"))
		return nil, nil
	}
	return decisions, err
}

// ReadDiscards is [ReadDecisions] for a command that needs no other decision, and so does not warn of a missing file.
func ReadDiscards(c *cmdutil.Call) ([]types.Decision, error) {
	if _, err := os.Stat(c.String("known")); errors.Is(err, fs.ErrNotExist) && !c.Typed("known") {
		return nil, nil
	}
	return ReadDecisions(c)
}

// ReadMaxAge returns 0 without --max-age.
func ReadMaxAge(c *cmdutil.Call) (time.Duration, error) {
	age, err := c.Period("max-age")
	if c.IsSet("max-age") && (err != nil || age == 0) {
		return 0, c.UsageError("--max-age %q is not a duration above zero; write 90m, 48h or 7d", c.String("max-age"))
	}
	return age, nil
}
