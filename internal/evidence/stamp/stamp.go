// Package stamp reads, checks and writes timestamps over a bundle's manifest:
// RFC 3161 tokens, bare or inside an RFC 4998 evidence record with its renewals.
// It does no I/O and reads no clock. Start with [Parse] and [NewChecker].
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

// Stamp is a well-formed stamp, whose signatures have not been checked.
type Stamp struct {
	header []byte // what precedes the chains in its record
	// timestamps has the first, and then each renewal that covers the token before it.
	timestamps []*timestamp
	badRenewal error // why the next one is not among them
}

// timestamp is an ArchiveTimeStamp.
type timestamp struct {
	contents []byte
	token    *token
	lists    [][][]byte // the reduced hash tree; none if the token is over the data itself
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
	return &Stamp{header: recordHeader, timestamps: []*timestamp{{contents: der, token: token}}}, nil
}

// Token returns the bytes of the first RFC 3161 token, which a whole batch shares.
func (s *Stamp) Token() []byte { return s.timestamps[0].token.der }

// Chain returns that token and its renewals, as far as each covers the one before it.
func (s *Stamp) Chain() (chain Chain) {
	for _, t := range s.timestamps {
		chain = append(chain, t.token.der)
	}
	return chain
}

// Answers reports whether the first token repeats the digest and nonce of a request.
func (s *Stamp) Answers(sha256Digest []byte, nonce *big.Int) bool {
	token := s.timestamps[0].token
	return token.isOver(sha256Digest) && token.nonce != nil && token.nonce.Cmp(nonce) == 0
}

// Covers reports whether the stamp is over these exact bytes of manifest.jws.
func (s *Stamp) Covers(manifest []byte) bool { return s.timestamps[0].covers(manifest) }

// CoversSeveral reports whether the same record serves more than one manifest.
func (s *Stamp) CoversSeveral() bool {
	lists := s.timestamps[0].lists
	return len(lists) > 0 && len(lists[0]) > 1
}

func (t *timestamp) covers(data []byte) bool {
	hash := t.token.imprintHash
	running := sum(hash, data)
	for depth, list := range t.lists {
		if depth > 0 {
			running = join(hash, append(slices.Clone(list), running))
			continue
		}
		if !slices.ContainsFunc(list, func(value []byte) bool { return bytes.Equal(value, running) }) {
			return false
		}
		running = nodeOf(hash, slices.Clone(list))
	}
	return bytes.Equal(running, t.token.imprint)
}
