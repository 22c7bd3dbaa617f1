package printing

import (
	"context"
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// EachBundle calls check for the operands side by side, prints the verdicts in
// order, and ends with the totals. It hands each verdict to printed, and keeps none.
func EachBundle(
	c *cmdutil.Call, operands []inputs.Operand, printed func(report.Verdict),
	check func(ctx context.Context, name string) (report.Verdict, error),
) error {
	printer := NewPrinter(c)
	err := parallel.Each(c.Ctx(), operands, func(ctx context.Context, next inputs.Operand) func() error {
		var verdict report.Verdict
		err := next.Err
		if err == nil {
			verdict, err = check(ctx, next.Name)
		}
		return func() error {
			if errors.Is(err, context.Canceled) {
				return err
			}
			printed(printer.Print(next.Name, verdict, err))
			return c.Stdout.Err
		}
	})
	if err != nil {
		return err
	}
	if failure := printer.Finish(); failure != nil {
		printed(*failure)
	}
	return nil
}
