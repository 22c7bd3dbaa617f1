// Package es256 makes and checks ES256 signatures. It is the only package that
// imports jwx, whose high-level calls verify a re-encoding of a token; here
// every call takes the exact signing input.
package es256

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"errors"
	"math/big"

	"github.com/lestrrat-go/jwx/v2/jwa"
	"github.com/lestrrat-go/jwx/v2/jwk"
	"github.com/lestrrat-go/jwx/v2/jws"
)

// Point is a P-256 public key: x, then y.
type Point [64]byte

// Signature is r, then s.
type Signature [64]byte

var errCurve = errors.New("the key is not on the P-256 curve")

// PointOf returns the coordinates of a P-256 key, and refuses other curves.
func PointOf(key *ecdsa.PublicKey) (Point, error) {
	if key == nil || key.Curve != elliptic.P256() {
		return Point{}, errCurve
	}
	encoded, err := key.Bytes()
	if err != nil {
		return Point{}, errCurve
	}
	return Point(encoded[1:]), nil
}

func (p Point) uncompressed() []byte { return append([]byte{4}, p[:]...) }

// PublicKey fails for a point that is not on the curve.
func (p Point) PublicKey() (*ecdsa.PublicKey, error) {
	key, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), p.uncompressed())
	if err != nil {
		return nil, errCurve
	}
	return key, nil
}

// Thumbprint returns the key's RFC 7638 SHA-256 thumbprint.
func (p Point) Thumbprint() (thumbprint [32]byte, err error) {
	public, err := p.PublicKey()
	if err != nil {
		return thumbprint, err
	}
	key, err := jwk.FromRaw(public)
	if err != nil {
		return thumbprint, err
	}
	sum, err := key.Thumbprint(crypto.SHA256)
	copy(thumbprint[:], sum)
	return thumbprint, err
}

// Verify checks one signature with jwx and the standard library.
func Verify(key Point, input []byte, signature Signature) bool {
	public, err := key.PublicKey()
	if err != nil {
		return false
	}
	verifier, err := jws.NewVerifier(jwa.ES256)
	return err == nil && verifier.Verify(input, signature[:], public) == nil
}

// Detached is a signature with the hash of its input, for one that is kept long
// and seldom checked.
type Detached struct {
	hash      [32]byte
	signature Signature
}

// Detach keeps what is needed to check a signature over input.
func Detach(input []byte, signature Signature) Detached {
	return Detached{sha256.Sum256(input), signature}
}

// MadeBy checks the signature with the standard library.
func (d *Detached) MadeBy(key Point) bool {
	public, err := key.PublicKey()
	if err != nil {
		return false
	}
	r, s := new(big.Int).SetBytes(d.signature[:32]), new(big.Int).SetBytes(d.signature[32:])
	return ecdsa.Verify(public, d.hash[:], r, s)
}
