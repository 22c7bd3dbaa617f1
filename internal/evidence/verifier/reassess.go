package verifier

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Assessment is what a trust file says of a snapshot that was once valid.
type Assessment struct {
	Faults      wire.Faults // none if the snapshot is accepted; they name no place
	AllPinned   bool        // it is accepted, and every party is pinned
	Compromised []rules.Compromise
}

// Reassess gives the verdict that [Run] would give under other anchors, without
// the bundle. stampedAt is the earliest stamp that those anchors trust, or nil.
// It checks no signature, so it is only as sound as the stored inputs.
func Reassess(inputs *claims.TrustInputs, dates claims.Dates, anchors *rules.Anchors, stampedAt *wire.Time) Assessment {
	if len(dates.Latest) != len(inputs.Signers) || len(inputs.Authority) == 0 {
		return Assessment{Faults: wire.Faultf(wire.MalformedRecord,
			"the record of the snapshot's keys and authority is not whole")}
	}
	origin := anchors.Origins[inputs.Binding.Origin]
	_, partyFaults := rules.NewParties(inputs.Parties, nil, origin)
	faults := slices.Concat(
		reassessAuthority(inputs, dates.SnapshotAt, origin),
		partyFaults,
		origin.CheckPrincipal(inputs.Agent, inputs.Principal),
		rules.CheckStampTime(stampedAt, dates.SnapshotAt),
	)
	var compromised []rules.Compromise
	for i, signer := range inputs.Signers {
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
	attested := slices.ContainsFunc(inputs.Parties, func(party wire.Party) bool {
		return !origin.Pinned(party.PartyID, compromised)
	})
	return Assessment{AllPinned: !attested, Compromised: compromised}
}

func reassessAuthority(inputs *claims.TrustInputs, snapshotAt wire.Time, origin rules.OriginAnchors) wire.Faults {
	bundled := inputs.Outlines()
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
	scope := rules.Scope{Binding: inputs.Binding, Resource: inputs.Resource}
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
		checkWithdrawal(wire.KindManifest, inputs.Manifest, snapshotAt),
		checkWithdrawal(wire.KindReceipt, inputs.Receipt, inputs.ReceiptAt),
	)
}
