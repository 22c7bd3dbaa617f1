package rules

import (
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Clash is a revision that lists a party's key as a service's. A bundle that
// holds both the party and that revision is faulty, and a bundle holds every
// revision up to the newest that it cites. So an agreement with that party stays
// under the revision before, even once the origin has withdrawn the key.
type Clash struct {
	Party, Service wire.ID
	Revision       wire.Int       // the first that lists the key
	Before         *wire.Revision // the last without the clash

	later []*wire.Revision // all after Before
}

// ClashAfter returns the first clash with an agreement's parties after the
// revision that its receipt cites, or nil.
func (c *Chain) ClashAfter(cited wire.Digest, parties []wire.Party) *Clash {
	position, known := c.position[cited]
	if !known {
		return nil
	}
	owners := map[wire.JWK]wire.ID{}
	for _, party := range parties {
		owners[party.JWK] = party.PartyID
	}
	for i := position + 1; i < len(c.revisions); i++ {
		authority := &c.revisions[i].Body
		for _, service := range authority.Services {
			for _, key := range service.Keys {
				if party, shared := owners[key.JWK]; shared {
					return &Clash{
						Party: party, Service: service.ServiceID, Revision: authority.Revision,
						Before: c.revisions[i-1], later: c.revisions[i:],
					}
				}
			}
		}
	}
	return nil
}

// SigningKid is [SigningKid] under the revision before the clash. That one must
// be in its window, and every later one must still give the key the same right.
func (c *Clash) SigningKid(kind wire.Kind, key wire.JWK, scope Scope, at wire.Time) (wire.ID, error) {
	kid, err := SigningKid(&c.Before.Body, kind, key, scope, at)
	if err != nil {
		return "", c.deadEnd(err)
	}
	for _, revision := range c.later {
		listed, err := appointed(&revision.Body, kind, kid, scope)
		if err != nil {
			return "", c.deadEnd(err)
		}
		if listed.JWK != key || !at.Within(listed.NotBefore, listed.NotAfter) {
			return "", c.deadEnd(fmt.Errorf("revision %d has retired key %q", revision.Body.Revision, kid))
		}
	}
	return kid, nil
}

func (c *Clash) deadEnd(cause error) error {
	return fmt.Errorf("%s, so the agreement can cite nothing after revision %d; but %w",
		c.cause(), c.Before.Body.Revision, cause)
}

// Admits reports whether a record of the agreement may cite a revision.
func (c *Clash) Admits(cited *wire.Revision) bool {
	return cited != nil && cited.Body.Revision < c.Revision
}

func (c *Clash) cause() string {
	return fmt.Sprintf("revision %d of the authority lists a key of party %q as a key of service %q",
		c.Revision, c.Party, c.Service)
}

// String tells an operator what happened, and how long the agreement can go on.
func (c *Clash) String() string {
	before := &c.Before.Body
	return fmt.Sprintf("%s, so the agreement stays under revision %d, which ends at %s",
		c.cause(), before.Revision, before.ExpiresAt)
}
