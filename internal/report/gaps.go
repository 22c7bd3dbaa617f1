package report

import (
	"fmt"
	"io"

	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// GapWords puts a kind of gap in plain words.
type GapWords struct{ Title, Meaning string }

// Gaps explains every kind of gap.
var Gaps = map[metrics.GapKind]GapWords{
	metrics.EndReportedLate: {
		"Deletion reported late",
		"A deletion was overdue, and was then reported with a date before the deadline. " +
			"That may be true, as after an outage of the service.",
	},
	metrics.RetentionRestarted: {
		"Retention restarted",
		"The agent reported fresh acquisitions of content that it still held, and each one started a new deadline.",
	},
	metrics.RetrievalUnreported: {
		"Retrievals not reported",
		"Gateways delivered the content more often than the agent reported retrieving it, " +
			"so it may hold copies that it never reported.",
	},
}

// gapRow is one gap of an agreement.
type gapRow struct {
	GapWords
	Kind   metrics.GapKind
	Extent string // a whole sentence
}

func gapRows(figures *metrics.Figures) (all []gapRow) {
	for _, gap := range figures.Gaps {
		all = append(all, gapRow{Gaps[gap.Kind], gap.Kind, gapExtent(gap, figures.Terms)})
	}
	return all
}

func gapExtent(gap metrics.Gap, terms metrics.Terms) string {
	switch gap.Kind {
	case metrics.EndReportedLate:
		return fmt.Sprintf("The deletion of %s is dated in time, but was reported only after it was overdue.",
			text.Count(gap.Count, "copy"))
	case metrics.RetentionRestarted:
		return fmt.Sprintf("Under overlapping acquisitions, "+
			"the same content was still held %s after it was first acquired; the terms allow %s for each.",
			text.Duration(terms.RetentionSeconds+gap.Seconds), text.Duration(terms.RetentionSeconds))
	}
	return fmt.Sprintf("Gateways made %s for which the agent reported no retrieval.", text.Count(gap.Count, "delivery"))
}

func writeGaps(w io.Writer, figures *metrics.Figures) {
	writeCount(w, "Gaps", len(figures.Gaps))
	for _, gap := range gapRows(figures) {
		fmt.Fprintf(w, "  %s: %s\n    %s\n", Paint(w, Warning, string(gap.Kind)), gap.Meaning, gap.Extent)
	}
}

// GapsCSV writes a row for each gap.
func GapsCSV(w io.Writer, figures *metrics.Figures) error {
	table := text.NewCSV(w, "kind", "seconds", "count", "meaning")
	for _, gap := range figures.Gaps {
		table.Row(gap.Kind, unlessZero(gap.Seconds), unlessZero(gap.Count), Gaps[gap.Kind].Meaning)
	}
	return table.Flush()
}
