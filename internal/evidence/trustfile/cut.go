package trustfile

import (
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Needs gathers what some verified bundles need of a trust file. It keeps no
// bundle. The zero value is ready.
type Needs struct {
	origins map[wire.Origin]*names
	keys    map[wire.Bytes32]bool // by thumbprint, pinned or not
}

// names is who takes part in the agreements of one origin.
type names struct{ parties, principals map[wire.ID]bool }

// Add notes one verified bundle.
func (n *Needs) Add(facts *claims.Facts) {
	if n.origins == nil {
		n.origins = map[wire.Origin]*names{}
		n.keys = map[wire.Bytes32]bool{}
	}
	origin := facts.Manifest.Binding.Origin
	if n.origins[origin] == nil {
		n.origins[origin] = &names{parties: map[wire.ID]bool{}, principals: map[wire.ID]bool{}}
	}
	n.origins[origin].principals[facts.Agreement.Offer.Body.Request.PrincipalID] = true
	for _, party := range facts.Parties.Listed {
		n.origins[origin].parties[party.PartyID] = true
		n.keys[party.JWK.Thumbprint()] = true
	}
	// These are the pinned revisions, and the earlier ones that the bundle brings.
	for _, revision := range facts.Chain.Revisions() {
		for _, service := range revision.Body.Services {
			for _, key := range service.Keys {
				n.keys[key.JWK.Thumbprint()] = true
			}
		}
	}
}

// Cut returns the text of a trust file that judges those bundles as anchors
// do, and names no other party or principal. It keeps every revision of their
// origins, every timestamp authority with its theft, and each revocation and
// compromise of a key that it or they hold.
func (n *Needs) Cut(anchors *rules.Anchors) []byte {
	file := Of(anchors)
	file.Origins = slices.DeleteFunc(file.Origins, func(origin Origin) bool { return n.origins[origin.Origin] == nil })
	keys := maps.Clone(n.keys)
	for i := range file.Origins {
		origin := &file.Origins[i]
		origin.Parties = n.origins[origin.Origin].pinsAmong(origin.Parties)
		for _, pin := range origin.Parties {
			keys[pin.JWK.Thumbprint()] = true
		}
	}
	file.RevokedKeys = slices.DeleteFunc(file.RevokedKeys, func(thumbprint wire.Bytes32) bool { return !keys[thumbprint] })
	file.CompromisedKeys = slices.DeleteFunc(file.CompromisedKeys,
		func(key Compromise) bool { return !keys[key.Thumbprint] })
	return file.Text()
}

// pinsAmong also keeps a party that only lists a needed principal, since that
// is what bars others from agreeing for it.
func (n *names) pinsAmong(pins []Pin) []Pin {
	var kept []Pin
	for _, pin := range pins {
		// A list that becomes empty is not nil, and so stays a limit.
		pin.PrincipalIDs = slices.DeleteFunc(pin.PrincipalIDs, func(id wire.ID) bool { return !n.principals[id] })
		if len(pin.PrincipalIDs) > 0 || n.parties[pin.PartyID] {
			kept = append(kept, pin)
		}
	}
	return kept
}
