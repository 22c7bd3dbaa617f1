package inputs

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

const anyUnresolved, anyFinding = "unresolved", "findings"

func FailOnFlag() cli.Flag {
	return frame.ListFlag("fail-on", "exit 3 on these comma-separated `KINDS`: unresolved, findings, or a kind of finding")
}

// FailOn is the kinds that --fail-on names.
type FailOn []string

func FailOnKinds() []string {
	known := []string{anyUnresolved, anyFinding}
	for _, kind := range metrics.FindingKinds() {
		known = append(known, string(kind))
	}
	return known
}

func ReadFailOn(c *frame.Call) (FailOn, error) {
	known := FailOnKinds()
	var kinds FailOn
	for _, list := range c.StringSlice("fail-on") {
		for kind := range strings.SplitSeq(list, ",") {
			if kind = strings.TrimSpace(kind); !slices.Contains(known, kind) {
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
	return kinds.FlagCounts(len(figures.Unresolved), counts)
}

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
