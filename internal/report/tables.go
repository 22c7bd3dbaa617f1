package report

import (
	"io"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// CopiesCSV writes a row for each copy, every parent before its children.
func CopiesCSV(w io.Writer, measured *metrics.Measurement) error {
	table := text.NewCSV(w, "copy_id", "event_id", "parent_event_id", "state", "medium",
		"bytes", "acquired_utc", "written_utc", "started_utc",
		"ended_utc", "last_reported_utc", "deadline_utc", "seconds_over", "checkpoints",
		"missing_checkpoints", "reasons", "findings", "seconds_overdue")
	y := custodyOf(measured)
	for i := range y.Copies {
		c := &y.Copies[i]
		d := y.describe(c)
		var kinds []string
		for _, finding := range d.Findings {
			kinds = append(kinds, string(finding.Kind))
		}
		var missed any // not counted for an unresolved copy
		if c.State() != claims.CopyUnresolved {
			missed = d.finding(metrics.CheckpointsMissing).Count
		}
		table.Row(d.CopyID, d.EventID, d.ParentEventID, d.State, d.Medium, d.Bytes,
			d.AcquiredAt, d.WrittenAt, d.StartedAt,
			d.EndedAt, d.LastAt, d.Deadline, c.SecondsOver(), d.Checkpoints,
			missed, strings.Join(d.Reasons, " "), strings.Join(kinds, " "), y.SecondsOverdue(c))
	}
	return table.Flush()
}

// FindingsCSV writes a row for each finding, the gravest kinds first.
func FindingsCSV(w io.Writer, figures *metrics.Figures) error {
	table := text.NewCSV(w, "kind", "subject", "seconds", "count", "meaning", "party")
	for _, group := range groupFindings(figures) {
		for _, f := range group.all {
			table.Row(f.Kind, f.Subject, unlessZero(f.Seconds), unlessZero(f.Count), group.Meaning, f.Kind.Party())
		}
	}
	return table.Flush()
}

// unlessZero leaves a cell empty where a kind has no such measure.
func unlessZero(n int64) any {
	if n == 0 {
		return nil
	}
	return n
}
