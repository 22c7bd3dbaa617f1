package rules

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Anchors is what a verifier trusts before it reads anything.
type Anchors struct {
	Origins map[wire.Origin]OriginAnchors
	Revoked map[wire.Bytes32]bool // by thumbprint
	// Compromised has, by thumbprint, the time from which a key is doubted.
	Compromised map[wire.Bytes32]wire.Time
	// TimestampAuthorities has the pinned certificates, in DER.
	TimestampAuthorities   [][]byte
	CompromisedAuthorities []CompromisedAuthority
}

// CompromisedAuthority is the certificate, in DER, of a timestamp authority whose key is doubted from a time on.
type CompromisedAuthority struct {
	Certificate []byte
	Since       wire.Time
}

// OriginAnchors is what a verifier trusts about one origin.
type OriginAnchors struct {
	Revisions     []*wire.Revision
	Pins          map[wire.ID][]wire.JWK
	RequirePinned bool
	// Principals has, for the pinned parties that list any, those for whom each may agree.
	Principals map[wire.ID][]wire.ID
}

// Chain is the known revisions of one origin's authority. It is safe for
// concurrent use.
type Chain struct {
	revisions []*wire.Revision // ascending
	position  map[wire.Digest]int

	grants   sync.Map // grantKey → *grant
	denials  sync.Map // denialKey → wire.Time
	prefixes func() map[wire.URL]bool
}

// NewChain orders revisions that the caller already trusts, and drops repeats.
func NewChain(revisions []*wire.Revision) *Chain {
	sorted := slices.SortedFunc(slices.Values(revisions), func(a, b *wire.Revision) int {
		return cmp.Or(cmp.Compare(a.Body.Revision, b.Body.Revision), slices.Compare(a.Digest[:], b.Digest[:]))
	})
	c := &Chain{position: map[wire.Digest]int{}}
	c.revisions = slices.CompactFunc(sorted, func(a, b *wire.Revision) bool { return a.Digest == b.Digest })
	c.prefixes = sync.OnceValue(c.listPrefixes)
	for i, revision := range c.revisions {
		c.position[revision.Digest] = i
	}
	return c
}

// Revisions returns the known revisions, oldest first. The caller must not change them.
func (c *Chain) Revisions() []*wire.Revision { return c.revisions }

// Revision returns the known revision with that digest, or nil.
func (c *Chain) Revision(digest wire.Digest) *wire.Revision {
	if i, ok := c.position[digest]; ok {
		return c.revisions[i]
	}
	return nil
}

// Newest returns the newest known revision, or nil.
func (c *Chain) Newest() *wire.Revision {
	if len(c.revisions) == 0 {
		return nil
	}
	return c.revisions[len(c.revisions)-1]
}

// CheckUnbroken requires one chain from revision number oldest to the newest
// known. A gap could hide a withdrawal.
func (c *Chain) CheckUnbroken(oldest wire.Int) error {
	for i := 1; i < len(c.revisions); i++ {
		if c.revisions[i-1].Body.Revision < oldest {
			continue
		}
		if err := CheckLink(c.revisions[i-1], c.revisions[i]); err != nil {
			return err
		}
	}
	return nil
}

// CheckLink requires that next directly follows previous.
func CheckLink(previous, next *wire.Revision) error {
	p, n := &previous.Body, &next.Body
	switch {
	case n.Origin != p.Origin:
		return fmt.Errorf("revision %d is of %s, but revision %d is of %s", n.Revision, n.Origin, p.Revision, p.Origin)
	case n.Revision == p.Revision:
		return fmt.Errorf("there are two different revisions %d: %s and %s", n.Revision, previous.Digest, next.Digest)
	case n.Revision != p.Revision+1:
		return fmt.Errorf("revision %d is not known, between revisions %d and %d", p.Revision+1, p.Revision, n.Revision)
	case !wire.Same(n.PreviousDigest, &previous.Digest):
		return fmt.Errorf("revision %d follows %s, but revision %d is %s", n.Revision, n.PreviousDigest, p.Revision,
			previous.Digest)
	case n.IssuedAt < p.IssuedAt:
		return fmt.Errorf("revision %d is issued at %s, before revision %d at %s", n.Revision, n.IssuedAt, p.Revision,
			p.IssuedAt)
	}
	return nil
}

// CheckCompatible requires that two different revisions could be in one chain.
func CheckCompatible(a, b *wire.Revision) error {
	if a.Body.Revision > b.Body.Revision {
		a, b = b, a
	}
	if b.Body.Revision-a.Body.Revision > 1 {
		return nil
	}
	return CheckLink(a, b)
}
