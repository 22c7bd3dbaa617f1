package inputs

import (
	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// FailOnFlag is read by [ReadFailOn].
func FailOnFlag() cli.Flag {
	return frame.ListFlag("fail-on", "exit 3 on these comma-separated `KINDS`: unresolved, findings, gaps, or a kind of finding or gap")
}

// FailOn is the kinds that --fail-on names.
type FailOn struct{ metrics.Selection }

// ReadFailOn joins the lists of every --fail-on.
func ReadFailOn(c *frame.Call) (FailOn, error) {
	selection, err := metrics.ParseSelection(c.StringSlice("fail-on")...)
	if err != nil {
		return FailOn{}, c.UsageError("--fail-on has %v", err)
	}
	return FailOn{selection}, nil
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
		if gaps[kind] > 0 && kinds.Gap(kind) {
			lines = append(lines, "--fail-on: "+report.Count(gaps[kind], string(kind)+" gap"))
		}
	}
	return lines
}

// FlagCounts is [FailOn.FlagGaps] for unresolved copies and findings.
func (kinds FailOn) FlagCounts(unresolved int, findings map[metrics.FindingKind]int) (lines []string) {
	if unresolved > 0 && kinds.Unresolved() {
		lines = append(lines, "--fail-on: "+report.Count(unresolved, "unresolved copy"))
	}
	for _, kind := range metrics.FindingKinds() {
		if findings[kind] > 0 && kinds.Finding(kind) {
			lines = append(lines, "--fail-on: "+report.Count(findings[kind], string(kind)+" finding"))
		}
	}
	return lines
}
