// Package remotekey signs with P-256 keys that this process cannot read: those of an ssh-agent, and those of Vault's
// Transit engine. A signer holds no session, so it works again as soon as its agent or server is back.
package remotekey

import (
	"context"
	"crypto"
	"strings"
)

const (
	agentPrefix = "ssh-agent:"
	vaultPrefix = "hashivault://"
)

// IsName reports whether name is for [Open], and so no path.
func IsName(name string) bool {
	return strings.HasPrefix(name, agentPrefix) || strings.HasPrefix(name, vaultPrefix)
}

// Open asks for the public half of a key, and returns its signer. ctx governs only that request.
func Open(ctx context.Context, name string) (crypto.Signer, error) {
	if fingerprint, ok := strings.CutPrefix(name, agentPrefix); ok {
		return openAgent(ctx, fingerprint)
	}
	return openVault(ctx, strings.TrimPrefix(name, vaultPrefix))
}
