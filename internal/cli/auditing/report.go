package auditing

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func ReportCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "report",
		Usage:    "write an HTML report to hand on, of a bundle or of a whole archive",
		Operands: "[BUNDLE]",
		About: "The report is one file that needs no network or script, and prints well.\n" +
			"An invalid bundle gets a report of its faults, and exits 1.\n" +
			"In an archive, an agreement counts by its newest snapshot that the trust file accepts.\n" +
			"--archive alone gives the page of the whole portfolio, which the filters narrow.",
		Examples: []string{
			"report march.odexa.tar.zst --out march.html", "report --archive evidence.db --out portfolio.html",
			"report --archive evidence.db --agreement agreement-1 --out agreement-1.html",
		},
		Flags: append([]cli.Flag{
			cmdutil.TrustFlag(), cmdutil.PathFlag("out", "the HTML `FILE` to write"), inputs.KeptFlag(),
			inputs.ArchiveFlag(), cmdutil.TextFlag("agreement", "with --archive, the agreement's `ID`"),
			inputs.SnapshotFlag(), inputs.KnownFlag(),
			inputs.StampFlag(), inputs.StampedWithinFlag(), cmdutil.ForceFlag(), inputs.ReferenceFlag(),
		}, inputs.FilterFlags()...),
		Required: []string{"out"},
		Run:      runReport,
	}.Build()
}

func runReport(c *cmdutil.Call) error {
	ofOne := c.Args().Present() || c.IsSet("agreement") || c.IsSet("snapshot")
	filters := typedFlags(c, inputs.FilterFlags())
	if c.IsSet("agreement") { // these come first, and help to name it
		filters = filters[len(typedFlags(c, inputs.ServiceFlags())):]
	}
	switch {
	case ofOne && len(filters) > 0:
		return c.UsageError("%s narrows the page of a whole archive, "+
			"and does not go with one bundle, agreement or snapshot", filters[0])
	case c.Args().Present() && c.Typed("known"):
		return c.UsageError("--known is for an archive, and does not go with a BUNDLE")
	case c.Args().Present() && (inputs.NamesArchive(c) || c.IsSet("agreement")):
		return c.UsageError("give either a BUNDLE or --archive")
	case c.Args().Present():
		return reportBundle(c, c.Args().First())
	case c.String("archive") == "":
		return c.UsageError("BUNDLE is missing, or else --archive")
	case !ofOne:
		return reportPortfolio(c)
	}
	return reportArchived(c)
}

func reportBundle(c *cmdutil.Call, name string) error {
	if err := c.CheckNewOutput("out", name, inbox.StampPath(name)); err != nil {
		return err
	}
	k, err := inputs.NewChecker(c, inputs.Operand{Name: name})
	if err != nil {
		return err
	}
	read := describeInputs(k, k.StampPaths(name))
	evidence, err := k.Check(c.Ctx(), name)
	if faults, invalid := errors.AsType[verify.Faults](err); invalid {
		read = slices.Insert(read, 0, describeInput(report.BundleInput, name))
		return reportFaults(c, report.NewRun(c.App.Version, name, read...), faults)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return reportEvidence(k, report.NewRun(c.App.Version, name, read...), evidence)
}

func reportArchived(c *cmdutil.Call) error {
	if err := c.CheckNewOutput("out", c.String("archive")); err != nil {
		return err
	}
	k, picked, err := pickArchived(c)
	if err != nil {
		return err
	}
	read := slices.Insert(describeInputs(k, k.Paths("stamp")), 0,
		report.Input{Role: report.ArchiveInput, Name: c.String("archive")})
	flags := append(typedFlags(c, inputs.ServiceFlags()), "--"+picked.Flag+"="+c.String(picked.Flag))
	run := report.NewRunOf(c.App.Version, picked.Name, read, flags...)
	if picked.Evidence == nil {
		return reportFaults(c, run, picked.Faults)
	}
	run.Doubts = picked.Doubts
	return reportEvidence(k, run, picked.Evidence)
}

func reportFaults(c *cmdutil.Call, run report.Run, faults verify.Faults) error {
	return writeReport(c, run.Bundle, report.Verdict{}, faults, func(w io.Writer) error {
		return report.FaultsPage(w, run, faults)
	})
}

func reportEvidence(k *inputs.Checker, run report.Run, evidence *verify.Evidence) error {
	measured, err := metrics.Measure(evidence, time.Time{})
	if err != nil {
		return err
	}
	verdict := k.Verdict(run.Bundle, evidence, measured.Figures)
	verdict.SetDoubts(run.Doubts)
	return writeReport(k.Call, run.Bundle, verdict, nil, func(w io.Writer) error {
		return report.Page(w, run, measured)
	})
}

// writeReport writes the page to --out, and prints the verdict or the faults.
func writeReport(c *cmdutil.Call, name string, verdict report.Verdict, faults error, page func(io.Writer) error) error {
	if err := files.Write(c.String("out"), c.OutputMode(), page); err != nil {
		c.Judge(faults) // a fault outranks the failed write
		return cmdutil.OfferForce(err)
	}
	printing.PrintVerdict(c, name, verdict, faults)
	if !c.JSON {
		c.Printf("wrote %s\n", text.Plain(c.String("out")))
	}
	return nil
}

func describeInputs(k *inputs.Checker, stamps []string) []report.Input {
	read := []report.Input{describeInput(report.TrustInput, k.TrustPath())}
	for _, path := range k.Paths("kept") {
		read = append(read, describeInput(report.KeptInput, path))
	}
	for _, path := range stamps {
		read = append(read, describeInput(report.StampInput, path))
	}
	return read
}

func describeInput(role, name string) report.Input {
	input := report.Input{Role: role, Name: name}
	if inputs.IsStream(name) {
		return input
	}
	file := packsums.File{Open: func() (io.ReadCloser, error) { return os.Open(name) }}
	if digest, err := file.Digest(); err == nil {
		input.Digest = &digest
	}
	return input
}
