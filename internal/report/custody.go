package report

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

const unverified = "unverified"

// custody joins the copies of a view to the findings on them.
type custody struct {
	*claims.View
	figures *metrics.Figures // nil for an unverified bundle, of which nothing is judged
	groups  []findingGroup
	unended []*claims.Copy // past the deadline with no end, by event id
}

func custodyOf(measured *metrics.Measurement) *custody {
	view := sealed.Open(measured)
	unended := view.InOrder(func(c *claims.Copy) bool {
		return !c.HasEnd && (c.SecondsOver() > 0 || view.SecondsOverdue(c) > 0)
	})
	return &custody{View: view, figures: measured.Figures, groups: groupFindings(measured.Figures), unended: unended}
}

// unendedCopy returns the copy that this write made, if it is past its deadline
// with no end.
func (y *custody) unendedCopy(write string) *claims.Copy {
	i, found := slices.BinarySearchFunc(y.unended, wire.ID(write), func(c *claims.Copy, id wire.ID) int {
		return cmp.Compare(y.WriteRef(c).EventID, id)
	})
	if !found {
		return nil
	}
	return y.unended[i]
}

// extent says how far a finding goes, where its kind has a measure.
func (y *custody) extent(f metrics.Finding) string {
	switch f.Kind {
	case metrics.RetentionExceeded:
		return text.Extent(f.Seconds, y.unendedCopy(f.Subject) != nil) + " too long"
	case metrics.EndMissing:
		return text.Duration(y.SecondsOverdue(y.unendedCopy(f.Subject))) + " overdue"
	case metrics.ReportLate:
		return text.Duration(f.Seconds) + " late"
	case metrics.CheckpointsMissing:
		return text.Count(f.Count, "day") + " missed"
	case metrics.SignedAfterWithdrawal:
		return text.Count(f.Count, "record")
	}
	return ""
}

// gravest returns the first n findings of a group, those of greatest extent first.
func (y *custody) gravest(group findingGroup, n int) []metrics.Finding {
	if group.Kind != metrics.EndMissing {
		return firstOf(slices.Values(group.all), n, graverFirst)
	}
	// Such a finding has no seconds of its own.
	var findings []metrics.Finding
	for _, c := range firstOf(slices.Values(y.unended), n, func(a, b *claims.Copy) int {
		return cmp.Compare(a.Deadline, b.Deadline)
	}) {
		if y.SecondsOverdue(c) > 0 {
			findings = append(findings,
				metrics.Finding{Kind: metrics.EndMissing, Subject: string(y.WriteRef(c).EventID)})
		}
	}
	return findings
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
			if i, ok := slices.BinarySearchFunc(group.all, event, func(f metrics.Finding, id string) int {
				return cmp.Compare(f.Subject, id)
			}); ok {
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
	// SecondsOverdue is the time since the deadline, if the copy's end is overdue.
	SecondsOverdue int64 `json:"seconds_overdue,omitzero"`
}

func (y *custody) describe(c *claims.Copy) Copy {
	d := Copy{EventID: y.WriteRef(c).EventID, State: unverified}
	for _, position := range y.Lifecycle(c) {
		if y.Reports.At(int(position)).Kind == claims.Checkpoint {
			d.Checkpoints++
		}
	}
	verified := y.figures != nil
	if verified {
		d.State = string(c.State())
		d.Reasons = c.Reasons.Names()
		d.Findings = y.findingsOn(c)
		d.SecondsOverdue = y.SecondsOverdue(c)
	}
	if c.Write == claims.None {
		return d
	}
	write := y.Reports.At(int(c.Write))
	made := write.Written()
	d.CopyID = &made.CopyID
	d.Medium = &made.Medium
	d.Bytes = &made.Bytes
	d.AcquiredAt = &made.AcquiredAt
	d.WrittenAt = &write.OccurredAt
	d.LastAt = &c.Last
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
	if verified {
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
