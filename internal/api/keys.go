package api

import (
	"crypto/ecdsa"
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/rules"
	"github.com/odexaevidence/odexa-evidence/internal/wire"
)

// KidOf is the kid under which this program lists a key: its thumbprint.
func KidOf(key wire.JWK) wire.ID { return wire.ID(key.Thumbprint().String()) }

// PublicOf returns the public half of a signing key.
func PublicOf(key *ecdsa.PrivateKey) (wire.JWK, error) {
	if key == nil {
		return wire.JWK{}, errors.New("a signing key is needed")
	}
	return wire.JWKOf(&key.PublicKey)
}

// PartySigner returns the signer of an agent, gateway or payer.
func PartySigner(key *ecdsa.PrivateKey) (wire.Signer, error) {
	public, err := PublicOf(key)
	return wire.Signer{Kid: KidOf(public), Key: key}, err
}

// AppointedSigner returns key under the kid that lets it sign that kind of record.
func AppointedSigner(authority *wire.Authority, kind wire.Kind, key *ecdsa.PrivateKey, scope rules.Scope, at wire.Time) (wire.Signer, error) {
	public, err := PublicOf(key)
	if err != nil {
		return wire.Signer{}, err
	}
	kid, err := rules.SigningKid(authority, kind, public, scope, at)
	return wire.Signer{Kid: kid, Key: key}, err
}
