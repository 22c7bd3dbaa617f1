package rules

import (
	"math"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// WithdrawalGrace is how long a service has to notice a new revision.
const WithdrawalGrace wire.Seconds = 300

// CheckNotWithdrawn compares a receipt or a manifest with one revision after that
// which it cites. [Chain.Authorize] gives the same answer for all of them at once.
func CheckNotWithdrawn(
	later *wire.Authority, kind wire.Kind, kid wire.ID, key wire.JWK, scope Scope, at wire.Time,
) wire.Faults {
	if at <= later.IssuedAt.Add(WithdrawalGrace) {
		return nil
	}
	listed, err := appointed(later, kind, kid, scope)
	if err == nil && listed.JWK == key && at.Within(listed.NotBefore, listed.NotAfter) {
		return nil
	}
	return signedAfterWithdrawal(kind, kid, at, later)
}

func signedAfterWithdrawal(kind wire.Kind, kid wire.ID, at wire.Time, by *wire.Authority) wire.Faults {
	return wire.Faultf(wire.UnauthorizedSigner,
		"the %s is signed by key %q at %s, after revision %d of %s withdrew its right to",
		kind, kid, at, by.Revision, by.IssuedAt)
}

// grant is the times at which later revisions deny what a cited one permits.
// Each is worked out once, from that of the next revision, so that a record's
// cost does not depend on the number of revisions.
type grant struct {
	ended  denial  // the earliest that never stops
	paused *denial // where later revisions move not_before into the future, earliest first
}

type denial struct {
	from, until wire.Time
	by          *wire.Authority
	next        *denial
}

var neverWithdrawn = &grant{ended: denial{from: math.MaxInt64}}

func (g *grant) withdrawnBy(at wire.Time) *wire.Authority {
	if at >= g.ended.from {
		return g.ended.by
	}
	for d := g.paused; d != nil && d.from <= at; d = d.next {
		if at < d.until {
			return d.by
		}
	}
	return nil
}

// before takes the grant of revision later, which lists the key as kept or not
// at all, and returns that of the revision before it.
func (g grant) before(later *wire.Authority, kept *wire.ServiceKey) *grant {
	noticed := later.IssuedAt.Add(WithdrawalGrace + 1)
	if kept == nil {
		return &grant{ended: denial{from: noticed, by: later}}
	}
	if end := max(noticed, kept.NotAfter); end <= g.ended.from {
		g.ended = denial{from: end, by: later}
	}
	if noticed < kept.NotBefore {
		for g.paused != nil && g.paused.until <= kept.NotBefore {
			g.paused = g.paused.next
		}
		g.paused = &denial{noticed, kept.NotBefore, later, g.paused}
	}
	return &g
}

type grantKey struct {
	position     int
	kind         wire.Kind
	kid, service wire.ID
	prefix       wire.URL
}

// grant takes a key that the revision at position permits in scope.
func (c *Chain) grant(position int, kind wire.Kind, key *wire.ServiceKey, scope Scope) *grant {
	if position == len(c.revisions)-1 {
		return neverWithdrawn
	}
	id := grantKey{position, kind, key.Kid, scope.Binding.ServiceID, c.longestPrefix(scope.Resource)}
	g := neverWithdrawn
	var kept []*wire.ServiceKey // by the revisions after position
	for ; id.position < len(c.revisions)-1; id.position++ {
		if known, ok := c.grants.Load(id); ok {
			g = known.(*grant)
			break
		}
		next, err := appointed(&c.revisions[id.position+1].Body, kind, key.Kid, scope)
		if err != nil || next.JWK != key.JWK {
			kept = append(kept, nil)
			break
		}
		kept = append(kept, next)
	}
	for i := len(kept) - 1; i >= 0; i-- {
		id.position = position + i
		g = g.before(&c.revisions[id.position+1].Body, kept[i])
		c.grants.Store(id, g)
	}
	return g
}

// longestPrefix returns the longest of the chain's prefixes that begins resource.
// Every revision treats resources that share it alike, so they share a grant.
func (c *Chain) longestPrefix(resource wire.URL) wire.URL {
	prefixes := c.prefixes()
	for resource != "" && !prefixes[resource] {
		resource = resource[:strings.LastIndexByte(string(resource[:len(resource)-1]), '/')+1]
	}
	return resource
}

func (c *Chain) listPrefixes() map[wire.URL]bool {
	prefixes := map[wire.URL]bool{}
	for _, revision := range c.revisions {
		for _, service := range revision.Body.Services {
			for _, prefix := range service.ResourcePrefixes {
				prefixes[prefix] = true
			}
		}
	}
	return prefixes
}

// MayBeWithdrawn is false if no record that kid signed in scope, up to the time
// latest, can be found signed after withdrawal. It needs no record to say so.
func (c *Chain) MayBeWithdrawn(kid wire.ID, scope Scope, withAssets bool, latest wire.Time) bool {
	for _, kind := range []wire.Kind{wire.KindStatus, wire.KindIntake, wire.KindPayment} {
		if latest >= c.firstDenial(kind, kid, scope) {
			return true
		}
	}
	if !withAssets {
		return false
	}
	// An asset has a resource of its own.
	for prefix := range c.prefixes() {
		if latest >= c.firstDenial(wire.KindAsset, kid, Scope{scope.Binding, prefix}) {
			return true
		}
	}
	return false
}

// firstDenial returns the first time at which any revision denies what an earlier one permits.
func (c *Chain) firstDenial(kind wire.Kind, kid wire.ID, scope Scope) wire.Time {
	id := denialKey{
		kind: kind, kid: kid, service: scope.Binding.ServiceID, issuer: scope.Binding.Issuer,
		prefix: c.longestPrefix(scope.Resource),
	}
	if scope.Binding.DelegationID != nil {
		id.delegation = *scope.Binding.DelegationID
	}
	if known, ok := c.denials.Load(id); ok {
		return known.(wire.Time)
	}
	first := neverWithdrawn.ended.from
	for position, revision := range c.revisions {
		key, err := appointed(&revision.Body, kind, kid, scope)
		if err != nil {
			continue
		}
		g := c.grant(position, kind, key, scope)
		first = min(first, g.ended.from)
		if g.paused != nil {
			first = min(first, g.paused.from)
		}
	}
	c.denials.Store(id, first)
	return first
}

type denialKey struct {
	kind                     wire.Kind
	kid, service, delegation wire.ID
	issuer                   wire.Origin
	prefix                   wire.URL
}
