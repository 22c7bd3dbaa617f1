package types

import "time"

// Decision is one line of a file of decisions. It changes alarms, and only a [Discard] a figure or an answer.
type Decision struct {
	As CaseStatus `json:"as"`
	// It is about one case; or, as a bare id, about a snapshot's fork, rollback or lost trust;
	// or, as an [Outage], about a service; or, as a [Discard] or a [Hold], about an agreement.
	CaseID     string `json:"case_id,omitzero"`
	SnapshotID string `json:"snapshot_id,omitzero"`
	// SnapshotIDs are all that a discard lets an archive lack.
	SnapshotIDs []string `json:"snapshot_ids,omitzero"`

	// These tell a reader what it is about. No decision on a case depends on them.
	Kind        string `json:"kind,omitzero"`
	Origin      string `json:"origin,omitzero"`
	ServiceID   string `json:"service_id,omitzero"`
	AgreementID string `json:"agreement_id,omitzero"`
	PrincipalID string `json:"principal_id,omitzero"`
	Subject     string `json:"subject,omitzero"`
	// Extent is that of the case when it was decided.
	Extent
	// From and To are the first and the last second of an outage.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`

	By string    `json:"by,omitzero"`
	At time.Time `json:"at,omitzero"`
	// Until is the last second for which it holds, or zero if it does not expire.
	Until time.Time `json:"until,omitzero"`
	Note  string    `json:"note,omitzero"`

	// Line is its place in the file, or 0.
	Line int `json:"line,omitzero"`
}

// Extent is how bad a case is. What does not apply to its kind is zero.
type Extent struct {
	Seconds int64 `json:"seconds,omitzero"`
	Count   int64 `json:"count,omitzero"`
	// Since is when an agreement became stale, outstanding or untrusted, or a chain broken.
	Since time.Time `json:"since,omitzero"`
}

// Recurs reports whether it is a later lapse than another, which has then been over.
func (e Extent) Recurs(other Extent) bool { return !other.Since.IsZero() && e.Since.After(other.Since) }

// Exceeds reports whether it is worse than another in any way.
func (e Extent) Exceeds(other Extent) bool {
	return e.Seconds > other.Seconds || e.Count > other.Count || e.Since.After(other.Since)
}
