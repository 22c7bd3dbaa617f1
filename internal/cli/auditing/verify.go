// Package auditing has the commands that work on a trust file and on single bundles.
package auditing

import (
	"context"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func VerifyCommand() *cli.Command {
	return frame.Command{
		Name:     "verify",
		Usage:    "check bundles offline against your trust file",
		Operands: "BUNDLE...",
		About:    "BUNDLE is a file, an extracted folder, a folder of bundles, or - for standard input.\nA valid bundle shows who signed what, not that their claims are true.",
		Examples: []string{"verify march.odexa.tar.zst", "verify inbox --fail-on unresolved,retention_exceeded"},
		Flags: []cli.Flag{
			frame.TrustFlag(), inputs.ProfileFlag(), inputs.KeptFlag(),
			frame.TextFlag("previous", "another `BUNDLE` of the agreement; a fork or a rollback against it exits 3"),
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
	operands, err := inputs.BundleOperands(c)
	if err != nil {
		return err
	}
	read := []string{c.String("previous")}
	for _, next := range operands {
		read = append(read, next.Name)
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
	k, err := inputs.NewChecker(c)
	if err != nil {
		var unchecked []report.Verdict
		for _, next := range operands {
			unchecked = append(unchecked, report.Verdict{Bundle: next.Name, Error: new(err.Error())})
		}
		return unchecked, inputs.FailEach(c, operands, err)
	}
	defer k.Close()
	previous, failed := previousTrail(k)
	verdicts, err := inputs.EachBundle(c, operands, func(ctx context.Context, name string) (report.Verdict, error) {
		evidence, err := k.Verify(ctx, name, k.VerifyOptions())
		if err != nil {
			return report.Verdict{}, err
		}
		figures, err := metrics.Of(evidence, time.Time{})
		if err != nil {
			return report.Verdict{}, err
		}
		verdict := report.ValidVerdict(name, evidence, figures)
		verdict.Flags = kinds.Flags(figures)
		if previous != nil {
			err = compareWith(&verdict, evidence, c.String("previous"), *previous)
		}
		return verdict, err
	})
	return append(failed, verdicts...), err
}

// previousTrail verifies --previous. If that fails, it prints and returns the verdict.
func previousTrail(k *inputs.Checker) (*history.Trail, []report.Verdict) {
	if !k.IsSet("previous") {
		return nil, nil
	}
	name := k.String("previous")
	evidence, err := k.Verify(k.Ctx(), name, verify.Options{ReferenceCrypto: k.Options.ReferenceCrypto})
	if err != nil {
		verdict := inputs.PrintVerdict(k.Call, name, report.Verdict{}, err)
		k.Warn("--previous %s did not verify, so no history was compared", name)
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
