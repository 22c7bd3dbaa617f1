package types

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
)

// ReportedCopy is one copy of content, as the snapshot by which its agreement
// counts has it. A time that was not reported is nil.
type ReportedCopy struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	PrincipalID string `json:"principal_id"`
	ClientID    string `json:"client_id"`
	Signer
	ResourceURL string `json:"resource_url"`

	EventID    string            `json:"event_id"` // of its write
	CopyID     *string           `json:"copy_id"`  // nil when the write is not in view
	State      metrics.CopyState `json:"state"`
	AcquiredAt *time.Time        `json:"acquired_at"`
	Deadline   *time.Time        `json:"deadline"`
	EndedAt    *time.Time        `json:"ended_at"`
	// SecondsOver and SecondsOverdue are as in [metrics.Copy].
	SecondsOver    int64 `json:"seconds_over"`
	SecondsOverdue int64 `json:"seconds_overdue"`

	SnapshotID string    `json:"snapshot_id"`
	SnapshotAt time.Time `json:"snapshot_at"`
	Trust      Trust     `json:"trust"`
	// FellBack and Forked say that another snapshot may tell otherwise.
	FellBack bool `json:"fell_back"`
	Forked   bool `json:"forked"`
}

// Service returns whose agreement it is.
func (c ReportedCopy) Service() Service { return Service{c.Origin, c.ServiceID} }

// Signer is the agent that accepted an agreement, and how far it is trusted.
type Signer struct {
	SignerID string `json:"signer"`
	// SignerTrust is "pinned", or "service_attested" if only the service vouches for its key.
	SignerTrust string `json:"signer_trust"`
	// PinnedForPrincipal says that the trust file also has it act for the principal.
	PinnedForPrincipal bool `json:"pinned_for_principal"`
}
