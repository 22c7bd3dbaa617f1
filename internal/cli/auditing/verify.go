// Package auditing has the commands that work on a trust file and on single bundles.
package auditing

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func VerifyCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "verify",
		Usage:    "check bundles offline against your trust file",
		Operands: "BUNDLE...",
		About: "BUNDLE is a file, an extracted folder, a folder of bundles with its subfolders, " +
			"or - for standard input.\n" +
			"A stamp beside it, BUNDLE.ers, is checked too.\n" +
			"A pack, as a folder or a zip, is also held against its SHA256SUMS; any difference exits 1.\n" +
			"Snapshots of one agreement are compared with each other; a fork or a rollback exits 3.\n" +
			"A valid bundle shows who signed what, not that their claims are true.",
		Examples: []string{"verify march.odexa.tar.zst", "verify inbox --fail-on unresolved,retention_exceeded"},
		Flags: []cli.Flag{
			cmdutil.TrustFlag(), inputs.ProfileFlag(), inputs.KeptFlag(),
			inputs.StampFlag(), inputs.StampedWithinFlag(),
			cmdutil.PathListFlag("previous",
				"another `BUNDLE` of the agreement, which may repeat; a fork or a rollback against one exits 3"),
			inputs.FailOnFlag(), printing.JUnitFlag(), cmdutil.ForceFlag(), inputs.ReferenceFlag(),
		},
		Run: runVerify,
	}.Build()
}

func runVerify(c *cmdutil.Call) error {
	kinds, err := inputs.ReadFailOn(c)
	if err != nil {
		return err
	}
	if err := inputs.CheckFlags(c); err != nil {
		return err
	}
	found, err := inputs.FindBundlesAndPacks(c)
	if err != nil {
		return err
	}
	defer found.Close()
	read := append(c.Paths("previous"), found.Zips()...)
	for _, next := range found.Bundles {
		read = append(read, next.Name, inputs.StampPath(next.Name))
	}
	return printing.WithJUnit(c, read, func() (cases []text.Case, err error) {
		packs := readPacks(found.Packs)
		err = verifyEach(c, found, packs, kinds, func(next text.Case) { cases = append(cases, next) })
		// The packs come last, so that no list of valid bundles scrolls a missing one away.
		for _, pack := range packs.list {
			if c.Ctx().Err() == nil {
				cases = append(cases, pack.check(c))
			}
		}
		return cases, cmp.Or(err, c.Ctx().Err())
	})
}

// verifyEach prints each verdict, and then compares the valid bundles. It calls addCase for JUnit.
func verifyEach(
	c *cmdutil.Call, found *inputs.Found, packs packs, kinds metrics.Selection, addCase func(text.Case),
) error {
	printed := func(verdict report.Verdict) {
		packs.add(verdict)
		if c.IsSet("junit") {
			addCase(verdict.Case())
		}
	}
	operands := found.Bundles
	k, err := found.NewChecker(c)
	if err != nil {
		for _, next := range operands {
			printed(report.Verdict{Bundle: next.Name, Error: new(err.Error())})
		}
		return printing.FailEach(c, operands, err)
	}
	previous := verifyPrevious(k, printed)
	valid := validBundles{packs: packs}
	err = printing.EachBundle(c, operands, printed, func(ctx context.Context, name string) (report.Verdict, error) {
		evidence, err := k.Check(ctx, name)
		if err != nil {
			return report.Verdict{}, err
		}
		figures, err := metrics.Of(evidence, time.Time{})
		if err != nil {
			return report.Verdict{}, err
		}
		verdict := k.Verdict(name, evidence, figures)
		packs.addDoubts(&verdict)
		verdict.Flags = append(verdict.Flags, printing.FailOnLines(kinds, figures.Counts())...)
		err = compareWith(previous, evidence, &verdict)
		if len(operands) > 1 {
			valid.add(&verdict, evidence)
		}
		return verdict, err
	})
	if err != nil {
		return err
	}
	return valid.compare(k, addCase)
}

// previousBundle is one --previous that verified.
type previousBundle struct {
	name  string
	trail verify.Trail
}

// verifyPrevious verifies each --previous. It prints the verdicts of those that fail.
func verifyPrevious(k *inputs.Checker, printed func(report.Verdict)) (previous []previousBundle) {
	for _, name := range k.Paths("previous") {
		evidence, err := k.CheckPrevious(name)
		if err != nil {
			printed(printing.PrintVerdict(k.Call, name, report.Verdict{}, err))
			k.Warn("--previous %s did not verify, so no history was compared with it", name)
			continue
		}
		previous = append(previous, previousBundle{name, evidence.Trail()})
	}
	return previous
}

// compareWith goes on past an unrelated bundle, so that it hides no fork.
func compareWith(previous []previousBundle, evidence *verify.Evidence, verdict *report.Verdict) (failure error) {
	for _, other := range previous {
		history, err := other.trail.Compare(evidence)
		if err != nil {
			failure = fmt.Errorf("it cannot be compared with --previous %s: %w", other.name, err)
			continue
		}
		verdict.AddHistory(other.name, history)
	}
	return failure
}
