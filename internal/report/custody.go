package report

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

const unverified = "unverified"

// custody joins the copies of a view to the findings on them.
type custody struct {
	*claims.View
	verified bool // otherwise nothing is judged
	groups   []findingGroup
}

func custodyOf(evidence *verify.Evidence, figures *metrics.Figures) *custody {
	return &custody{sealed.Open(evidence).ViewAt(wire.TimeOf(figures.AsOf)), true, groupFindings(figures)}
}

// findingsOn returns the gravest finding of each kind on a copy's reports, the
// gravest kinds first. One agent makes every client report, so the event id alone
// names one.
func (y *custody) findingsOn(c *claims.Copy) (findings []metrics.Finding) {
	if c.Write == claims.None {
		return nil
	}
	for _, group := range y.groups {
		if !group.namesEvents() {
			continue
		}
		positions := []int32{c.Write}
		if group.Subject == ofReport {
			positions = append(positions, y.Lifecycle(c)...)
		}
		var found []metrics.Finding
		for _, position := range positions {
			event := string(y.Reports.At(int(position)).EventID())
			if i, ok := slices.BinarySearchFunc(group.all, event, func(f metrics.Finding, id string) int { return cmp.Compare(f.Subject, id) }); ok {
				found = append(found, group.all[i])
			}
		}
		if len(found) > 0 {
			findings = append(findings, slices.MinFunc(found, graverFirst))
		}
	}
	return findings
}

// Copy is what was claimed of one copy. A nil member was not reported.
type Copy struct {
	CopyID        *wire.ID     `json:"copy_id"`
	EventID       wire.ID      `json:"event_id"` // of its write
	ParentEventID *wire.ID     `json:"parent_event_id"`
	Medium        *wire.Medium `json:"medium"`
	Bytes         *wire.Int    `json:"bytes"`
	AcquiredAt    *wire.Time   `json:"acquired_at"`
	WrittenAt     *wire.Time   `json:"written_at"`
	StartedAt     *wire.Time   `json:"started_at"`
	EndedAt       *wire.Time   `json:"ended_at"` // the earliest, if there are several
	LastAt        *wire.Time   `json:"last_reported_at"`
	Checkpoints   int          `json:"checkpoints"`

	// The rest is judged, and so only for verified evidence.
	State    string            `json:"state"` // ended, open, unstarted, unresolved or unverified
	Deadline *wire.Time        `json:"deadline"`
	Reasons  []string          `json:"reasons"`
	Findings []metrics.Finding `json:"findings"`
}

func (y *custody) describe(c *claims.Copy) Copy {
	d := Copy{EventID: y.WriteRef(c).EventID, State: unverified}
	for _, position := range y.Lifecycle(c) {
		if y.Reports.At(int(position)).Kind == claims.Checkpoint {
			d.Checkpoints++
		}
	}
	if y.verified {
		d.State, d.Reasons, d.Findings = string(c.State()), c.Reasons.Names(), y.findingsOn(c)
	}
	if c.Write == claims.None {
		return d
	}
	write := y.Reports.At(int(c.Write))
	made := write.Written()
	d.CopyID, d.Medium, d.Bytes, d.AcquiredAt = &made.CopyID, &made.Medium, &made.Bytes, &made.AcquiredAt
	d.WrittenAt, d.LastAt = &write.OccurredAt, &c.Last
	if write.HasTarget {
		parent, _ := y.Reports.Target(int(c.Write))
		d.ParentEventID = &parent.EventID
	}
	if c.HasStart {
		d.StartedAt = &c.Start
	}
	if c.HasEnd {
		d.EndedAt = &c.End
	}
	if y.verified {
		d.Deadline = &c.Deadline
	}
	return d
}

// name is the copy's id or, if its write is not in view, that write's.
func (d *Copy) name() string { return string(*cmp.Or(d.CopyID, &d.EventID)) }

// finding returns the copy's finding of one kind, or the zero Finding.
func (d *Copy) finding(kind metrics.FindingKind) metrics.Finding {
	if i := slices.IndexFunc(d.Findings, func(f metrics.Finding) bool { return f.Kind == kind }); i >= 0 {
		return d.Findings[i]
	}
	return metrics.Finding{}
}

// CopiesCSV writes a row for each copy, every parent before its children.
func CopiesCSV(w io.Writer, evidence *verify.Evidence, figures *metrics.Figures) error {
	table := NewCSV(w, "copy_id", "event_id", "parent_event_id", "state", "medium", "bytes", "acquired_utc", "written_utc", "started_utc",
		"ended_utc", "last_reported_utc", "deadline_utc", "seconds_over", "checkpoints", "missing_checkpoints", "reasons", "findings")
	y := custodyOf(evidence, figures)
	for i := range y.Copies {
		d := y.describe(&y.Copies[i])
		var kinds []string
		for _, finding := range d.Findings {
			kinds = append(kinds, string(finding.Kind))
		}
		var missed any // not counted for an unresolved copy
		if len(d.Reasons) == 0 {
			missed = d.finding(metrics.CheckpointsMissing).Count
		}
		table.Row(d.CopyID, d.EventID, d.ParentEventID, d.State, d.Medium, d.Bytes, d.AcquiredAt, d.WrittenAt, d.StartedAt,
			d.EndedAt, d.LastAt, d.Deadline, d.finding(metrics.RetentionExceeded).Seconds, d.Checkpoints,
			missed, strings.Join(d.Reasons, " "), strings.Join(kinds, " "))
	}
	return table.Flush()
}

// FindingsCSV writes a row for each finding, the gravest kinds first.
func FindingsCSV(w io.Writer, figures *metrics.Figures) error {
	table := NewCSV(w, "kind", "subject", "seconds", "count", "meaning")
	ifAny := func(n int64) any {
		if n == 0 {
			return nil
		}
		return n
	}
	for _, group := range groupFindings(figures) {
		for _, f := range group.all {
			table.Row(f.Kind, f.Subject, ifAny(f.Seconds), ifAny(f.Count), group.Meaning)
		}
	}
	return table.Flush()
}
