package auditing

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/packindex"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// pack is a pack, and what its bundles have shown so far.
type pack struct {
	inputs.Pack
	claims    packindex.Claims
	claimsErr error
	// declaresForks says that its index tells of a divergence, and contradicted that the run has shown one.
	declaresForks, contradicted bool

	valid []report.Snapshot
	// unproven has the paths of the bundles that have not been found valid.
	unproven map[string]bool
}

// packs is those of one run, each once.
type packs struct {
	list     []*pack
	byBundle map[string]packedBundle // by the operand's name
}

type packedBundle struct {
	pack *pack
	path string // within the pack
}

func readPacks(found []inputs.Pack) packs {
	all := packs{byBundle: map[string]packedBundle{}}
	seen := map[string]bool{}
	for _, next := range found {
		if seen[next.Name] {
			continue
		}
		seen[next.Name] = true
		p := &pack{Pack: next, unproven: map[string]bool{}}
		p.claims, p.claimsErr = packindex.ClaimsOf(next.Pack)
		p.declaresForks = slices.Contains(p.claims.Tally().Doubts(), answer.Forks)
		for _, file := range p.Files {
			if inbox.IsEvidenceName(file.Path) {
				p.unproven[file.Path] = true
				all.byBundle[filepath.Join(p.Name, file.Path)] = packedBundle{p, file.Path}
			}
		}
		all.list = append(all.list, p)
	}
	return all
}

// addDoubts gives a valid bundle the doubts of its pack's index. It is safe for concurrent use.
func (all packs) addDoubts(verdict *report.Verdict) {
	if b, isPacked := all.byBundle[verdict.Bundle]; isPacked {
		verdict.SetDoubts(b.pack.claims.Bundles[b.path])
		verdict.Notes = append(verdict.Notes, report.DoubtSentences(verdict.Doubts)...)
	}
}

// add counts a verdict towards its pack's answer.
func (all packs) add(verdict report.Verdict) {
	if b, isPacked := all.byBundle[verdict.Bundle]; isPacked && verdict.Valid {
		delete(b.pack.unproven, b.path)
		b.pack.valid = append(b.pack.valid, verdict.Snapshot())
	}
}

func (p *pack) total(matchesList bool) report.Total {
	total := report.Total{Tally: p.claims.Tally(), Selection: p.claims.Selection}
	total.AddSnapshots(p.valid)
	total.Tally.Doubt(answer.Forks, p.contradicted)
	total.Tally.Doubt(answer.Incomplete, !matchesList || len(p.unproven) > 0 || len(p.valid) == 0)
	return total
}

// packVerdict is how a pack compares with its SHA256SUMS, and its answer, as --json prints it.
type packVerdict struct {
	Pack      string         `json:"pack"`
	Valid     bool           `json:"valid"`
	Answer    metrics.Answer `json:"answer"`
	Doubts    []answer.Doubt `json:"doubts"`
	Selection bool           `json:"selection"`
	packsums.Result
	Error *string `json:"error"`

	total report.Total
}

// check prints the pack's verdict, and raises the exit code. It follows the pack's bundles.
func (p *pack) check(c *cmdutil.Call) text.Case {
	verdict := packVerdict{Pack: p.Name, Selection: p.claims.Selection}
	err := p.Err
	if err == nil {
		verdict.Result, err = p.Check(c.Ctx())
	}
	if err == nil && verdict.Matches() {
		err = p.claimsErr
	}
	verdict.Error = c.Judge(err).Error
	verdict.Valid = err == nil && verdict.Matches()
	verdict.total = p.total(verdict.Valid)
	verdict.Answer, verdict.Doubts = verdict.total.Tally.Answer(), verdict.total.Tally.Doubts()
	c.Result(verdict, verdict.writeText)
	if err != nil {
		c.Warn("%s: %s", p.Name, *verdict.Error)
		return text.Case{Name: p.Name, Error: *verdict.Error}
	}
	if !verdict.Valid {
		c.Raise(cmdutil.ExitFault)
	}
	return text.CaseOf(p.Name, !verdict.Valid, verdict.writeText)
}

func (v packVerdict) writeText(w io.Writer) {
	heading := func(tone report.Tone, word, line string) {
		fmt.Fprintf(w, "%s %s: %s\n", report.Paint(w, tone, word), text.Plain(v.Pack), line)
	}
	tone, short, detail := v.total.Reply()
	if tone == report.Bad { // sound evidence, but not of good conduct
		tone = report.Warning
	}
	switch {
	case v.Error != nil:
		heading(report.Bad, "ERROR", "the pack could not be checked")
	case v.Valid:
		heading(tone, "OK", "the pack has the "+text.Count(v.Listed, "file")+" of its "+packsums.SumsFile)
	default:
		heading(report.Bad, "FAIL", "the pack does not match its "+packsums.SumsFile)
	}
	text.WriteLines(w, "  ", v.Lines())
	if v.Digest != nil {
		fmt.Fprintf(w, "  %s is %s\n  %s\n", packsums.SumsFile, v.Digest, packsums.Unsigned)
	}
	fmt.Fprintf(w, "  %s %s %s\n", report.Question, short, detail)
}
