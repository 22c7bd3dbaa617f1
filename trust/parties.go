package trust

import (
	"crypto/ecdsa"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func (e *Editor) pinnedEntry(origin string) (*trustfile.Origin, error) {
	if entry := e.entry(wire.Origin(origin)); entry != nil {
		return entry, nil
	}
	return nil, fmt.Errorf(
		"the trust file has no origin %s; pin its authority first, with `trust fetch` or `trust add`",
		wire.Quote(origin))
}

// pinsOf looks in every entry of the origin, since a file may repeat one.
func (e *Editor) pinsOf(origin, partyID string) []*trustfile.Pin {
	var pins []*trustfile.Pin
	for _, entry := range e.file.Origins {
		for i, pin := range entry.Parties {
			if entry.Origin == wire.Origin(origin) && pin.PartyID == wire.ID(partyID) {
				pins = append(pins, &entry.Parties[i])
			}
		}
	}
	return pins
}

// PinParty pins one key of an agent, gateway or payer. From then on a bundle
// of that origin may list only pinned keys for the party.
func (e *Editor) PinParty(origin, partyID string, key *ecdsa.PublicKey) (bool, error) {
	entry, err := e.pinnedEntry(origin)
	if err != nil {
		return false, err
	}
	party, err := wire.Parse[wire.ID](partyID)
	if err != nil {
		return false, fmt.Errorf("the party id %w", err)
	}
	jwk, err := wire.JWKOf(key)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(e.pinsOf(origin, partyID), func(pin *trustfile.Pin) bool { return pin.JWK == jwk }) {
		return false, nil
	}
	entry.Parties = append(entry.Parties, trustfile.Pin{PartyID: party, JWK: jwk})
	return true, nil
}

// PinPrincipal lets a pinned party agree for a principal. From then on the
// party may agree only for its pinned principals, and only the parties pinned
// for this principal may agree for it. That holds for past agreements too.
func (e *Editor) PinPrincipal(origin, partyID, principalID string) (bool, error) {
	principal, err := wire.Parse[wire.ID](principalID)
	if err != nil {
		return false, fmt.Errorf("the principal id %w", err)
	}
	pins := e.pinsOf(origin, partyID)
	if len(pins) == 0 {
		return false, fmt.Errorf("the trust file pins no key for party %s of %s; pin one first",
			wire.Quote(partyID), wire.Quote(origin))
	}
	if slices.ContainsFunc(pins, func(pin *trustfile.Pin) bool {
		return slices.Contains(pin.PrincipalIDs, principal)
	}) {
		return false, nil
	}
	for _, pin := range pins {
		pin.PrincipalIDs = append(pin.PrincipalIDs, principal)
	}
	return true, nil
}

// RequirePinnedParties makes any unpinned party of that origin a fault.
func (e *Editor) RequirePinnedParties(origin string) (bool, error) {
	entry, err := e.pinnedEntry(origin)
	if err != nil || entry.RequirePinned {
		return false, err
	}
	entry.RequirePinned = true
	return true, nil
}

// UnpinParty undoes [Editor.PinParty] for the key with this thumbprint. The party's
// principals stay for as long as it has another key.
func (e *Editor) UnpinParty(origin, partyID, thumbprint string) (bool, error) {
	key, err := parseThumbprint(thumbprint)
	if err != nil {
		return false, err
	}
	principals := e.principalsOf(origin, partyID)
	pinned := len(e.pinsOf(origin, partyID))
	isUnwanted := func(pin trustfile.Pin) bool { return pin.PartyID == wire.ID(partyID) && pin.JWK.Thumbprint() == key }
	for i, entry := range e.file.Origins {
		if entry.Origin == wire.Origin(origin) {
			e.file.Origins[i].Parties = without(entry.Parties, isUnwanted)
		}
	}
	if len(e.pinsOf(origin, partyID)) == pinned {
		return false, nil
	}
	e.setPrincipals(origin, partyID, principals)
	return true, nil
}

// UnpinPrincipal undoes [Editor.PinPrincipal]. A party whose last principal goes
// has no limit, as before its first.
func (e *Editor) UnpinPrincipal(origin, partyID, principalID string) (bool, error) {
	principals := e.principalsOf(origin, partyID)
	if !slices.Contains(principals, wire.ID(principalID)) {
		return false, nil
	}
	e.setPrincipals(origin, partyID, without(principals, func(id wire.ID) bool { return id == wire.ID(principalID) }))
	return true, nil
}

func (e *Editor) principalsOf(origin, partyID string) []wire.ID {
	return e.file.Anchors().Origins[wire.Origin(origin)].Principals[wire.ID(partyID)]
}

func (e *Editor) setPrincipals(origin, partyID string, principals []wire.ID) {
	for _, pin := range e.pinsOf(origin, partyID) {
		pin.PrincipalIDs = slices.Clone(principals)
	}
}

// AllowUnpinnedParties undoes [Editor.RequirePinnedParties].
func (e *Editor) AllowUnpinnedParties(origin string) (changed bool, err error) {
	for i, entry := range e.file.Origins {
		if entry.Origin == wire.Origin(origin) && entry.RequirePinned {
			e.file.Origins[i].RequirePinned = false
			changed = true
		}
	}
	return changed, nil
}

// without returns nil if nothing is left, so that the file leaves the member out.
func without[T any](list []T, isUnwanted func(T) bool) []T {
	return append([]T(nil), slices.DeleteFunc(list, isUnwanted)...)
}
