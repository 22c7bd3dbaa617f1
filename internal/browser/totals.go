package browser

import (
	"fmt"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/packsums"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// totals is what the headline rests on.
type totals struct {
	valid                     []*validBundle
	invalid, uncheckedBundles int
	changedPacks              int
	// unchecked has a sentence for each zip or pack that could not be read.
	unchecked []string
	// warnings has one for each kept file that is empty.
	warnings []string
	// claimed has the doubts of the packs' indexes.
	claimed answer.Tally
	// selection says that a filter narrowed one of the packs.
	selection bool
}

func (t *totals) count(applies func(*validBundle) bool) (n int) {
	for _, b := range t.valid {
		if applies(b) {
			n++
		}
	}
	return n
}

func isContradicted(b *validBundle) bool { return b.conflict != nil }
func hasBadStamp(b *validBundle) bool    { return b.err != nil }
func isCautioned(b *validBundle) bool    { return b.cautioned }

func (t *totals) done() Done {
	var snapshots []report.Snapshot
	for _, b := range t.valid {
		snapshots = append(snapshots,
			report.Snapshot{Subject: b.Subject, Tally: b.tally, Contradicted: isContradicted(b)})
	}
	total := report.Total{Tally: t.claimed, Selection: t.selection}
	total.AddSnapshots(snapshots)
	damaged := t.invalid+t.changedPacks+t.count(hasBadStamp) > 0
	total.Tally.Doubt(answer.Incomplete, damaged || t.uncheckedBundles+len(t.unchecked) > 0)

	tone, short, detail := total.Reply()
	switch {
	case damaged || t.count(isContradicted) > 0:
		tone = report.Bad
	case tone != report.Bad && t.count(isCautioned) > 0:
		tone = report.Warning
	}
	lines := slices.Concat([]string{t.bundlesLine()}, agreementsLine(report.Newest(snapshots)), t.problems(), t.warnings)
	return Done{"done", tone, report.Question, short, detail, lines}
}

func (t *totals) nothingChecked(reason error) Done {
	return Done{"done", report.Warning, "", "No bundle was checked.", sentence(reason.Error()), t.problems()}
}

func (t *totals) bundlesLine() string {
	var outcomes, remarks text.Lines
	add := func(list *text.Lines, count int, words string) {
		list.AddIf(count > 0, "%s %s", text.Number(count), words)
	}
	add(&outcomes, len(t.valid), "valid")
	add(&outcomes, t.invalid, "not valid")
	add(&outcomes, t.uncheckedBundles, "not checked")
	add(&remarks, t.count(isContradicted), "contradicted by another bundle")
	add(&remarks, t.count(hasBadStamp), "with a stamp that cannot be used")
	add(&remarks, t.count(isCautioned), "with a warning")

	all := text.Count(len(t.valid)+t.invalid+t.uncheckedBundles, "bundle")
	line := fmt.Sprintf("%s: %s.", all, strings.Join(outcomes, ", "))
	if len(remarks) > 0 {
		line += " Among the valid: " + strings.Join(remarks, "; ") + "."
	}
	return line
}

// agreementsLine says whom the answer is about.
func agreementsLine(newest []report.Snapshot) []string {
	if len(newest) == 0 {
		return nil
	}
	companies := map[string]bool{}
	for _, b := range newest {
		companies[b.Principal] = true
	}
	whom := text.Plain(newest[0].Principal)
	if len(companies) > 1 {
		whom = text.Number(len(companies)) + " companies"
	}
	return []string{fmt.Sprintf("The answer covers %s with %s. An agreement counts by its newest valid bundle.",
		text.Count(len(newest), "agreement"), whom)}
}

func (t *totals) problems() (lines text.Lines) {
	lines.AddIf(t.changedPacks > 0, "Files differ from %s in %s.", packsums.SumsFile, text.Count(t.changedPacks, "pack"))
	return append(lines, t.unchecked...)
}
