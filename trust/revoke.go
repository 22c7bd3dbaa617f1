package trust

import (
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

func parseThumbprint(text string) (wire.Bytes32, error) {
	thumbprint, err := wire.Parse[wire.Bytes32](text)
	if err != nil {
		return thumbprint, fmt.Errorf("the thumbprint %w", err)
	}
	return thumbprint, nil
}

// Revoke makes every record signed by a key a fault, whatever time it states.
// thumbprint is the key's RFC 7638 SHA-256 thumbprint in base64url.
func (e *Editor) Revoke(thumbprint string) (bool, error) {
	key, err := parseThumbprint(thumbprint)
	if err != nil || slices.Contains(e.file.RevokedKeys, key) {
		return false, err
	}
	e.file.RevokedKeys = append(e.file.RevokedKeys, key)
	return true, nil
}

// Unrevoke undoes both [Editor.Revoke] and [Editor.RevokeSince].
func (e *Editor) Unrevoke(thumbprint string) (bool, error) {
	key, err := parseThumbprint(thumbprint)
	if err != nil {
		return false, err
	}
	before := len(e.file.RevokedKeys) + len(e.file.CompromisedKeys)
	e.file.RevokedKeys = slices.DeleteFunc(e.file.RevokedKeys, func(revoked wire.Bytes32) bool {
		return revoked == key
	})
	e.forgetCompromise(key)
	return len(e.file.RevokedKeys)+len(e.file.CompromisedKeys) < before, nil
}

func (e *Editor) forgetCompromise(key wire.Bytes32) {
	e.file.CompromisedKeys = slices.DeleteFunc(e.file.CompromisedKeys, func(other trustfile.Compromise) bool {
		return other.Thumbprint == key
	})
}

// RevokeSince doubts a key from the earliest time at which it can have been
// stolen. Its records are accepted only if a stamp or the service dates them before
// that. The time replaces any that was given before, and is rounded down to a
// second. [Editor.Revoke] overrides it.
func (e *Editor) RevokeSince(thumbprint string, since time.Time) (bool, error) {
	key, err := parseThumbprint(thumbprint)
	if err != nil {
		return false, err
	}
	at, err := theftTime(since)
	if err != nil {
		return false, err
	}
	compromise := trustfile.Compromise{Thumbprint: key, Since: at}
	if known, found := e.file.Anchors().Compromised[key]; found && known == compromise.Since {
		return false, nil
	}
	e.forgetCompromise(key)
	e.file.CompromisedKeys = append(e.file.CompromisedKeys, compromise)
	return true, nil
}

func theftTime(since time.Time) (wire.Time, error) {
	if since.Unix() < 0 || since.UTC().Year() > 9999 {
		return 0, fmt.Errorf("the time %s is not from 1970 to 9999", since.Format(time.RFC3339))
	}
	return wire.TimeOf(since), nil
}
