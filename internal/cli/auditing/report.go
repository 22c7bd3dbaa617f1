package auditing

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

func ReportCommand() *cli.Command {
	return frame.Command{
		Name:     "report",
		Usage:    "verify a bundle, and write an HTML report to hand on",
		Operands: "BUNDLE",
		About:    "The report is one file that needs no network or script, and prints well.\nAn invalid bundle gets a report of its faults, and exits 1.",
		Examples: []string{"report march.odexa.tar.zst --out march.html"},
		Flags:    []cli.Flag{frame.TrustFlag(), frame.TextFlag("out", "the HTML `FILE` to write"), inputs.KeptFlag(), frame.ForceFlag(), inputs.ReferenceFlag()},
		Required: []string{"out"},
		Run:      runReport,
	}.Build()
}

func runReport(c *frame.Call) error {
	name := c.Args().First()
	if err := c.CheckNewOutput("out", name); err != nil {
		return err
	}
	var verdict report.Verdict
	var write func(io.Writer) error
	evidence, err := verifyOne(c, name)
	if faults, invalid := errors.AsType[wire.Faults](err); invalid {
		// It has no snapshot id to be known by.
		write = func(w io.Writer) error {
			return report.FaultsPage(w, describeRun(c, describeInput("Bundle", name)), faults)
		}
	} else if err != nil {
		return err
	} else {
		measured, err := metrics.Measure(evidence, time.Time{})
		if err != nil {
			return err
		}
		verdict = report.ValidVerdict(name, evidence, measured.Figures)
		write = func(w io.Writer) error { return report.Page(w, describeRun(c), measured) }
	}
	if writeErr := files.Write(c.String("out"), c.OutputMode(), write); writeErr != nil {
		c.Judge(err) // a fault outranks the failed write
		return frame.OfferForce(writeErr)
	}
	inputs.PrintVerdict(c, name, verdict, err)
	if !c.JSON {
		c.Printf("wrote %s\n", report.Plain(c.String("out")))
	}
	return nil
}

func describeInput(role, name string) report.Input {
	input := report.Input{Role: role, Name: name}
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || name == frame.StdinName {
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

func describeRun(c *frame.Call, inputs ...report.Input) report.Run {
	short, _, _ := strings.Cut(c.App.Version, " ")
	run := report.Run{Tool: frame.Name + " " + short, Bundle: c.Args().First(), Inputs: append(inputs, describeInput("Trust file", c.TrustPath()))}
	// The output's name is fixed, so that the command gives this very page.
	words := []string{frame.Name, "report", "--trust", c.TrustPath()}
	if c.IsSet("kept") {
		words, run.Inputs = append(words, "--kept", c.String("kept")), append(run.Inputs, describeInput("Kept file", c.String("kept")))
	}
	words = append(words, "--out", "reproduced.html")
	if run.Bundle != frame.StdinName && strings.HasPrefix(run.Bundle, "-") {
		words = append(words, "--")
	}
	run.Command = shellescape.QuoteCommand(append(words, run.Bundle))
	return run
}
