package rules

import (
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Signer is a key that signed something in a snapshot.
type Signer struct {
	Thumbprint wire.Bytes32 `json:"thumbprint"`
	Kid        wire.ID      `json:"kid"`
	Party      wire.ID      `json:"party_id,omitzero"` // empty for a service's key
	OfManifest bool         `json:"of_manifest,omitzero"`
}

// Support is why the records of a compromised key are still accepted.
type Support string

const (
	// RestsOnStamp means that the snapshot was stamped before the key was lost.
	RestsOnStamp Support = "stamp"
	// RestsOnService means that only the service dates them before the loss.
	RestsOnService Support = "service"
)

// Compromise is a compromised key whose records are accepted.
type Compromise struct {
	Thumbprint wire.Bytes32
	Kid, Party wire.ID
	Since      wire.Time
	RestsOn    Support
}

// CheckRevoked refuses a revoked key, whatever time its record states.
func (a *Anchors) CheckRevoked(signer Signer) wire.Faults {
	if !a.Revoked[signer.Thumbprint] {
		return nil
	}
	return wire.Faultf(wire.RevokedKey, "it is signed by key %q (thumbprint %s), which the trust file revokes",
		signer.Kid, signer.Thumbprint)
}

// Doubts reports whether a key was compromised by that time.
func (a *Anchors) Doubts(thumbprint wire.Bytes32, at wire.Time) bool {
	since, compromised := a.Compromised[thumbprint]
	return compromised && at >= since
}

// CheckStampTime refuses a snapshot that is dated after its trusted stamp, if it has one.
func CheckStampTime(stampedAt *wire.Time, snapshotAt wire.Time) wire.Faults {
	if stampedAt == nil || stampedAt.Add(wire.Skew) >= snapshotAt {
		return nil
	}
	return wire.WithHint("the provider dated the snapshot in the future, or one of the two clocks was wrong; "+
		"keep the bundle and its stamp together",
		wire.Faultf(wire.BadChronology, "it was stamped at %s, but says that it was taken later, at %s",
			*stampedAt, snapshotAt))
}

const hintCompromised = "a thief could have signed this; rely on a snapshot from before that time, " +
	"or on a stamp from before it, and see `trust list` for the date"

// CheckCompromised says whether, and on what, a key's records are accepted. latest is
// the latest date that the service gives any of them, and stampedAt is nil
// without a trusted stamp. It returns nil and no fault for a key that is sound,
// and for a revoked one, which is refused already.
func (a *Anchors) CheckCompromised(signer Signer, latest wire.Time, stampedAt *wire.Time) (*Compromise, wire.Faults) {
	since, compromised := a.Compromised[signer.Thumbprint]
	if !compromised || a.Revoked[signer.Thumbprint] {
		return nil, nil
	}
	compromise := &Compromise{Thumbprint: signer.Thumbprint, Kid: signer.Kid, Party: signer.Party, Since: since}
	var reason string
	switch {
	case stampedAt != nil && !a.Doubts(signer.Thumbprint, *stampedAt):
		compromise.RestsOn = RestsOnStamp
		return compromise, nil
	case signer.OfManifest:
		reason = "no trusted stamp shows that the manifest is older"
	case a.Doubts(signer.Thumbprint, latest):
		reason = "neither the service nor a trusted stamp dates the record earlier"
	default:
		compromise.RestsOn = RestsOnService
		return compromise, nil
	}
	return nil, wire.WithHint(hintCompromised, wire.Faultf(wire.RevokedKey,
		"it is signed by key %q (thumbprint %s), which is compromised since %s, and %s",
		signer.Kid, signer.Thumbprint, since, reason))
}

// Pinned reports whether the trust file, not just the service, vouches for a
// party in a snapshot with those compromised keys.
func (o OriginAnchors) Pinned(party wire.ID, compromised []Compromise) bool {
	return len(o.Pins[party]) > 0 && !slices.ContainsFunc(compromised, func(c Compromise) bool {
		return c.Party == party && c.RestsOn == RestsOnService
	})
}

// CheckAttested refuses, where pins are required, a party whose records rest on the service.
func (o OriginAnchors) CheckAttested(c Compromise) wire.Faults {
	if !o.RequirePinned || c.Party == "" || c.RestsOn != RestsOnService {
		return nil
	}
	return wire.WithHint("verify it with a stamp from before that time, if there is one", wire.Faultf(wire.UntrustedParty,
		"key %q of party %q is compromised since %s, so its records rest on the service's word, "+
			"and the trust file requires pinned parties", c.Kid, c.Party, c.Since))
}

const hintPrincipal = "ask the principal whether this party acts for it; if it does, say so with `trust pin --principal`"

// CheckPrincipal requires that the party who accepted may agree for the principal.
func (o OriginAnchors) CheckPrincipal(party, principal wire.ID) wire.Faults {
	principals, limited := o.Principals[party]
	if slices.Contains(principals, principal) {
		return nil
	}
	if limited {
		return wire.WithHint(hintPrincipal, wire.Faultf(wire.UntrustedParty,
			"party %q agreed for the principal %q, which the trust file does not list for it", party, principal))
	}
	for others := range maps.Values(o.Principals) {
		if slices.Contains(others, principal) {
			return wire.WithHint(hintPrincipal, wire.Faultf(wire.UntrustedParty,
				"party %q agreed for the principal %q, for which the trust file lists only other parties",
				party, principal))
		}
	}
	return nil
}
