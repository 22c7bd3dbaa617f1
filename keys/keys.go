// Package keys opens P-256 keys as the commands do. Start with [Open]. A key file is PKCS#8, SEC1 or SPKI as PEM, DER
// or base64, a JWK, or a JWK set of one key. No error repeats a key or a token.
package keys

import (
	"context"
	"crypto"
	"crypto/ecdsa"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/remotekey"
)

// Open returns the signer that a command's --key names:
//
//   - "ssh-agent:" is the one P-256 key of the agent at $SSH_AUTH_SOCK. If it has several, a fingerprint follows the
//     colon, as `ssh-add -l` prints it. This signer takes messages, not digests: see [crypto.MessageSigner].
//   - "hashivault://NAME" is the newest version of a key in Vault's Transit engine, reached with $VAULT_ADDR,
//     $VAULT_TOKEN and $VAULT_CACERT.
//   - Any other name is a key file.
//
// ctx governs the opening only. The signer is safe for concurrent use, and needs no closing.
func Open(ctx context.Context, name string) (crypto.Signer, error) {
	if remotekey.IsName(name) {
		return remotekey.Open(ctx, name)
	}
	key, err := keyfile.Private(name)
	if err != nil {
		return nil, err
	}
	return key, nil
}

// OpenPublic returns the public half of what [Open] would, or the key in a public key's file.
func OpenPublic(ctx context.Context, name string) (*ecdsa.PublicKey, error) {
	if !remotekey.IsName(name) {
		return LoadPublic(name)
	}
	key, err := remotekey.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return es256.PublicOf(key)
}

// LoadPrivate reads a key file that can sign. It does not decrypt one.
func LoadPrivate(path string) (*ecdsa.PrivateKey, error) { return keyfile.Private(path) }

// LoadPublic reads a public key's file, or the public half of a private one.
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
