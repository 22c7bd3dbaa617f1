package types

import (
	"math/big"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Agreement is an agreement as its newest trusted snapshot has it. If none is
// trusted it shows the newest, with [RetentionUntrusted] and untrusted parties.
type Agreement struct {
	Snapshot
	Parties []Party `json:"parties"`

	Trust     Trust      `json:"trust"`
	StampedAt *time.Time `json:"stamped_at"`
	// Refused counts the newer snapshots that the trust file does not accept. If it
	// is not 0 and Trust is [Trusted], the agreement has fallen back to an older one.
	Refused int `json:"refused"`
	// Refusal says why the newest snapshot is not accepted.
	Refusal verify.Faults `json:"refusal"`
	// Forked says that it has a fork or a rollback, so that another snapshot may tell otherwise.
	Forked bool `json:"forked"`
	// VouchedAt is the time of a later shipment, by which the snapshot, being at rest, still tells all.
	VouchedAt *time.Time `json:"vouched_at,omitzero"`
	// OutstandingSince and MissingShipment are as in [metrics.Doubts].
	OutstandingSince time.Time `json:"outstanding_since,omitzero"`
	MissingShipment  int64     `json:"missing_shipment,omitzero"`
}

// FellBack reports whether an older snapshot is used in place of the newest.
func (a Agreement) FellBack() bool { return a.Trust == Trusted && a.Refused > 0 }

// PartyTrust returns the weakest trust among the parties.
func (a Agreement) PartyTrust() string {
	for _, level := range []string{string(Untrusted), rules.ServiceAttested, rules.Pinned} {
		if slices.ContainsFunc(a.Parties, func(p Party) bool { return p.Trust == level }) {
			return level
		}
	}
	return string(Untrusted)
}

// Service is one provider's appointment by one publisher.
type Service struct {
	Origin    string `json:"origin"`
	ServiceID string `json:"service_id"`
}

// Party is an agent, gateway or payer.
type Party struct {
	ID   string `json:"party_id"`
	Role string `json:"role"`
	// Trust is "pinned", "service_attested", or "untrusted" if the trust file does
	// not accept the snapshot.
	Trust string `json:"trust"`
}

// Current is an agreement by the snapshot that counts, with the reasons to doubt that snapshot.
type Current struct {
	Agreement
	Divergences []Divergence   `json:"divergences"`
	Doubts      metrics.Doubts `json:"doubts"`
}

// Answered is an agreement with its answer to "was anything kept too long?".
type Answered struct {
	Agreement
	Answer metrics.Answer `json:"answer"`
	// StopsBefore is as in [metrics.Doubts].
	StopsBefore time.Time `json:"stops_before,omitzero"`
	// FindingsOfOthers counts those of the findings that are a gateway's or a service's.
	FindingsOfOthers int64 `json:"findings_of_others"`
}

// Summary is some agreements, and their totals.
type Summary struct {
	Agreements []Answered
	// Verdicts counts the agreements by their retention verdict.
	Verdicts map[metrics.Retention]int
	// The sums leave out the agreements that are not trusted.
	Reports, Copies, Unresolved, Findings, Gaps int64
	ByteSeconds                                 *big.Int
	Coverage                                    Coverage
}

// Conflicts is what is wrong with one agreement.
type Conflicts struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	// Unresolved and Findings are those of SnapshotID, the newest.
	SnapshotID  string               `json:"snapshot_id"`
	Unresolved  []metrics.Unresolved `json:"unresolved"`
	Findings    []metrics.Finding    `json:"findings"`
	Divergences []Divergence         `json:"divergences"` // among all its snapshots
}
