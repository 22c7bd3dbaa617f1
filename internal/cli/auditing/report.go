package auditing

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func ReportCommand() *cli.Command {
	return frame.Command{
		Name:     "report",
		Usage:    "verify a bundle, and write an HTML report to hand on",
		Operands: "BUNDLE",
		About:    "The report is one file that needs no network or script, and prints well.\nAn invalid bundle gets a report of its faults, and exits 1.",
		Examples: []string{"report march.odexa.tar.zst --out march.html"},
		Flags: []cli.Flag{
			frame.TrustFlag(), frame.TextFlag("out", "the HTML `FILE` to write"), inputs.KeptFlag(),
			inputs.StampFlag(), inputs.StampedWithinFlag(), frame.ForceFlag(), inputs.ReferenceFlag(),
		},
		Required: []string{"out"},
		Run:      runReport,
	}.Build()
}

func runReport(c *frame.Call) error {
	name := c.Args().First()
	if err := c.CheckNewOutput("out", name, inputs.StampPath(name)); err != nil {
		return err
	}
	k, err := inputs.NewChecker(c, inputs.Operand{Name: name})
	if err != nil {
		return err
	}
	evidence, err := k.Check(c.Ctx(), name)
	if faults, invalid := errors.AsType[verify.Faults](err); invalid {
		run := describeRun(k, name, describeInput(report.BundleInput, name))
		return writeReport(c, report.Verdict{}, faults, func(w io.Writer) error { return report.FaultsPage(w, run, faults) })
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	measured, err := metrics.Measure(evidence, time.Time{})
	if err != nil {
		return err
	}
	verdict := k.Verdict(name, evidence, measured.Figures)
	return writeReport(c, verdict, nil, func(w io.Writer) error { return report.Page(w, describeRun(k, name), measured) })
}

// writeReport writes the page to --out, and prints the verdict or the faults.
func writeReport(c *frame.Call, verdict report.Verdict, faults error, page func(io.Writer) error) error {
	if err := files.Write(c.String("out"), c.OutputMode(), page); err != nil {
		c.Judge(faults) // a fault outranks the failed write
		return frame.OfferForce(err)
	}
	inputs.PrintVerdict(c, c.Args().First(), verdict, faults)
	if !c.JSON {
		c.Printf("wrote %s\n", report.Plain(c.String("out")))
	}
	return nil
}

func describeRun(k *inputs.Checker, name string, read ...report.Input) report.Run {
	read = append(read, describeInput(report.TrustInput, k.TrustPath()))
	for _, path := range k.Paths("kept") {
		read = append(read, describeInput(report.KeptInput, path))
	}
	for _, path := range k.StampPaths(name) {
		read = append(read, describeInput(report.StampInput, path))
	}
	return report.NewRun(k.App.Version, name, read...)
}

func describeInput(role, name string) report.Input {
	input := report.Input{Role: role, Name: name}
	if inputs.IsStream(name) {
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
