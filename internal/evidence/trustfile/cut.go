package trustfile

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Needs is what some bundles of one origin name.
type Needs struct {
	Parties    []wire.ID
	Principals []wire.ID
	Keys       []wire.Bytes32 // thumbprints of the keys that the bundles list, pinned or not
}

// Cut returns the text of a trust file that judges those bundles as anchors
// do, and names no other party or principal. It keeps every revision of their
// origins, every timestamp authority, and each revocation and compromise of a
// key that it or they hold.
func Cut(anchors *rules.Anchors, needs map[wire.Origin]Needs) []byte {
	file := Of(anchors)
	file.Origins = slices.DeleteFunc(file.Origins, func(origin Origin) bool {
		_, needed := needs[origin.Origin]
		return !needed
	})
	keys := map[wire.Bytes32]bool{}
	for _, need := range needs {
		for _, thumbprint := range need.Keys {
			keys[thumbprint] = true
		}
	}
	for i := range file.Origins {
		origin := &file.Origins[i]
		origin.Parties = needs[origin.Origin].pinsAmong(origin.Parties)
		origin.addKeysTo(keys)
	}
	file.RevokedKeys = slices.DeleteFunc(file.RevokedKeys, func(thumbprint wire.Bytes32) bool { return !keys[thumbprint] })
	file.CompromisedKeys = slices.DeleteFunc(file.CompromisedKeys, func(key Compromise) bool { return !keys[key.Thumbprint] })
	return file.Text()
}

// pinsAmong also keeps a party that only lists a needed principal, since that
// is what bars others from agreeing for it.
func (n Needs) pinsAmong(pins []Pin) []Pin {
	var kept []Pin
	for _, pin := range pins {
		// A list that becomes empty is not nil, and so stays a limit.
		pin.PrincipalIDs = slices.DeleteFunc(pin.PrincipalIDs, func(id wire.ID) bool { return !slices.Contains(n.Principals, id) })
		if len(pin.PrincipalIDs) > 0 || slices.Contains(n.Parties, pin.PartyID) {
			kept = append(kept, pin)
		}
	}
	return kept
}

func (o *Origin) addKeysTo(keys map[wire.Bytes32]bool) {
	for _, pin := range o.Parties {
		keys[pin.JWK.Thumbprint()] = true
	}
	for _, revision := range o.Authority {
		for _, service := range revision.parsed.Body.Services {
			for _, key := range service.Keys {
				keys[key.JWK.Thumbprint()] = true
			}
		}
	}
}
