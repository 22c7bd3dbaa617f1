// Package auditing has the commands that work on a trust file and on single bundles.
package auditing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/cli/printing"
	"github.com/odexaevidence/odexa-evidence/internal/crosscheck"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func VerifyCommand() *cli.Command {
	return cmdutil.Command{
		Name:     "verify",
		Usage:    "check bundles and shipments offline against your trust file",
		Operands: "BUNDLE...",
		About: "BUNDLE is a file, an extracted folder, a folder of bundles with its subfolders, " +
			"or - for standard input.\n" +
			"A stamp beside it, BUNDLE.ers, is checked too.\n" +
			"A pack, as a folder or a zip, is also held against its SHA256SUMS; any difference exits 1.\n" +
			"Snapshots of one agreement are compared with each other; a fork or a rollback exits 3.\n" +
			"Of a shipment it checks all that needs no archive, and exits 2 if a snapshot does.\n" +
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
	for _, next := range found.Files {
		read = append(read, next.Name, inbox.StampPath(next.Name))
	}
	return printing.WithJUnit(c, read, func() ([]text.Case, error) {
		v := &verification{kinds: kinds, packs: readPacks(found.Packs), several: len(found.Files) > 1}
		err := v.verifyAll(c, found)
		// The packs come last, so that no list of valid bundles scrolls a missing one away.
		for _, pack := range v.packs.list {
			if c.Ctx().Err() == nil {
				v.cases = append(v.cases, pack.check(c))
			}
		}
		return v.cases, cmp.Or(err, c.Ctx().Err())
	})
}

// verification is one run of `verify`.
type verification struct {
	*inputs.Checker
	kinds    metrics.Selection
	packs    packs
	previous []previousBundle
	cases    []text.Case // for --junit
	several  bool        // there is more than one bundle
	// valid has the bundles to compare with each other at the end.
	valid []*crosscheck.Bundle
}

// verifyAll checks the bundles side by side, prints their verdicts in order, and then compares the valid ones.
func (v *verification) verifyAll(c *cmdutil.Call, found *inputs.Found) (err error) {
	v.Checker, err = found.NewChecker(c)
	if err != nil {
		for _, next := range found.Files {
			v.cases = append(v.cases, text.Case{Name: next.Name, Error: err.Error()})
		}
		return printing.FailEach(c, found.Files, err)
	}
	v.verifyPrevious()
	printer := printing.NewPrinter(c)
	bundles, shipments := v.Split(found.Files)
	err = parallel.Each(c.Ctx(), bundles, func(ctx context.Context, next inputs.Operand) func() error {
		verdict, valid, err := v.check(ctx, next)
		return func() error {
			if errors.Is(err, context.Canceled) {
				return err
			}
			if valid != nil {
				v.valid = append(v.valid, valid)
			}
			v.note(printer.Print(next.Name, verdict, nil, err))
			return c.Stdout.Err
		}
	})
	if err != nil {
		return err
	}
	for _, next := range shipments {
		if err := v.verifyShipment(printer, next.Name); err != nil {
			return err
		}
	}
	if failure := printer.Finish(); failure != nil {
		v.note(*failure)
	}
	return crosscheck.Find(c.Ctx(), v.valid, v.Check, v.printDivergence)
}

// check is safe for concurrent use. It also returns what is kept of a valid bundle, if there is another to compare.
func (v *verification) check(ctx context.Context, next inputs.Operand) (report.Verdict, *crosscheck.Bundle, error) {
	if next.Err != nil {
		return report.Verdict{}, nil, next.Err
	}
	evidence, err := v.Check(ctx, next.Name)
	if err != nil {
		return report.Verdict{}, nil, err
	}
	verdict, err := v.judge(next.Name, evidence)
	if !verdict.Valid {
		return verdict, nil, err
	}
	return verdict, v.keep(&verdict, evidence), err
}

// judge applies the flags to a valid snapshot.
func (v *verification) judge(name string, evidence *verify.Evidence) (report.Verdict, error) {
	figures, err := metrics.Of(evidence, time.Time{})
	if err != nil {
		return report.Verdict{}, err
	}
	verdict := v.Verdict(name, evidence, figures)
	v.packs.addDoubts(&verdict)
	verdict.Flags = append(verdict.Flags, printing.FailOnLines(v.kinds, figures.Counts())...)
	err = compareWith(v.previous, evidence, &verdict)
	return verdict, err
}

// note counts a verdict that was printed towards its pack and --junit.
func (v *verification) note(verdict report.Verdict) {
	v.packs.add(verdict)
	if v.IsSet("junit") {
		v.cases = append(v.cases, verdict.Case())
	}
}

// previousBundle is one --previous that verified.
type previousBundle struct {
	name  string
	trail verify.Trail
}

// verifyPrevious verifies each --previous. It prints the verdicts of those that fail.
func (v *verification) verifyPrevious() {
	for _, name := range v.Paths("previous") {
		evidence, err := v.CheckPrevious(name)
		if err != nil {
			v.note(printing.PrintVerdict(v.Call, name, report.Verdict{}, err))
			v.Warn("--previous %s did not verify, so no history was compared with it", name)
			continue
		}
		v.previous = append(v.previous, previousBundle{name, evidence.Trail()})
	}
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
