package wire

import (
	"crypto"
	"crypto/ecdsa"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
)

var strictBase64 = base64.RawURLEncoding.Strict()

// decodeBase64 accepts canonical unpadded base64url only. Even a strict
// decoder skips line ends, so they are looked for first.
func decodeBase64(text string) ([]byte, bool) {
	if strings.IndexByte(text, '\n') >= 0 || strings.IndexByte(text, '\r') >= 0 {
		return nil, false
	}
	data, err := strictBase64.DecodeString(text)
	return data, err == nil
}

// Base64 is bytes written as canonical unpadded base64url.
type Base64 []byte

func (b Base64) MarshalText() ([]byte, error) { return strictBase64.AppendEncode(nil, b), nil }

func (b *Base64) UnmarshalText(text []byte) error {
	data, ok := decodeBase64(string(text))
	if !ok {
		return errors.New("must be base64url without padding or line breaks")
	}
	*b = data
	return nil
}

// Bytes32 is a coordinate or a thumbprint: 32 bytes in base64url.
type Bytes32 [32]byte

func (b Bytes32) String() string { return strictBase64.EncodeToString(b[:]) }

func (b Bytes32) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

func (b *Bytes32) UnmarshalText(text []byte) error {
	data, ok := decodeBase64(string(text))
	if !ok || len(data) != len(b) {
		return errors.New("must be 32 bytes in base64url without padding (43 characters)")
	}
	*b = Bytes32(data)
	return nil
}

// JWK is a P-256 public key. Two that are equal are the same key.
type JWK struct {
	Kty string  `json:"kty"`
	Crv string  `json:"crv"`
	X   Bytes32 `json:"x"`
	Y   Bytes32 `json:"y"`
}

// JWKOf refuses a key on another curve.
func JWKOf(key *ecdsa.PublicKey) (JWK, error) {
	point, err := es256.PointOf(key)
	if err != nil {
		return JWK{}, err
	}
	return JWK{Kty: "EC", Crv: "P-256", X: Bytes32(point[:32]), Y: Bytes32(point[32:])}, nil
}

// PublicOf returns the public half of a signing key.
func PublicOf(key crypto.Signer) (JWK, error) {
	public, err := es256.PublicOf(key)
	if err != nil {
		return JWK{}, err
	}
	return JWKOf(public)
}

func (k JWK) Validate() error {
	if k.Kty != "EC" || k.Crv != "P-256" {
		return errors.New(`must have kty "EC" and crv "P-256"`)
	}
	if _, err := k.Point().PublicKey(); err != nil {
		return errors.New("must be a point on the P-256 curve")
	}
	return nil
}

// Point returns the key's coordinates.
func (k JWK) Point() (point es256.Point) {
	copy(point[:32], k.X[:])
	copy(point[32:], k.Y[:])
	return point
}

// Thumbprint is the RFC 7638 SHA-256 thumbprint. An invalid key, which neither
// Decode nor JWKOf yields, has the zero thumbprint.
func (k JWK) Thumbprint() Bytes32 {
	thumbprint, _ := k.Point().Thumbprint()
	return thumbprint
}
