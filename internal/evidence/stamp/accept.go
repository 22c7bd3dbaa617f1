package stamp

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Result is what a stamp without a fault says. Believe it only if it is Trusted. It then describes the earliest
// accepted timestamp of the chain, and otherwise the first.
type Result struct {
	At        wire.Time // the token's time plus its accuracy, rounded up to a second
	Authority string    // the signer's name, printable
	Trusted   bool
	Distrust  string // why it is not trusted, printable
	// Since is the earliest possible theft of a key that the timestamp rests on, or nil.
	Since *wire.Time

	// Renewals are the other accepted timestamps, in the chain's order.
	Renewals []Renewal
	// Skipped are the timestamps that give no time.
	Skipped []Skipped
	// Chain has the sound tokens, accepted or not. It is what a renewal must cover.
	Chain Chain
}

// Renewal is an accepted timestamp over an earlier token.
type Renewal struct {
	At        wire.Time
	Authority string
}

// Skipped is a timestamp that gives no time.
type Skipped struct {
	Authority, Reason string // printable
	IsRenewal         bool
}

// Check checks that a stamp covers these bytes of manifest.jws, and then its chain.
func (c *Checker) Check(s *Stamp, manifest []byte) (Result, error) {
	if !s.Covers(manifest) {
		return Result{},
			errors.New("does not cover this manifest.jws: it is another bundle's, or one of the two was altered")
	}
	chain := s.Chain()
	result, err := c.CheckChain(chain)
	if err == nil && s.badRenewal != nil && len(result.Chain) == len(chain) {
		result.Skipped = append(result.Skipped, badRenewal(s.badRenewal))
	}
	return result, err
}

// CheckToken checks a token that has no renewal, whatever it is over.
func (c *Checker) CheckToken(token []byte) (Result, error) { return c.CheckChain(Chain{token}) }

// CheckChain checks a chain, whatever its first token is over. The caller vouches that each token is over the one before
// it, as in [Stamp.Chain]. Only the first token can be a fault.
func (c *Checker) CheckChain(chain Chain) (Result, error) {
	var tokens []Result
	var bad error
	for _, der := range chain[:min(len(chain), MaxChain)] {
		var token Result
		if token, bad = c.checkOnce(der); bad != nil {
			break
		}
		tokens = append(tokens, token)
	}
	if len(tokens) == 0 {
		return Result{}, bad
	}
	distrustCompromised(tokens)

	earliest := 0
	for i, token := range tokens {
		if token.Trusted && (!tokens[earliest].Trusted || token.At < tokens[earliest].At) {
			earliest = i
		}
	}
	result := tokens[earliest]
	result.Chain = chain[:len(tokens)]
	for i, token := range tokens {
		if !token.Trusted {
			result.Skipped = append(result.Skipped, Skipped{token.Authority, token.Distrust, i > 0})
		} else if i > 0 && i != earliest {
			result.Renewals = append(result.Renewals, Renewal{token.At, token.Authority})
		}
	}
	if bad != nil {
		result.Skipped = append(result.Skipped, badRenewal(bad))
	}
	return result, nil
}

// distrustCompromised leaves Trusted only on the tokens that are accepted. A thief can state any time, so a compromised
// token counts only if a later, accepted one shows that it existed before the theft.
func distrustCompromised(tokens []Result) {
	for i, token := range slices.Backward(tokens) {
		if !token.Trusted || token.Since == nil {
			continue
		}
		if !slices.ContainsFunc(tokens[i+1:], func(later Result) bool { return later.Trusted && later.At < *token.Since }) {
			tokens[i].Trusted = false
			tokens[i].Distrust = fmt.Sprintf(
				"its authority is taken as compromised since %s, and no trusted renewal is older", token.Since)
		}
	}
}

func badRenewal(cause error) Skipped {
	return Skipped{unknownAuthority, printable("it " + cause.Error() + "; no renewal after it counts either"), true}
}

// theft is a key that the trust file doubts, and from when.
type theft struct {
	certificate *x509.Certificate
	since       wire.Time
}

// earliestTheft returns nil unless a listed key is on one of the paths. A path ends at its first pinned certificate,
// which needs no issuer's word.
func (c *Checker) earliestTheft(paths [][]*x509.Certificate) (since *wire.Time) {
	for _, path := range paths {
		for _, certificate := range path {
			for _, listed := range c.thefts {
				if SameKey(listed.certificate, certificate) && (since == nil || listed.since < *since) {
					since = &listed.since
				}
			}
			if slices.ContainsFunc(c.pinned, certificate.Equal) {
				break
			}
		}
	}
	return since
}

// SameKey reports whether two certificates are for one key. Thefts go by the key, since anyone can give a certificate
// another digest.
func SameKey(a, b *x509.Certificate) bool {
	if key, ok := a.PublicKey.(interface{ Equal(crypto.PublicKey) bool }); ok {
		return key.Equal(b.PublicKey)
	}
	return slices.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
}
