package api

import (
	"crypto"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// KidOf is the kid under which this program lists a key: its thumbprint.
func KidOf(key wire.JWK) wire.ID { return wire.ID(key.Thumbprint().String()) }

// PartySigner returns the signer of an agent, gateway or payer.
func PartySigner(key crypto.Signer) (wire.Signer, error) {
	public, err := wire.PublicOf(key)
	return wire.Signer{Kid: KidOf(public), Key: key}, err
}

// HolderSigner is PartySigner for a credential's holder. It refuses a key that the service does not know: what that
// signed would wait in an outbox, and could not be signed again.
func HolderSigner(credential exchange.Credential, key crypto.Signer) (wire.Signer, error) {
	signer, err := PartySigner(key)
	if err == nil && len(credential.KeyIDs) > 0 && !slices.Contains(credential.KeyIDs, string(signer.Kid)) {
		err = fmt.Errorf("the service does not know the key with thumbprint %s as one of %s %q; "+
			"use the key that the credential was made for, or have the provider add this one with "+
			"`odexa-evidence service credential`",
			signer.Kid, credential.Role, credential.ClientID)
	}
	return signer, err
}

// AppointedSigner returns key under the kid that lets it sign that kind of record.
func AppointedSigner(
	authority *wire.Authority, kind wire.Kind, key crypto.Signer, scope rules.Scope, at wire.Time,
) (wire.Signer, error) {
	public, err := wire.PublicOf(key)
	if err != nil {
		return wire.Signer{}, err
	}
	kid, err := rules.SigningKid(authority, kind, public, scope, at)
	return wire.Signer{Kid: kid, Key: key}, err
}
