package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

const anyUnresolved, anyFinding = "unresolved", "findings"

func failOnFlag() cli.Flag {
	return listFlag("fail-on", "exit 3 on these comma-separated `KINDS`: unresolved, findings, or a kind of finding")
}

// failOn is the kinds that --fail-on names.
type failOn []string

func failOnKinds() []string {
	known := []string{anyUnresolved, anyFinding}
	for _, kind := range metrics.FindingKinds() {
		known = append(known, string(kind))
	}
	return known
}

func (c *call) failOn() (failOn, error) {
	known := failOnKinds()
	var kinds failOn
	for _, list := range c.StringSlice("fail-on") {
		for kind := range strings.SplitSeq(list, ",") {
			if kind = strings.TrimSpace(kind); !slices.Contains(known, kind) {
				return nil, c.usageError("--fail-on has no kind %q; the kinds are %s", kind, strings.Join(known, ", "))
			}
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}

// flags returns a line for each named kind that the figures have.
func (kinds failOn) flags(figures *metrics.Figures) []string {
	counts := map[metrics.FindingKind]int{}
	for _, finding := range figures.Findings {
		counts[finding.Kind]++
	}
	return kinds.flagCounts(len(figures.Unresolved), counts)
}

func (kinds failOn) flagCounts(unresolved int, findings map[metrics.FindingKind]int) (lines []string) {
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
