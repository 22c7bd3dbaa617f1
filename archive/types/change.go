package types

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Since says which imports are new: those after a head, or those made at or after
// a time, by the clock of the machine that imported them. Set at most one. In the
// zero value all are new.
type Since struct {
	Head string
	Time time.Time
}

// Change is something wrong that the new imports show, and the earlier ones did not.
type Change struct {
	// Kind is a kind of finding or gap, or "unresolved", "fork", "rollback" or
	// "untrusted". The last represents all of an agreement's new snapshots that the
	// trust file refuses.
	Kind string `json:"kind"`
	// Class is "finding", "gap", "unresolved", "history" or "trust".
	Class string `json:"class"`
	// Party is whose duty a finding is about. It may be another than the principal's agent.
	Party metrics.Party `json:"party,omitzero"`

	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	PrincipalID string `json:"principal_id"`
	ClientID    string `json:"client_id"`
	ResourceURL string `json:"resource_url"`

	// Subject is that of a finding, or the event id of an unresolved copy's write.
	Subject string   `json:"subject,omitzero"`
	CopyID  string   `json:"copy_id,omitzero"`
	Reasons []string `json:"reasons,omitzero"` // of an unresolved copy, or the codes of a refusal
	Seconds int64    `json:"seconds,omitzero"`
	// AtLeast says that the copy has no end, so that Seconds may grow.
	AtLeast    bool        `json:"at_least,omitzero"`
	Count      int64       `json:"count,omitzero"`
	Divergence *Divergence `json:"divergence,omitzero"`
	// Withheld has the kinds that only refused snapshots show. Count is then their rows.
	Withheld []string `json:"withheld,omitzero"`

	// SnapshotID is the latest new snapshot that shows it.
	SnapshotID string    `json:"snapshot_id"`
	SnapshotAt time.Time `json:"snapshot_at"`
	Trust      Trust     `json:"trust"`
	// Superseded says that the snapshot by which the agreement counts does not show
	// it: later reports have settled it, or it is on the other side of a fork.
	Superseded bool `json:"superseded"`
	// Repeated says that earlier imports showed it too, but none that is still trusted.
	Repeated bool `json:"repeated"`
}

// The classes of change that are not of a snapshot's contents.
const (
	HistoryClass = "history"
	TrustClass   = "trust"
)

// Alarms reports whether a selection names the change. A repeated change has had its alarm.
func (c Change) Alarms(selection metrics.Selection) bool {
	if c.Class == TrustClass {
		return slices.ContainsFunc(c.Withheld, selection.Selects)
	}
	return !c.Repeated && selection.Selects(c.Kind)
}

// Changed says what a search for changes looked at.
type Changed struct {
	Imports int // the new ones, of any agreement
	// Head is the Since that goes on where this left off. It is "" after an error.
	Head     string
	Coverage Coverage
}

// NextHead returns the head to keep once the changes are delivered, or "" if the old one must
// stay. A mistyped filter must not use up the alarms of the one that was meant.
func (c Changed) NextHead() string {
	if len(c.Coverage.Unknown) > 0 {
		return ""
	}
	return c.Head
}
