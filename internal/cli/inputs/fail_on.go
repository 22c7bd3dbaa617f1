package inputs

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// The names that stand for a whole class.
const (
	anyUnresolved = "unresolved"
	anyFinding    = "findings"
	anyGap        = "gaps"
)

// FailOnFlag is read by [ReadFailOn].
func FailOnFlag() cli.Flag {
	return frame.ListFlag("fail-on", "exit 3 on these comma-separated `KINDS`: unresolved, findings, gaps, or a kind of finding or gap")
}

// FailOn is the kinds that --fail-on names.
type FailOn []string

// FailOnKinds lists all that --fail-on takes.
func FailOnKinds() []string {
	known := []string{anyUnresolved, anyFinding, anyGap}
	for _, kind := range metrics.FindingKinds() {
		known = append(known, string(kind))
	}
	for _, kind := range metrics.GapKinds() {
		known = append(known, string(kind))
	}
	return known
}

// ReadFailOn joins the lists of every --fail-on.
func ReadFailOn(c *frame.Call) (FailOn, error) {
	known := FailOnKinds()
	var kinds FailOn
	for _, list := range c.StringSlice("fail-on") {
		for kind := range strings.SplitSeq(list, ",") {
			kind = strings.TrimSpace(kind)
			if !slices.Contains(known, kind) {
				return nil, c.UsageError("--fail-on has no kind %q; the kinds are %s", kind, strings.Join(known, ", "))
			}
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}

// Flags returns a line for each named kind that the figures have.
func (kinds FailOn) Flags(figures *metrics.Figures) []string {
	counts := map[metrics.FindingKind]int{}
	for _, finding := range figures.Findings {
		counts[finding.Kind]++
	}
	gaps := map[metrics.GapKind]int{}
	for _, gap := range figures.Gaps {
		gaps[gap.Kind]++
	}
	return append(kinds.FlagCounts(len(figures.Unresolved), counts), kinds.FlagGaps(gaps)...)
}

// FlagGaps returns a line for each named kind of gap that was counted.
func (kinds FailOn) FlagGaps(gaps map[metrics.GapKind]int) (lines []string) {
	for _, kind := range metrics.GapKinds() {
		if gaps[kind] > 0 && (slices.Contains(kinds, anyGap) || slices.Contains(kinds, string(kind))) {
			lines = append(lines, "--fail-on: "+report.Count(gaps[kind], string(kind)+" gap"))
		}
	}
	return lines
}

// FlagCounts is [FailOn.FlagGaps] for unresolved copies and findings.
func (kinds FailOn) FlagCounts(unresolved int, findings map[metrics.FindingKind]int) (lines []string) {
	if unresolved > 0 && slices.Contains(kinds, anyUnresolved) {
		lines = append(lines, "--fail-on: "+report.Count(unresolved, "unresolved copy"))
	}
	for _, kind := range metrics.FindingKinds() {
		if findings[kind] > 0 && (slices.Contains(kinds, anyFinding) || slices.Contains(kinds, string(kind))) {
			lines = append(lines, "--fail-on: "+report.Count(findings[kind], string(kind)+" finding"))
		}
	}
	return lines
}
