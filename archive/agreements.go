package archive

import (
	"context"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/trust"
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
}

// FellBack reports whether an older snapshot stands in for the newest.
func (a Agreement) FellBack() bool { return a.Trust == Trusted && a.Refused > 0 }

// Party is an agent, gateway or payer.
type Party struct {
	ID   string `json:"party_id"`
	Role string `json:"role"`
	// Trust is "pinned", "service_attested", or "untrusted" if the trust file does
	// not accept the snapshot.
	Trust string `json:"trust"`
}

// Agreements returns every agreement, as roots sees it. Nil roots pin nothing and
// refuse nothing. After damage it returns those that it can, with the error.
func (a *Archive) Agreements(ctx context.Context, roots *trust.Roots) (agreements []Agreement, err error) {
	summary, err := a.Summary(ctx, roots, Filter{})
	for _, row := range summary.Agreements {
		agreements = append(agreements, row.Agreement)
	}
	return agreements, err
}

func (s Snapshot) key() storage.Agreement {
	return storage.Agreement{Origin: s.Origin, ServiceID: s.ServiceID, AgreementID: s.AgreementID}
}

func (q *inquiry) agreement(s standing) Agreement {
	listed := s.listed()
	return Agreement{
		Snapshot: listed.Snapshot, Parties: q.parties(s.view),
		Trust: listed.Trust, StampedAt: listed.StampedAt, Refused: s.refused, Refusal: s.newest.Faults,
	}
}

func (q *inquiry) parties(v *view) (parties []Party) {
	if v.reliance == nil {
		return nil
	}
	for _, key := range v.reliance.Parties {
		party := Party{ID: string(key.PartyID), Role: string(key.Role), Trust: q.trustIn(v, key.PartyID)}
		if !slices.ContainsFunc(parties, func(other Party) bool { return other.ID == party.ID }) {
			parties = append(parties, party)
		}
	}
	return parties
}

// How far a party is trusted.
const (
	pinned          = report.Pinned
	serviceAttested = report.ServiceAttested
	untrustedParty  = "untrusted"
)

func (q *inquiry) trustIn(v *view, party wire.ID) string {
	switch {
	case v.trust == Untrusted:
		return untrustedParty
	case v.trust == Trusted && q.anchors.Origins[v.reliance.Binding.Origin].Pinned(party, v.Compromised):
		return pinned
	}
	return serviceAttested
}

// PartyTrust is the weakest trust among the parties.
func (a Agreement) PartyTrust() string {
	for _, level := range []string{untrustedParty, serviceAttested, pinned} {
		if slices.ContainsFunc(a.Parties, func(p Party) bool { return p.Trust == level }) {
			return level
		}
	}
	return untrustedParty
}
