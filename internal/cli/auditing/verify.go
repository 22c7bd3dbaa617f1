// Package auditing has the commands that work on a trust file and on single bundles.
package auditing

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func VerifyCommand() *cli.Command {
	return frame.Command{
		Name:     "verify",
		Usage:    "check bundles offline against your trust file",
		Operands: "BUNDLE...",
		About:    "BUNDLE is a file, an extracted folder, a folder of bundles, or - for standard input.\nA stamp beside it, BUNDLE.ers, is checked too.\nA valid bundle shows who signed what, not that their claims are true.",
		Examples: []string{"verify march.odexa.tar.zst", "verify inbox --fail-on unresolved,retention_exceeded"},
		Flags: []cli.Flag{
			frame.TrustFlag(), inputs.ProfileFlag(), inputs.KeptFlag(), inputs.StampFlag(), inputs.StampedWithinFlag(),
			frame.ListFlag("previous", "another `BUNDLE` of the agreement, which may repeat; a fork or a rollback against one exits 3"),
			inputs.FailOnFlag(), inputs.JUnitFlag(), frame.ForceFlag(), inputs.ReferenceFlag(),
		},
		Run: runVerify,
	}.Build()
}

func runVerify(c *frame.Call) error {
	kinds, err := inputs.ReadFailOn(c)
	if err != nil {
		return err
	}
	if err := inputs.CheckFlags(c); err != nil {
		return err
	}
	operands, err := inputs.BundleOperands(c)
	if err != nil {
		return err
	}
	read := c.Paths("previous")
	for _, next := range operands {
		read = append(read, next.Name, inputs.StampPath(next.Name))
	}
	return inputs.WithJUnit(c, read, func() (cases []report.Case, err error) {
		verdicts, err := verifyEach(c, operands, kinds)
		for _, verdict := range verdicts {
			cases = append(cases, verdict.Case())
		}
		return cases, err
	})
}

func verifyEach(c *frame.Call, operands []inputs.Operand, kinds inputs.FailOn) ([]report.Verdict, error) {
	k, err := inputs.NewChecker(c, operands...)
	if err != nil {
		var unchecked []report.Verdict
		for _, next := range operands {
			unchecked = append(unchecked, report.Verdict{Bundle: next.Name, Error: new(err.Error())})
		}
		return unchecked, inputs.FailEach(c, operands, err)
	}
	previous, failed := verifyPrevious(k)
	verdicts, err := inputs.EachBundle(c, operands, func(ctx context.Context, name string) (report.Verdict, error) {
		evidence, err := k.Check(ctx, name)
		if err != nil {
			return report.Verdict{}, err
		}
		figures, err := metrics.Of(evidence, time.Time{})
		if err != nil {
			return report.Verdict{}, err
		}
		verdict := k.Verdict(name, evidence, figures)
		verdict.Flags = append(verdict.Flags, kinds.Flags(figures)...)
		err = compareWith(previous, evidence, &verdict)
		return verdict, err
	})
	return append(failed, verdicts...), err
}

// previousBundle is one --previous that verified.
type previousBundle struct {
	name     string
	evidence *verify.Evidence
}

// verifyPrevious verifies each --previous. It prints and returns the verdicts
// of those that fail.
func verifyPrevious(k *inputs.Checker) (previous []previousBundle, failed []report.Verdict) {
	for _, name := range k.Paths("previous") {
		evidence, err := k.CheckPrevious(name)
		if err != nil {
			failed = append(failed, inputs.PrintVerdict(k.Call, name, report.Verdict{}, err))
			k.Warn("--previous %s did not verify, so no history was compared with it", name)
			continue
		}
		previous = append(previous, previousBundle{name, evidence})
	}
	return previous, failed
}

// compareWith goes on past an unrelated bundle, so that it hides no fork.
func compareWith(previous []previousBundle, evidence *verify.Evidence, verdict *report.Verdict) (failure error) {
	for _, other := range previous {
		history, err := verify.Compare(evidence, other.evidence)
		if err != nil {
			failure = fmt.Errorf("it cannot be compared with --previous %s: %w", other.name, err)
			continue
		}
		verdict.AddHistory(other.name, history)
	}
	return failure
}
