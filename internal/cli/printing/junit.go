package printing

import (
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// JUnitFlag goes with cmdutil.ForceFlag.
func JUnitFlag() cli.Flag {
	return cmdutil.PathFlag("junit", "also write the results to this `FILE` as JUnit XML")
}

// WithJUnit runs check, and writes its cases to --junit if that is given. An
// error that ends the run becomes a case, so that the file is never all green
// when the exit code is not. read has the files that --junit must not name.
func WithJUnit(c *cmdutil.Call, read []string, check func() ([]text.Case, error)) error {
	if !c.IsSet("junit") {
		_, err := check()
		return err
	}
	if err := c.CheckNewOutput("junit", read...); err != nil {
		return err
	}
	cases, err := check()
	if err != nil && !slices.ContainsFunc(cases, func(c text.Case) bool { return c.Error == err.Error() }) {
		cases = append(cases, text.Case{Name: c.Command.HelpName, Error: err.Error()})
	}
	writeErr := files.Write(c.String("junit"), c.OutputMode(), func(w io.Writer) error {
		return text.JUnit(w, c.Command.HelpName, cases)
	})
	if writeErr != nil {
		c.Warn("%v", cmdutil.OfferForce(writeErr))
		c.Raise(cmdutil.ExitUnchecked)
	}
	return err
}
