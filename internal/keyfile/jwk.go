package keyfile

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// jwkMembers leaves out members such as kid and use, which other tools add.
type jwkMembers struct {
	Kty  string       `json:"kty"`
	Crv  string       `json:"crv"`
	X    string       `json:"x"`
	Y    string       `json:"y"`
	D    string       `json:"d"`
	Keys []jwkMembers `json:"keys"` // of a JWK set
}

func parseJWK(text []byte) (pair, error) {
	var members jwkMembers
	err := json.Unmarshal(text, &members)
	// The library's own messages could quote the private key.
	if slip, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(text[:min(int(slip.ByteOffset), len(text))], []byte("\n"))
		return pair{}, fmt.Errorf("is not one JSON object with distinct members, as a JWK is: see line %d", line)
	}
	switch {
	case err != nil:
		return pair{}, errors.New("has a kty, crv, x, y or d that is not a string, or keys that are not a list of JWKs")
	case members.Keys == nil:
		return members.pair()
	case members.Kty != "":
		return pair{}, errors.New("is both a JWK and a JWK set; keep the one key in a file of its own")
	case len(members.Keys) != 1:
		return pair{}, fmt.Errorf("is a JWK set of %d keys; keep the one key in a file of its own", len(members.Keys))
	}
	return members.Keys[0].pair()
}

func (m jwkMembers) pair() (pair, error) {
	switch {
	case m.Kty == "":
		return pair{}, errors.New("is JSON without a kty member, so not a JWK or a JWK set")
	case m.Kty == "RSA":
		return pair{}, wrongKind("an RSA")
	case m.Kty != "EC" || m.Crv != "P-256":
		return pair{}, fmt.Errorf(`has kty %s and crv %s, and ES256 needs "EC" and "P-256"`, wire.Quote(m.Kty), wire.Quote(m.Crv))
	}
	x, xErr := wire.Parse[wire.Bytes32](m.X)
	y, yErr := wire.Parse[wire.Bytes32](m.Y)
	public := wire.JWK{Kty: m.Kty, Crv: m.Crv, X: x, Y: y}
	if xErr != nil || yErr != nil || public.Validate() != nil {
		return pair{}, errors.New("has an x and y that are not a P-256 point, as 32 bytes each in unpadded base64url")
	}
	if m.D == "" {
		return pair{public: public}, nil
	}
	key, err := pairOfScalar(m.D)
	if err != nil || key.public != public {
		return pair{}, errors.New("has a d that does not match its x and y")
	}
	return key, nil
}

func pairOfScalar(text string) (pair, error) {
	d, err := wire.Parse[wire.Bytes32](text)
	if err != nil {
		return pair{}, err
	}
	private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), d[:])
	if err != nil {
		return pair{}, err
	}
	return pairOf(private)
}
