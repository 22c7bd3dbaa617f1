// Package stamp reads, checks and writes timestamps over a bundle's manifest:
// RFC 3161 tokens, bare or inside an RFC 4998 evidence record. It does no I/O
// and reads no clock. Start with [Parse] and [NewChecker].
//
// Every error means that the stamp is bad, and reads on from "the stamp ".
package stamp

import (
	"bytes"
	"errors"
	"math/big"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

const (
	// MaxBytes is the size of the largest stamp.
	MaxBytes = 1 << 20
	// Suffix follows a bundle's name to make the name of its stamp.
	Suffix = ".ers"
)

var (
	errTooLarge = errors.New("is larger than the limit of 1 MiB")
	errNotStamp = errors.New("is not one whole evidence record, timestamp reply or token in DER; " +
		"it may be cut short, or have been saved as text")
)

// Stamp is a well-formed stamp, whose signature has not been checked.
type Stamp struct {
	token *token
	lists [][][]byte // the reduced hash tree; none if the token is over the manifest itself
}

// Parse reads an evidence record, a timestamp reply or a token. The stamp
// refers to data, which must not change.
func Parse(data []byte) (*Stamp, error) {
	if len(data) > MaxBytes {
		return nil, errTooLarge
	}
	stamp, err := parseDER(data)
	if err != nil && isBER(data) {
		return nil, errBER
	}
	return stamp, err
}

func parseDER(data []byte) (*Stamp, error) {
	body, ok := whole(data, asn1.SEQUENCE)
	switch {
	case ok && body.PeekASN1Tag(asn1.INTEGER):
		return parseRecord(body)
	case ok && body.PeekASN1Tag(asn1.SEQUENCE):
		return parseReply(body)
	case ok && body.PeekASN1Tag(asn1.OBJECT_IDENTIFIER):
		return parseBare(data)
	}
	return nil, errNotStamp
}

func parseBare(der cryptobyte.String) (*Stamp, error) {
	token, err := parseToken(der)
	if err != nil {
		return nil, err
	}
	return &Stamp{token: token}, nil
}

// Token returns the bytes of the RFC 3161 token, which a whole batch shares.
func (s *Stamp) Token() []byte { return s.token.der }

// Answers reports whether the token repeats the digest and nonce of a request.
func (s *Stamp) Answers(sha256Digest []byte, nonce *big.Int) bool {
	return s.token.isOver(sha256Digest) && s.token.nonce != nil && s.token.nonce.Cmp(nonce) == 0
}

// Covers reports whether the stamp is over these exact bytes of manifest.jws.
func (s *Stamp) Covers(manifest []byte) bool {
	hash := s.token.imprintHash
	running := sum(hash, manifest)
	for depth, list := range s.lists {
		if depth > 0 {
			running = join(hash, append(slices.Clone(list), running))
			continue
		}
		if !slices.ContainsFunc(list, func(value []byte) bool { return bytes.Equal(value, running) }) {
			return false
		}
		if len(list) > 1 {
			running = join(hash, slices.Clone(list))
		}
	}
	return bytes.Equal(running, s.token.imprint)
}

// CoversSeveral reports whether the same record serves more than one manifest.
func (s *Stamp) CoversSeveral() bool { return len(s.lists) > 0 && len(s.lists[0]) > 1 }
