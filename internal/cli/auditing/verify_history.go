package auditing

import (
	"fmt"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/crosscheck"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// keep returns what is needed to compare a valid bundle with the others, or nil if it is alone.
func (v *verification) keep(verdict *report.Verdict, evidence *verify.Evidence) *crosscheck.Bundle {
	if !v.several {
		return nil
	}
	b := &crosscheck.Bundle{Name: verdict.Bundle, Snapshot: verdict.Snapshot()}
	if packed, isPacked := v.packs.byBundle[b.Name]; isPacked && packed.pack.declaresForks {
		b.Declared = packed.pack.Name
	}
	if inputs.IsStream(b.Name) {
		b.Hold(evidence)
	}
	return b
}

// contradiction is a fork or a rollback between two bundles, as --json prints it.
type contradiction struct {
	Contradiction history.Relation `json:"contradiction"`
	Earlier       string           `json:"earlier"`
	Later         string           `json:"later"`
	Member        string           `json:"member"`
	Line          int              `json:"line"`
	Answer        metrics.Answer   `json:"answer"`
}

// printDivergence prints a contradiction, and raises the exit code.
func (v *verification) printDivergence(d crosscheck.Divergence) error {
	name := d.Earlier.Name + " and " + d.Later.Name
	if d.Err != nil {
		err := fmt.Errorf("%s cannot be compared: %w", name, d.Err)
		v.Fail(err)
		v.cases = append(v.cases, text.Case{Name: name, Error: err.Error()})
		return v.Stdout.Err
	}
	v.Raise(cmdutil.ExitFlagged)
	for _, side := range []string{d.Earlier.Name, d.Later.Name} {
		if packed, isPacked := v.packs.byBundle[side]; isPacked {
			packed.pack.contradicted = true
		}
	}
	write := func(w io.Writer) {
		fmt.Fprintf(w, "%s %s contradict each other: %s, from %s; keep both bundles as proof\n",
			report.Paint(w, report.Warning, "FLAG"), text.Plain(name), d.Relation,
			report.Place(verify.Fault{Member: d.Member, Line: d.Line}))
		_, short, detail := d.Total.Reply()
		fmt.Fprintf(w, "  %s %s %s\n", report.Question, short, detail)
	}
	v.Result(contradiction{d.Relation, d.Earlier.Name, d.Later.Name, d.Member, d.Line, d.Total.Tally.Answer()},
		write)
	v.cases = append(v.cases, text.CaseOf(name, true, write))
	return v.Stdout.Err
}
