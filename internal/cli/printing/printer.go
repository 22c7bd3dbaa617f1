// Package printing prints the verdicts, warnings and JUnit files that several commands share.
package printing

import (
	"errors"
	"fmt"
	"io"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Printer prints the verdicts of one run, from one goroutine. End with Finish.
type Printer struct {
	*cmdutil.Tally
	call *cmdutil.Call
	// One kept file may serve many bundles, so only the whole run can be judged. keptMayApply
	// is also true after a bundle that failed, which the records may be of.
	keptGiven, keptMayApply bool
	// inShipments makes it print as text only the snapshots that need a look.
	inShipments bool
	// lackedBase says that a snapshot of the current shipment has been named for that.
	lackedBase bool
}

func NewPrinter(c *cmdutil.Call) *Printer { return &Printer{Tally: c.NewTally("bundle"), call: c} }

// Finish prints the totals. It fails a run to which no kept record applied, and
// returns that failure, or else nil.
func (p *Printer) Finish() *report.Verdict {
	p.Tally.Finish()
	if !p.keptGiven || p.keptMayApply {
		return nil
	}
	return FailUnusedKept(p.call, "is of an agreement that was verified")
}

// Print completes a verdict with err, prints it and raises the exit code. stored is nil
// unless an archive took the bundle.
func (p *Printer) Print(name string, verdict report.Verdict, stored *types.Imported, err error) report.Verdict {
	outcome := p.call.Judge(err)
	verdict.Bundle = name
	verdict.Faults = outcome.Faults
	verdict.Error = outcome.Error
	if len(verdict.Flags) > 0 {
		p.call.Raise(cmdutil.ExitFlagged)
	}
	var listFaults func(io.Writer)
	if len(verdict.Faults) > 0 {
		listFaults = p.NoteFaults(name, verdict.Faults)
	}
	result := struct {
		report.Verdict
		Stored *types.Imported `json:"stored,omitzero"`
	}{verdict, stored}
	lacksBase := errors.Is(err, verify.ErrNeedsBase)
	isRepeat := lacksBase && p.lackedBase
	p.lackedBase = p.lackedBase || lacksBase
	isShown := !p.inShipments || len(verdict.Flags) > 0 || err != nil && !lacksBase
	p.call.Result(result, func(w io.Writer) {
		if isShown {
			verdict.WriteTextWith(w, listFaults)
		}
	})
	p.Count(outcomeOf(&verdict, stored))
	if verdict.Error != nil && !isRepeat {
		p.Fail(name, *verdict.Error)
	}
	for _, warning := range verdict.Cautions() {
		p.Warn(name, warning)
	}
	p.keptGiven = p.keptGiven || verdict.Kept != nil
	p.keptMayApply = p.keptMayApply || verdict.KeptApplied || !verdict.Valid
	return verdict
}

// PrintDiscarded tells of a snapshot that was skipped. It was not verified, so it is not called valid.
func (p *Printer) PrintDiscarded(name string, stored *types.Imported) {
	result := struct {
		report.Verdict
		Stored *types.Imported `json:"stored"`
	}{report.Verdict{Bundle: name}, stored}
	p.call.Result(result, func(w io.Writer) {
		if !p.inShipments {
			fmt.Fprintf(w, "SKIP %s: its agreement is discarded\n", text.Plain(name))
		}
	})
	p.Count("discarded")
	p.keptMayApply = true
}

func outcomeOf(verdict *report.Verdict, stored *types.Imported) string {
	switch {
	case len(verdict.Faults) > 0:
		return "invalid"
	case verdict.Error != nil:
		return "not checked"
	case len(verdict.Flags) > 0:
		return "flagged"
	case stored == nil:
		return "valid"
	case stored.Added:
		return "added"
	}
	return "already there"
}

// PrintVerdict is [Printer.Print] for a command's only bundle.
func PrintVerdict(c *cmdutil.Call, name string, verdict report.Verdict, err error) report.Verdict {
	printer := NewPrinter(c)
	defer printer.Finish()
	return printer.Print(name, verdict, nil, err)
}

// FailEach ends a run in which no bundle can be checked. With --json each still
// gets its object.
func FailEach(c *cmdutil.Call, operands []inputs.Operand, err error) error {
	if !c.JSON {
		return err
	}
	cause := c.Judge(err).Error
	c.Warn("%v", err)
	for _, next := range operands {
		c.Result(report.Verdict{Bundle: next.Name, Error: cause}, nil)
	}
	return nil
}
