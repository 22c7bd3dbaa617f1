package cli

import (
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// junitFlag goes with forceFlag.
func junitFlag() cli.Flag {
	return textFlag("junit", "also write the results to this `FILE` as JUnit XML")
}

// withJUnit runs check, and writes its cases to --junit if that is given. An
// error that ends the run becomes a case, so that the file is never all green
// when the exit code is not. inputs are files that --junit must not name.
func (c *call) withJUnit(inputs []string, check func() ([]report.Case, error)) error {
	if !c.IsSet("junit") {
		_, err := check()
		return err
	}
	if err := c.checkNewOutput("junit", inputs...); err != nil {
		return err
	}
	cases, err := check()
	if err != nil && !slices.ContainsFunc(cases, func(c report.Case) bool { return c.Error == err.Error() }) {
		cases = append(cases, report.Case{Name: c.Command.HelpName, Error: err.Error()})
	}
	writeErr := files.Write(c.String("junit"), c.outputMode(), func(w io.Writer) error { return report.JUnit(w, c.Command.HelpName, cases) })
	if writeErr != nil {
		c.warn("%v", offerForce(writeErr))
		c.raise(exitUnchecked)
	}
	return err
}

// checkNewOutput refuses before the work an output that would be refused after it.
func (c *call) checkNewOutput(flag string, inputs ...string) error {
	if err := c.checkOutput(flag, append(inputs, c.trustPath(), c.String("kept"))...); err != nil {
		return err
	}
	if _, err := os.Lstat(c.String(flag)); err == nil && !c.Bool("force") {
		return offerForce(&files.ExistsError{Path: c.String(flag)})
	}
	return nil
}
