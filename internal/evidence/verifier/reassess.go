package verifier

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Assessment is what a trust file says of a snapshot that was once valid.
type Assessment struct {
	Faults      wire.Faults // none if the snapshot stands; they name no place
	AllPinned   bool        // it stands, and every party is pinned
	Compromised []rules.Compromise
}

// Reassess gives the verdict that [Run] would give under other anchors, without
// the bundle. stampedAt is the earliest stamp that those anchors trust, or nil.
// It checks no signature, so it is only as sound as the stored reliance.
func Reassess(reliance *claims.Reliance, dates claims.Dates, anchors *rules.Anchors, stampedAt *wire.Time) Assessment {
	if len(dates.Latest) != len(reliance.Signers) || len(reliance.Authority) == 0 {
		return Assessment{Faults: wire.Faultf(wire.MalformedRecord, "the record of the snapshot's keys and authority is not whole")}
	}
	origin := anchors.Origins[reliance.Binding.Origin]
	_, partyFaults := rules.NewParties(reliance.Parties, nil, origin)
	faults := slices.Concat(
		reassessAuthority(reliance, dates.SnapshotAt, origin),
		partyFaults,
		origin.CheckPrincipal(reliance.Agent, reliance.Principal),
		rules.CheckStampTime(stampedAt, dates.SnapshotAt),
	)
	var compromised []rules.Compromise
	for i, signer := range reliance.Signers {
		compromise, refusal := anchors.CheckCompromised(signer, dates.Latest[i], stampedAt)
		faults = slices.Concat(faults, anchors.CheckRevoked(signer), refusal)
		if compromise != nil {
			compromised = append(compromised, *compromise)
			faults = append(faults, origin.CheckAttested(*compromise)...)
		}
	}
	if len(faults) > 0 {
		return Assessment{Faults: faults}
	}
	attested := slices.ContainsFunc(reliance.Parties, func(party wire.Party) bool { return !origin.Pinned(party.PartyID, compromised) })
	return Assessment{AllPinned: !attested, Compromised: compromised}
}

func reassessAuthority(reliance *claims.Reliance, snapshotAt wire.Time, origin rules.OriginAnchors) wire.Faults {
	bundled := reliance.Outlines()
	vouched := vouchedBy(origin.Revisions)
	for _, revision := range slices.Backward(bundled) {
		if !vouched[revision.Digest] {
			return explainUnknown(revision, rules.NewChain(origin.Revisions))
		}
		vouched.add(revision)
	}
	if faults := checkUnbroken(rules.NewChain(slices.Concat(origin.Revisions, bundled)), bundled[0]); len(faults) > 0 {
		return faults
	}
	// The bundle's own revisions withdrew nothing, or it would never have been valid.
	scope := rules.Scope{Binding: reliance.Binding, Resource: reliance.Resource}
	checkWithdrawal := func(kind wire.Kind, signer claims.Appointment, at wire.Time) wire.Faults {
		for _, later := range origin.Revisions {
			if later.Body.Revision <= signer.Revision {
				continue
			}
			if faults := rules.CheckNotWithdrawn(&later.Body, kind, signer.Kid, signer.Key, scope, at); len(faults) > 0 {
				return faults
			}
		}
		return nil
	}
	return slices.Concat(
		checkWithdrawal(wire.KindManifest, reliance.Manifest, snapshotAt),
		checkWithdrawal(wire.KindReceipt, reliance.Receipt, reliance.ReceiptAt),
	)
}
