package stamp

import (
	"bytes"
	"crypto"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// MaxChain is the most timestamps of one record that are read or written.
const MaxChain = 32

// The reasons why a stamp cannot be renewed.
var (
	ErrChainFull = fmt.Errorf("has %d timestamps, which is the most", MaxChain)
	ErrOtherHash = errors.New("uses another hash than SHA-256, which a renewal would have to keep")
	ErrNoRoom    = errors.New("would be larger than the limit of 1 MiB with a renewal")
)

// Chain is a token and its renewals, oldest first. All the records of one batch share it.
type Chain [][]byte

// SplitChain undoes the joining of a chain's tokens. It returns nil for other bytes.
func SplitChain(joined []byte) (chain Chain) {
	for rest := cryptobyte.String(joined); !rest.Empty(); {
		var token cryptobyte.String
		if !rest.ReadASN1Element(&token, asn1.SEQUENCE) {
			return nil
		}
		chain = append(chain, token)
	}
	return chain
}

// StartsWith reports whether the chain is another, or renews it.
func (c Chain) StartsWith(start Chain) bool {
	return len(start) <= len(c) && slices.EqualFunc(c[:len(start)], start, bytes.Equal)
}

// Leaf returns the digest that stands for the chain in the [Tree] of its next renewal. So one token renews any number
// of chains, and every record of each.
func (c Chain) Leaf() (wire.Digest, error) {
	if len(c) >= MaxChain {
		return wire.Digest{}, ErrChainFull
	}
	first, err := parseToken(c[0])
	if err != nil {
		return wire.Digest{}, err
	}
	if first.imprintHash != crypto.SHA256 {
		return wire.Digest{}, ErrOtherHash
	}
	return wire.Digest(nodeOf(crypto.SHA256, c.hashes())), nil
}

// hashes is the first list of the chain's renewal. Readers need only the last token's, but Bouncy Castle asks for all.
func (c Chain) hashes() (list [][]byte) {
	for _, token := range c {
		list = append(list, sum(crypto.SHA256, token))
	}
	return list
}

// RenewedBy reports whether a token is over the root, and may follow others in a record. It checks no signature.
func (t *Tree) RenewedBy(token []byte) bool { return t.StampedBy(token) && isFramed(token) }

// Renew returns a stamp's evidence record with a renewal at its end, given a token over the root. Leaf i must be that of
// the stamp's chain, or of a start of it. What follows that start is left out, and so are later chains, whose hashes
// over the first would no longer hold.
func (t *Tree) Renew(file []byte, i int, token []byte) ([]byte, error) {
	s, err := Parse(file)
	if err != nil {
		return nil, err
	}
	if !t.RenewedBy(token) {
		return nil, errors.New("cannot be renewed by a token that is over other bytes, or is not DER throughout")
	}
	chain := s.Chain()
	for length := len(chain); length > 0; length-- {
		if leaf, err := chain[:length].Leaf(); err != nil || leaf != t.levels[0][i] {
			continue
		}
		var timestamps [][]byte
		for _, kept := range s.timestamps[:length] {
			timestamps = append(timestamps, element(asn1.SEQUENCE, kept.contents))
		}
		record := encodeRecord(s.header, append(timestamps, t.timestamp(i, chain[:length].hashes(), token))...)
		if len(record) > MaxBytes {
			return nil, ErrNoRoom
		}
		return record, nil
	}
	return nil, errors.New("is not one that this renewal covers")
}
