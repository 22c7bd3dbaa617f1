package archivereport

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/audit"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// nightLines is the most that a night writes for a terminal, however much is wrong.
const nightLines = 12

// Night is the result of `audit`.
type Night struct {
	*audit.Result
	Archive string
}

// WriteText writes what each step did, the causes of failure, the latest open cases and the verdict.
func (n Night) WriteText(w io.Writer) {
	lines := append(n.steps(), n.causes()...)
	text.WriteLines(w, "", lines)
	totals := "the cases could not be listed"
	if n.Cases != nil {
		totals = CaseTotals(n.Cases.Statuses)
		if discarded := n.Cases.Coverage.Discarded; discarded > 0 {
			totals += "; " + text.Count(discarded, "agreement") + " discarded"
		}
		n.writeCases(w, nightLines-len(lines)-1)
	}
	if len(n.Failures) > 0 {
		totals = text.Count(len(n.Failures), "failure") + "; " + totals
	}
	label := verdictLabels[n.Verdict()]
	fmt.Fprintf(w, "%s %s: %s\n", report.Paint(w, label.tone, label.word), text.Plain(n.Archive), totals)
}

func (n Night) steps() (lines text.Lines) {
	lines.AddIf(n.Pinned > 0, "fetch: pinned %s", text.Count(n.Pinned, "new revision"))
	lines = append(lines, "import: "+n.imports())
	if s := n.Stamped; s != nil {
		lines.AddIf(s.Stamped == 0, "stamp: nothing to stamp")
		lines.AddIf(s.Stamped > 0, "stamp: %s at %s by %s",
			text.Count(s.Stamped, "snapshot"), s.At.Format(time.RFC3339), s.Authority)
	}
	if c := n.Checked; c != nil {
		scope := "what is new"
		if c.Whole {
			scope = "the whole archive"
		} else if c.Parts > 0 {
			scope += fmt.Sprintf(", and part %d/%d of the rest", c.Part, c.Parts)
		}
		lines = append(lines, fmt.Sprintf("check: %s of %s (%s); head %s",
			text.Number(c.Snapshots), text.Count(c.Imports, "snapshot"), scope, cmp.Or(c.Head, "none")))
	}
	return lines
}

func (n Night) imports() string {
	counts := n.Imported
	parts := text.Lines{text.Count(counts.Added, "snapshot") + " added"}
	parts.AddIf(counts.Already > 0, "%s already there", text.Number(counts.Already))
	parts.AddIf(counts.Discarded > 0, "%s skipped as discarded", text.Number(counts.Discarded))
	parts.AddIf(counts.Refused > 0, "%s refused", text.Number(counts.Refused))
	parts.AddIf(counts.NeedBase > 0, "%s without their base", text.Number(counts.NeedBase))
	parts.AddIf(counts.Shipments > 0, "%s recorded", text.Count(counts.Shipments, "shipment"))
	parts.AddIf(counts.KnownShipments > 0, "%s known", text.Count(counts.KnownShipments, "shipment"))
	return strings.Join(parts, ", ")
}

// causes has a line for each step and code of fault, since one cause may fail every bundle.
func (n Night) causes() (lines text.Lines) {
	const maxCauses = 4
	var firsts []audit.Failure
	counts := map[string]int{}
	for _, f := range n.Failures {
		if counts[causeOf(f)]++; counts[causeOf(f)] == 1 {
			firsts = append(firsts, f)
		}
	}
	for _, f := range firsts[:min(len(firsts), maxCauses)] {
		line := fmt.Sprintf("%s failed: ", f.Step)
		if more := counts[causeOf(f)] - 1; more > 0 {
			line = fmt.Sprintf("%s failed %s, first on ", f.Step, text.Count(more+1, "time"))
		}
		lines = append(lines, line+failureInWords(f))
	}
	if more := len(firsts) - maxCauses; more > 0 {
		lines[maxCauses-1] += fmt.Sprintf(" (and %s, which --json and --junit list)", text.Count(more, "other cause"))
	}
	return lines
}

func causeOf(f audit.Failure) string {
	if faults, ok := errors.AsType[wire.Faults](f.Err); ok {
		return string(f.Step) + " " + string(faults[0].Code)
	}
	return string(f.Step)
}

func failureInWords(f audit.Failure) string {
	words := f.Err.Error()
	if faults, ok := errors.AsType[wire.Faults](f.Err); ok {
		words = report.FaultLine(faults[0]) + "; hint: " + faults[0].Hint
	}
	return strings.TrimPrefix(f.Name+": ", ": ") + words
}

// writeCases fills at most so many lines.
func (n Night) writeCases(w io.Writer, lines int) {
	latestFirst := slices.SortedStableFunc(slices.Values(n.Cases.Listed), func(a, b types.Case) int {
		return b.HappenedAt.Compare(a.HappenedAt)
	})
	shown := latestFirst
	if len(shown) > lines-1 { // the heading takes one
		shown = shown[:lines-2]
	}
	table := text.NewTable(w, WithPublisher(CaseColumns, n.Cases.Services), false)
	for _, c := range shown {
		table.Add(c)
	}
	table.Flush()
	if len(shown) == len(latestFirst) {
		return
	}
	kinds := map[string]int{}
	for _, c := range latestFirst[len(shown):] {
		kinds[c.Kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		parts = append(parts, text.Number(kinds[kind])+" "+kind)
	}
	fmt.Fprintf(w, "and %s; `archive cases` lists them all\n", strings.Join(parts, ", "))
}

// Results returns the night for [text.JUnit]: its steps, each failure, and each open case.
func (n Night) Results() []text.Case {
	all := []text.Case{{Name: "archive " + n.Archive, Output: strings.Join(slices.Concat(n.steps(), n.Warnings), "\n")}}
	for _, f := range n.Failures {
		result := text.Case{Name: strings.TrimSpace(string(f.Step) + " " + f.Name), Error: failureInWords(f)}
		if wire.IsVerdict(f.Err) {
			result.Failure, result.Error = result.Error, ""
		}
		all = append(all, result)
	}
	for _, c := range cmp.Or(n.Cases, new(types.Cases)).Listed {
		all = append(all, CaseResult(c))
	}
	return all
}
