package auditing

import (
	"fmt"
	"io"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/crosscheck"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// validBundles collects the valid bundles of one run, to compare them with each other at its end.
type validBundles struct {
	packs packs
	mu    sync.Mutex
	all   []*crosscheck.Bundle
}

// add is safe for concurrent use.
func (v *validBundles) add(verdict *report.Verdict, evidence *verify.Evidence) {
	b := &crosscheck.Bundle{Name: verdict.Bundle, Snapshot: verdict.Snapshot()}
	if packed, isPacked := v.packs.byBundle[b.Name]; isPacked && packed.pack.declaresForks {
		b.Declared = packed.pack.Name
	}
	if inputs.IsStream(b.Name) {
		b.Hold(evidence)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.all = append(v.all, b)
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

// compare prints each contradiction, and raises the exit code. It hands each to printed as a case.
func (v *validBundles) compare(k *inputs.Checker, printed func(text.Case)) error {
	return crosscheck.Find(k.Ctx(), v.all, k.Check, func(d crosscheck.Divergence) error {
		name := d.Earlier.Name + " and " + d.Later.Name
		if d.Err != nil {
			err := fmt.Errorf("%s cannot be compared: %w", name, d.Err)
			k.Fail(err)
			printed(text.Case{Name: name, Error: err.Error()})
			return k.Stdout.Err
		}
		k.Raise(cmdutil.ExitFlagged)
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
		k.Result(contradiction{d.Relation, d.Earlier.Name, d.Later.Name, d.Member, d.Line, d.Total.Tally.Answer()},
			write)
		printed(text.CaseOf(name, true, write))
		return k.Stdout.Err
	})
}
