package trust

import (
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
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
