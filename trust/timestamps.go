package trust

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// HasTimestampAuthority reports whether one is pinned. If none is, no stamp is
// worth reading.
func (r *Roots) HasTimestampAuthority() bool {
	anchors := sealed.Open(r)
	return anchors != nil && len(anchors.TimestampAuthorities) > 0
}

// PinTimestampAuthority trusts the stamps that lead to a certificate: an
// authority's own, or a root and so every authority under it.
func (e *Editor) PinTimestampAuthority(certificate *x509.Certificate) (bool, error) {
	// A template has no DER, and saving it would make the file unreadable.
	if _, err := x509.ParseCertificate(certificate.Raw); err != nil {
		return false, fmt.Errorf("the certificate cannot be pinned: %w", err)
	}
	if slices.ContainsFunc(e.file.TimestampAuthorities, func(pinned trustfile.Certificate) bool {
		return pinned.Is(certificate.Raw)
	}) {
		return false, nil
	}
	e.file.TimestampAuthorities = append(e.file.TimestampAuthorities, slices.Clone(certificate.Raw))
	return true, nil
}

// UnpinTimestampAuthority undoes [Editor.PinTimestampAuthority]. digest is the
// SHA-256 of the certificate's DER, as "sha256:" and lower-case hex.
func (e *Editor) UnpinTimestampAuthority(digest string) (bool, error) {
	unwanted, err := wire.Parse[wire.Digest](digest)
	if err != nil {
		return false, fmt.Errorf("the certificate's digest %w", err)
	}
	isUnwanted := func(pinned trustfile.Certificate) bool { return wire.DigestOf(pinned) == unwanted }
	wasPinned := slices.ContainsFunc(e.file.TimestampAuthorities, isUnwanted)
	e.file.TimestampAuthorities = slices.DeleteFunc(e.file.TimestampAuthorities, isUnwanted)
	return wasPinned, nil
}

// RevokeTimestampAuthoritySince records the theft of a certificate's key, in place of any earlier date. From then on a
// stamp that rests on the key counts only if an accepted renewal is dated before since, which should be the earliest
// possible theft. It pins and unpins nothing.
func (e *Editor) RevokeTimestampAuthoritySince(certificate *x509.Certificate, since time.Time) (bool, error) {
	if _, err := x509.ParseCertificate(certificate.Raw); err != nil {
		return false, fmt.Errorf("the certificate cannot be revoked: %w", err)
	}
	at, err := theftTime(since)
	if err != nil || e.Roots().TimestampAuthorityRevokedSince(certificate).Equal(at.Std()) {
		return false, err
	}
	e.file.CompromisedAuthorities = append(slices.DeleteFunc(e.file.CompromisedAuthorities, hasKeyOf(certificate)),
		trustfile.CompromisedAuthority{Certificate: slices.Clone(certificate.Raw), Since: at})
	return true, nil
}

// UnrevokeTimestampAuthority undoes [Editor.RevokeTimestampAuthoritySince], for every certificate with the same key.
func (e *Editor) UnrevokeTimestampAuthority(certificate *x509.Certificate) (bool, error) {
	before := len(e.file.CompromisedAuthorities)
	e.file.CompromisedAuthorities = slices.DeleteFunc(e.file.CompromisedAuthorities, hasKeyOf(certificate))
	return len(e.file.CompromisedAuthorities) < before, nil
}

// TimestampAuthorityRevokedSince returns the earliest date that is recorded for a certificate's own key, or zero.
func (r *Roots) TimestampAuthorityRevokedSince(certificate *x509.Certificate) (since time.Time) {
	isOwn := hasKeyOf(certificate)
	for _, listed := range trustfile.Of(sealed.Open(r)).CompromisedAuthorities {
		if at := listed.Since.Std(); isOwn(listed) && (since.IsZero() || at.Before(since)) {
			since = at
		}
	}
	return since
}

func hasKeyOf(certificate *x509.Certificate) func(trustfile.CompromisedAuthority) bool {
	return func(listed trustfile.CompromisedAuthority) bool {
		other, err := x509.ParseCertificate(listed.Certificate)
		return err == nil && stamp.SameKey(other, certificate)
	}
}
