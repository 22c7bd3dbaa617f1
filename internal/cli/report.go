package cli

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

func reportCommand() *cli.Command {
	return command{
		name:     "report",
		usage:    "verify a bundle, and write an HTML report to hand on",
		operands: "BUNDLE",
		about:    "The report is one file that needs no network or script, and prints well.\nAn invalid bundle gets a report of its faults, and exits 1.",
		examples: []string{"report march.odexa.tar.zst --out march.html"},
		flags:    []cli.Flag{trustFlag(), textFlag("out", "the HTML `FILE` to write"), keptFlag(), forceFlag(), referenceFlag()},
		required: []string{"out"},
		run:      runReport,
	}.build()
}

func runReport(c *call) error {
	name := c.Args().First()
	if err := c.checkNewOutput("out", name); err != nil {
		return err
	}
	var verdict report.Verdict
	var write func(io.Writer) error
	evidence, err := c.verifyOne(name)
	if faults, invalid := errors.AsType[wire.Faults](err); invalid {
		// It has no snapshot id to be known by.
		write = func(w io.Writer) error {
			return report.FaultsPage(w, c.describeRun(describeInput("Bundle", name)), faults)
		}
	} else if err != nil {
		return err
	} else {
		figures, err := metrics.Of(evidence, time.Time{})
		if err != nil {
			return err
		}
		verdict = report.ValidVerdict(name, evidence, figures)
		write = func(w io.Writer) error { return report.Page(w, c.describeRun(), evidence, figures) }
	}
	if writeErr := files.Write(c.String("out"), c.outputMode(), write); writeErr != nil {
		c.judge(err) // a fault outranks the failed write
		return offerForce(writeErr)
	}
	c.printVerdict(name, verdict, err)
	if !c.json {
		c.printf("wrote %s\n", report.Plain(c.String("out")))
	}
	return nil
}

func describeInput(role, name string) report.Input {
	input := report.Input{Role: role, Name: name}
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || name == stdinName {
		return input
	}
	file, err := os.Open(name)
	if err != nil {
		return input
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err == nil {
		input.Digest = new(wire.Digest(hash.Sum(nil)))
	}
	return input
}

func (c *call) describeRun(inputs ...report.Input) report.Run {
	short, _, _ := strings.Cut(version(), " ")
	run := report.Run{Tool: program + " " + short, Bundle: c.Args().First(), Inputs: append(inputs, describeInput("Trust file", c.trustPath()))}
	// The output's name is fixed, so that the command gives this very page.
	words := []string{program, "report", "--trust", c.trustPath()}
	if c.IsSet("kept") {
		words, run.Inputs = append(words, "--kept", c.String("kept")), append(run.Inputs, describeInput("Kept file", c.String("kept")))
	}
	words = append(words, "--out", "reproduced.html")
	if run.Bundle != stdinName && strings.HasPrefix(run.Bundle, "-") {
		words = append(words, "--")
	}
	run.Command = shellescape.QuoteCommand(append(words, run.Bundle))
	return run
}
