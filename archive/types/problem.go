package types

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Problem is one thing that is wrong with an agreement. A [Case] and a [Change] are each about one.
type Problem struct {
	// Kind is one of [CaseKinds].
	Kind string `json:"kind"`
	// Class is "finding", "gap", "unresolved", [HistoryClass], [TrustClass] or [ExportClass].
	Class string `json:"class"`
	// Party is whose it is, which may be another than the principal's agent. A change has it only for a finding.
	Party metrics.Party `json:"party,omitzero"`

	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	PrincipalID string `json:"principal_id"`
	ClientID    string `json:"client_id"`
	ResourceURL string `json:"resource_url"`

	// Subject is that of a finding, the event id of an unresolved copy's write, or a missing shipment's sequence.
	Subject string   `json:"subject,omitzero"`
	CopyID  string   `json:"copy_id,omitzero"`
	Reasons []string `json:"reasons,omitzero"` // of an unresolved copy, or the codes of a refusal
	Seconds int64    `json:"seconds,omitzero"`
	// AtLeast says that the copy has no end, so that Seconds may grow.
	AtLeast    bool        `json:"at_least,omitzero"`
	Count      int64       `json:"count,omitzero"`
	Divergence *Divergence `json:"divergence,omitzero"`
	// Withheld has the kinds that only refused snapshots show. A change's Count is then their rows.
	Withheld []string `json:"withheld,omitzero"`

	// SnapshotID is the latest snapshot that shows it: for a change, the latest new one. These
	// three are zero if the archive has no snapshot of the agreement.
	SnapshotID string    `json:"snapshot_id"`
	SnapshotAt time.Time `json:"snapshot_at,omitzero"`
	Trust      Trust     `json:"trust,omitzero"`
	// Superseded says that the snapshot by which the agreement counts does not show
	// it: later reports have settled it, or it is on the other side of a fork.
	Superseded bool `json:"superseded"`
}

// Service returns whose agreement it is.
func (p Problem) Service() Service { return Service{p.Origin, p.ServiceID} }

// The classes of problem that are not of a snapshot's contents.
const (
	HistoryClass = "history" // a fork or a rollback
	TrustClass   = "trust"   // the trust file refuses snapshots
	ExportClass  = "export"  // the provider has not sent all that it should have
)

// The kinds of problem that are no finding, gap, fork or rollback.
const (
	UnresolvedKind  = "unresolved"
	UntrustedKind   = "untrusted"
	StaleKind       = "stale"
	OutstandingKind = "outstanding"
	OmittedKind     = "omitted_record"
	BrokenChainKind = "broken_chain"
)

// Auditor is the party of a loss of trust, which only the trust file's owner can judge.
const Auditor metrics.Party = "auditor"
