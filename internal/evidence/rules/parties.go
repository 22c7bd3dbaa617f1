package rules

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

type partyKey struct{ party, kid wire.ID }

// Parties is an agreement's agents, gateways and payers, by their keys.
type Parties struct {
	Listed []wire.Party
	roles  map[wire.ID]wire.Role
	keys   map[partyKey]*wire.Party
	owners map[wire.JWK]wire.ID
}

// NewParties indexes a list, and checks it against itself, the authority
// revisions that come with it and the verifier's pins.
func NewParties(listed []wire.Party, revisions []*wire.Revision, anchors OriginAnchors) (*Parties, wire.Faults) {
	serviceKeys := map[wire.JWK]wire.ID{}
	for _, revision := range revisions {
		for _, service := range revision.Body.Services {
			for _, key := range service.Keys {
				serviceKeys[key.JWK] = service.ServiceID
			}
		}
	}
	p := &Parties{
		Listed: listed, roles: map[wire.ID]wire.Role{}, keys: map[partyKey]*wire.Party{}, owners: map[wire.JWK]wire.ID{},
	}
	var c checks
	for i, party := range listed {
		id := party.PartyID
		role, seen := p.roles[id]
		pins := anchors.Pins[id]
		owner := p.owners[party.JWK]
		switch {
		case p.keys[partyKey{id, party.Kid}] != nil:
			c.fail(wire.UntrustedParty, "party %q lists kid %q twice", id, party.Kid)
			continue
		case seen && role != party.Role:
			c.fail(wire.UntrustedParty, "party %q is both %s and %s", id, role, party.Role)
		case owner != "" && owner != id:
			c.fail(wire.UntrustedParty, "parties %q and %q share a key", owner, id)
		case serviceKeys[party.JWK] != "":
			c.fail(wire.UntrustedParty, "party %q shares a key with service %q", id, serviceKeys[party.JWK])
		case len(pins) > 0 && !slices.Contains(pins, party.JWK):
			c.fail(wire.UntrustedParty, "key %q of party %q (thumbprint %s) is not one that the trust file pins for it",
				party.Kid, id, party.JWK.Thumbprint())
		case len(pins) == 0 && anchors.RequirePinned && !seen:
			c.fail(wire.UntrustedParty, "party %q is not pinned, and the trust file requires pinned parties", id)
		}
		p.roles[id] = party.Role
		p.keys[partyKey{id, party.Kid}] = &listed[i]
		p.owners[party.JWK] = id
	}
	return p, c.faults
}

// Key returns the key with which a party in that role signs as kid.
func (p *Parties) Key(party wire.ID, role wire.Role, kid wire.ID) (*wire.JWK, wire.Faults) {
	if listed := p.keys[partyKey{party, kid}]; listed != nil && listed.Role == role {
		return &listed.JWK, nil
	}
	return nil, wire.Faultf(wire.UntrustedParty, "the parties list no %s %q with key %q", role, party, kid)
}

// Owner returns the party that lists a key, or "".
func (p *Parties) Owner(key wire.JWK) wire.ID { return p.owners[key] }

// Verify checks that record is signed by that party in that role.
func (p *Parties) Verify(record *wire.Envelope, party wire.ID, role wire.Role) wire.Faults {
	key, faults := p.Key(party, role, record.Kid)
	if key != nil && !record.SignedBy(*key) {
		return BadSignature(record)
	}
	return faults
}

// CheckGateway requires that id is a gateway.
func (p *Parties) CheckGateway(id wire.ID) wire.Faults {
	if p.roles[id] != wire.RoleGateway {
		return wire.Faultf(wire.UntrustedParty, "the parties list no gateway %q", id)
	}
	return nil
}

// Includes reports whether p lists every key of other, in the same way.
func (p *Parties) Includes(other []wire.Party) bool {
	return !slices.ContainsFunc(other, func(party wire.Party) bool {
		listed := p.keys[partyKey{party.PartyID, party.Kid}]
		return listed == nil || *listed != party
	})
}

// How far a party's key is trusted.
const (
	// Pinned means that the trust file has the key.
	Pinned = "pinned"
	// ServiceAttested means that only the service vouches for it.
	ServiceAttested = "service_attested"
)
