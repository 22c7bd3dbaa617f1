// Package keys reads P-256 key files as the commands do: PKCS#8, SEC1 or SPKI as
// PEM, DER or base64, a JWK, or a JWK set of one key. No error repeats a key.
package keys

import (
	"context"
	"crypto"
	"crypto/ecdsa"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

// Open returns the signer that a command's --key names.
func Open(_ context.Context, name string) (crypto.Signer, error) {
	key, err := keyfile.Private(name)
	if err != nil {
		return nil, err
	}
	return key, nil
}

// LoadPrivate reads a key that can sign. It does not decrypt one.
func LoadPrivate(path string) (*ecdsa.PrivateKey, error) { return keyfile.Private(path) }

// LoadPublic reads a public key, or the public half of a private one.
func LoadPublic(path string) (*ecdsa.PublicKey, error) {
	key, err := keyfile.Public(path)
	if err != nil {
		return nil, err
	}
	return key.Point().PublicKey()
}

// Thumbprint returns the name by which a trust file revokes a key: its RFC 7638
// SHA-256 thumbprint in base64url.
func Thumbprint(key *ecdsa.PublicKey) (string, error) {
	jwk, err := wire.JWKOf(key)
	if err != nil {
		return "", err
	}
	return jwk.Thumbprint().String(), nil
}
