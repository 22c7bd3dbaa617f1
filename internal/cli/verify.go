package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func verifyCommand() *cli.Command {
	return command{
		name:     "verify",
		usage:    "check bundles offline against your trust file",
		operands: "BUNDLE...",
		about:    "BUNDLE is a file, an extracted folder, a folder of bundles, or - for standard input.\nA valid bundle shows who signed what, not that their claims are true.",
		examples: []string{"verify march.odexa.tar.zst", "verify inbox --fail-on unresolved,retention_exceeded"},
		flags: []cli.Flag{
			trustFlag(), profileFlag(), keptFlag(),
			textFlag("previous", "another `BUNDLE` of the agreement; a fork or a rollback against it exits 3"),
			failOnFlag(), junitFlag(), forceFlag(), referenceFlag(),
		},
		run: runVerify,
	}.build()
}

func runVerify(c *call) error {
	kinds, err := c.failOn()
	if err != nil {
		return err
	}
	operands, err := c.bundleOperands()
	if err != nil {
		return err
	}
	inputs := []string{c.String("previous")}
	for _, next := range operands {
		inputs = append(inputs, next.name)
	}
	return c.withJUnit(inputs, func() (cases []report.Case, err error) {
		verdicts, err := c.verifyEach(operands, kinds)
		for _, verdict := range verdicts {
			cases = append(cases, verdict.Case())
		}
		return cases, err
	})
}

func (c *call) verifyEach(operands []operand, kinds failOn) ([]report.Verdict, error) {
	k, err := c.newChecker()
	if err != nil {
		var unchecked []report.Verdict
		for _, next := range operands {
			unchecked = append(unchecked, report.Verdict{Bundle: next.name, Error: new(err.Error())})
		}
		return unchecked, c.failEach(operands, err)
	}
	defer k.close()
	previous, failed := k.previousTrail()
	verdicts, err := c.eachBundle(operands, func(ctx context.Context, name string) (report.Verdict, error) {
		evidence, err := k.verify(ctx, name, k.verifyOptions())
		if err != nil {
			return report.Verdict{}, err
		}
		figures, err := metrics.Of(evidence, time.Time{})
		if err != nil {
			return report.Verdict{}, err
		}
		verdict := report.ValidVerdict(name, evidence, figures)
		verdict.Flags = kinds.flags(figures)
		if previous != nil {
			err = compareWith(&verdict, evidence, c.String("previous"), *previous)
		}
		return verdict, err
	})
	return append(failed, verdicts...), err
}

// failEach ends a run in which no bundle can be checked. With --json each still
// gets its object.
func (c *call) failEach(operands []operand, err error) error {
	if !c.json {
		return err
	}
	c.warn("%v", err)
	for _, next := range operands {
		c.result(report.Verdict{Bundle: next.name, Error: c.judge(err).Error}, nil)
	}
	return nil
}

// previousTrail verifies --previous. If that fails, it prints and returns the verdict.
func (k *checker) previousTrail() (*history.Trail, []report.Verdict) {
	if !k.IsSet("previous") {
		return nil, nil
	}
	name := k.String("previous")
	evidence, err := k.verify(k.ctx(), name, verify.Options{ReferenceCrypto: k.options.ReferenceCrypto})
	if err != nil {
		verdict := k.printVerdict(name, report.Verdict{}, err)
		k.warn("--previous %s did not verify, so no history was compared", name)
		return nil, []report.Verdict{verdict}
	}
	return new(history.TrailOf(sealed.Open(evidence))), nil
}

func compareWith(verdict *report.Verdict, evidence *verify.Evidence, name string, previous history.Trail) error {
	current := history.TrailOf(sealed.Open(evidence))
	if !history.Related(current.Manifest, previous.Manifest) {
		return fmt.Errorf("it cannot be compared with --previous %s: %w", name, verify.ErrUnrelated)
	}
	result, err := history.Compare(current, previous)
	if err != nil {
		return err
	}
	if verdict.History = &result.Relation; result.Relation == history.Consistent {
		verdict.Notes = append(verdict.Notes, "history: consistent with "+name)
	} else {
		verdict.Flags = append(verdict.Flags, fmt.Sprintf("history: %s against %s, from %s; keep both bundles as proof",
			result.Relation, name, report.Place(verify.Fault{Member: result.Member, Line: result.Line})))
	}
	return nil
}
