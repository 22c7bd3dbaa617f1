package auditing

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// authorityTheft is the line of `trust tsa` with --since or --undo.
type authorityTheft struct {
	trust.TimestampAuthority
	Since time.Time `json:"since,omitzero"` // zero after --undo
	effect

	before time.Time
}

// recordTheft gives an authority's key the date of --since, or none.
func recordTheft(c *trustChange) error {
	since, err := c.TimeValue("since")
	if err != nil {
		return err
	}
	// A theft written to a mistyped path would leave the authority trusted.
	roots, err := c.Roots()
	if err != nil {
		return err
	}
	certificate, err := stolenCertificate(c, roots)
	if err != nil {
		return err
	}
	line := authorityTheft{TimestampAuthority: trust.TimestampAuthorityOf(certificate), Since: since}
	err = c.edit(func(editor *trust.Editor) (err error) {
		var changed bool
		line.before = editor.Roots().TimestampAuthorityRevokedSince(certificate)
		if since.IsZero() {
			changed, err = editor.UnrevokeTimestampAuthority(certificate)
		} else {
			changed, err = editor.RevokeTimestampAuthoritySince(certificate, since)
		}
		line.effect = c.effectOf(changed)
		return err
	})
	if err != nil {
		return err
	}
	c.Resultf(line, "%s", line.describe())
	if line.before.IsZero() {
		c.undoWith("tsa", "--undo", line.Digest)
	} else {
		c.undoWith("tsa", "--since", wire.TimeOf(line.before).String(), "--", c.Args().First())
	}
	if !since.IsZero() {
		line.warn(c)
	}
	return nil
}

// stolenCertificate reads a file of one certificate, or the digest of one that the trust file holds.
func stolenCertificate(c *trustChange, roots *trust.Roots) (*x509.Certificate, error) {
	operand := c.Args().First()
	if digest, err := wire.Parse[wire.Digest](strings.ToLower(operand)); err == nil {
		listing := roots.List()
		held := listing.TimestampAuthorities
		for _, listed := range listing.CompromisedAuthorities {
			held = append(held, listed.TimestampAuthority)
		}
		for _, authority := range held {
			if authority.Digest == digest.String() {
				block, _ := pem.Decode([]byte(authority.PEM))
				return x509.ParseCertificate(block.Bytes)
			}
		}
		return nil, fmt.Errorf("%s holds no certificate with that digest; give the certificate's file", c.TrustPath())
	}
	certificates, err := keyfile.Certificates(operand, nil)
	if err != nil {
		return nil, err
	}
	// To doubt a whole chain would take in its root, and so the authorities that were not robbed.
	if len(certificates) > 1 {
		return nil, fmt.Errorf("%s holds %d certificates, so nothing was changed; "+
			"give only the one whose key was stolen, or its digest as `trust list` shows it", operand, len(certificates))
	}
	return certificates[0], nil
}

func (t authorityTheft) describe() string {
	authority := describeAuthority(t.TimestampAuthority)
	switch {
	case t.Since.IsZero() && t.WouldChange:
		return "would no longer take as compromised: " + authority
	case t.Since.IsZero() && t.Changed:
		return "no longer compromised: " + authority
	case t.Since.IsZero():
		return "was not compromised: " + authority
	}
	state := changeWord(t.Changed, "compromised")
	if t.WouldChange {
		state = "would take as compromised"
	}
	state += " since " + wire.TimeOf(t.Since).String()
	if !t.before.IsZero() && !t.before.Equal(t.Since) {
		state += ", in place of " + wire.TimeOf(t.before).String()
	}
	return state + ": " + authority
}

func (t authorityTheft) warn(c *trustChange) {
	if wire.InFuture(t.Since) {
		c.Warn("warning: %s is in the future by this machine's clock. The authority's stamps stop counting now, "+
			"and any that is renewed until then will stand, a thief's too", wire.TimeOf(t.Since))
	}
	mayVouch := func(pinned trust.TimestampAuthority) bool { return pinned.CA || pinned.Digest == t.Digest }
	if !slices.ContainsFunc(c.after.List().TimestampAuthorities, mayVouch) {
		c.Warn("warning: %s pins neither that certificate nor a root, so check that it is the one you mean", c.TrustPath())
	}
}
