package verifier

import (
	"io"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// readManifest reads the first entry, and checks all that needs nothing else.
// It returns nil for a run without a signed manifest.
func (r *run) readManifest(src Source) (signed *wire.Signed[wire.Manifest], err error) {
	manifest := r.Unsigned
	if manifest == nil {
		signed, err = ReadManifest(src)
		if err != nil {
			return nil, err
		}
		manifest = signed.Body
		r.facts.Snapshot = new(signed.Digest)
		r.facts.ManifestToken, r.facts.ManifestKid = signed.Token, signed.Kid
	}
	r.facts.Manifest = manifest
	profile, faults := r.checkProfile(manifest)
	if len(faults) > 0 {
		return nil, wire.At(wire.ManifestPath, 0, faults)
	}
	if faults := checkLimits(manifest.Members); len(faults) > 0 {
		return nil, faults
	}
	if faults := checkLayout(profile, manifest.Members); len(faults) > 0 {
		return nil, faults
	}
	r.facts.Agreement = &rules.Agreement{Profile: profile, Binding: manifest.Binding, ID: manifest.AgreementID}
	r.bundled = map[wire.Digest]bool{}
	for _, listed := range manifest.Members {
		if wire.PlaceOf(listed.Path).Section == wire.AuthoritySection {
			r.bundled[listed.Digest] = true
		}
	}
	return signed, nil
}

// ReadManifest reads a source's first entry. The signature is not checked.
func ReadManifest(src Source) (*wire.Signed[wire.Manifest], error) {
	path, size, err := src.Next()
	switch {
	case err == io.EOF:
		return nil, wire.Faultf(wire.BadContainer, "the bundle holds no file")
	case err != nil:
		return nil, err
	case path == wire.ShipmentPath:
		return nil, wire.WithHint("`import`, `verify` and `inspect` take one, by a name that ends in .odexa-shipment.tar.zst",
			wire.Faultf(wire.BadContainer, "the file is a shipment, and not a bundle"))
	case path != wire.ManifestPath:
		return nil, wire.WithHint(wire.HintRepacked, wire.Faultf(wire.BadContainer, "the first entry is %s, not %s",
			wire.Quote(path), wire.ManifestPath))
	}
	if faults := CheckSize(path, size); len(faults) > 0 {
		return nil, faults
	}
	token := make([]byte, size)
	if _, err := io.ReadFull(src, token); err != nil {
		return nil, err
	}
	signed, err := wire.ParseSigned[wire.Manifest](string(token))
	if err != nil {
		return nil, wire.At(path, 0, wire.Malformed(wire.KindManifest, err))
	}
	return signed, nil
}

func (r *run) checkProfile(manifest *wire.Manifest) (wire.Profile, wire.Faults) {
	for _, profile := range wire.Profiles() {
		switch {
		case profile.ManifestName() != manifest.Profile:
			continue
		case profile.SourceScope() != manifest.SourceScope:
			return profile, wire.Faultf(wire.ProfileMismatch, "source_scope %s is not that of profile %s",
				wire.Quote(manifest.SourceScope), profile)
		case r.Profile != nil && *r.Profile != profile:
			return profile, wire.Faultf(wire.ProfileMismatch, "profile %s was demanded, but the manifest states %s",
				r.Profile, profile)
		}
		return profile, nil
	}
	return wire.Profile{}, wire.WithHint("a newer release of this tool may know it",
		wire.Faultf(wire.ProfileMismatch, "profile %s is not one of evidence format 1", wire.Quote(manifest.Profile)))
}

func checkLayout(profile wire.Profile, members []wire.Listed) (faults wire.Faults) {
	fail := func(code wire.Code, path, format string, args ...any) {
		faults = append(faults,
			wire.At(path, 0, wire.WithHint(wire.Hints[wire.MalformedRecord], wire.Faultf(code, format, args...)))...)
	}
	var previous wire.Place
	for _, listed := range members {
		place := wire.PlaceOf(listed.Path)
		switch {
		case len(faults) >= MaxFaults:
			return faults
		case place.Section == wire.Outside || place.Section == wire.ManifestSection:
			fail(wire.InventoryMismatch, listed.Path, "the manifest lists this path, which is no member of a bundle")
			continue
		case !profile.Has(listed.Path):
			fail(wire.ProfileMismatch, listed.Path, "the manifest lists this file, which does not belong in profile %s",
				profile)
		case place.Compare(previous) <= 0:
			fail(wire.InventoryMismatch, listed.Path, "the manifest lists this file twice, or out of order")
		case place.Section.IsLog() && place.Number > 1 &&
			previous != wire.Place{Section: place.Section, Number: place.Number - 1}:
			fail(wire.InventoryMismatch, listed.Path, "the manifest does not list the segment before this one")
		}
		previous = place
	}
	if !slices.ContainsFunc(members, func(l wire.Listed) bool {
		return wire.PlaceOf(l.Path).Section == wire.AuthoritySection
	}) {
		fail(wire.InventoryMismatch, wire.ManifestPath, "the manifest lists no authority revision")
		fail(wire.UntrustedAuthority, wire.ManifestPath,
			"the manifest cites an authority revision that is not in the bundle")
	}
	for _, path := range wire.AgreementPaths {
		switch {
		case !profile.Has(path) || slices.ContainsFunc(members, func(l wire.Listed) bool { return l.Path == path }):
		case path == wire.MandatePath:
			fail(wire.ProfileMismatch, path, "the manifest does not list this file, which profile %s requires", profile)
		default:
			fail(wire.InventoryMismatch, path, "the manifest does not list this file, which every bundle has")
		}
	}
	return faults
}
