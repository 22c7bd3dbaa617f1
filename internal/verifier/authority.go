package verifier

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/rules"
	"github.com/odexaevidence/odexa-evidence/internal/wire"
)

// parseAuthority returns the sound authority files, oldest first, and whether
// they are all that the manifest lists.
func (r *run) parseAuthority(files head) (revisions []*wire.Revision, whole bool) {
	for i, listed := range r.facts.Manifest.Members {
		place := wire.PlaceOf(listed.Path)
		if place.Section != wire.AuthoritySection {
			return revisions, len(revisions) == i
		}
		revision := parseFile(r, files, listed.Path, "authority", wire.ParseDoc[wire.Authority])
		if revision == nil {
			continue
		}
		if revision.Body.Revision != wire.Int(place.Number) {
			r.addAt(listed.Path, wire.Faultf(wire.InventoryMismatch, "the file holds revision %d", revision.Body.Revision))
			continue
		}
		revisions = append(revisions, revision)
	}
	return revisions, false
}

func authorityPath(revision *wire.Revision) string {
	return wire.AuthoritySection.Path(int(revision.Body.Revision))
}

// buildChain sets the chain of known revisions, and says why it cannot be
// trusted, if it cannot.
func (r *run) buildChain(bundled []*wire.Revision) wire.Faults {
	origin := r.facts.Manifest.Binding.Origin
	pinned := rules.NewChain(r.Anchors.Origins[origin].Revisions)
	known := slices.Clone(pinned.Revisions())
	vouched := map[wire.Digest]bool{}
	vouchFor := func(revision *wire.Revision) {
		vouched[revision.Digest] = true
		if previous := revision.Body.PreviousDigest; previous != nil {
			vouched[*previous] = true
		}
	}
	for _, revision := range known {
		vouchFor(revision)
	}
	var unknown *wire.Revision // the oldest
	for _, revision := range slices.Backward(bundled) {
		if vouched[revision.Digest] {
			vouchFor(revision)
			known = append(known, revision)
		} else {
			unknown = revision
		}
	}
	r.facts.Chain = rules.NewChain(known)

	for _, revision := range bundled {
		if revision.Body.Origin != origin {
			return wire.At(authorityPath(revision), 0, wire.WithHint(wire.Hints[wire.BadSignature],
				wire.Faultf(wire.UntrustedAuthority, "it is the authority of %s, but the binding's origin is %s", revision.Body.Origin, origin)))
		}
	}
	if unknown != nil {
		return wire.At(authorityPath(unknown), 0, explainUnknown(unknown, r.facts.Chain))
	}
	if len(bundled) > 0 {
		if err := r.facts.Chain.CheckUnbroken(bundled[0].Body.Revision); err != nil {
			return wire.At(authorityPath(bundled[0]), 0, wire.WithHint("a gap could hide a withdrawal: pin the missing revisions with `trust fetch` or `trust add`",
				wire.Faultf(wire.UntrustedAuthority, "the known revisions are not one unbroken chain: %v", err)))
		}
	}
	return nil
}

// explainUnknown tells an out-of-date trust file from a contradiction of it.
func explainUnknown(revision *wire.Revision, known *rules.Chain) wire.Faults {
	number, origin := revision.Body.Revision, revision.Body.Origin
	if known.Newest() == nil {
		return wire.Faultf(wire.UntrustedAuthority, "the trust file pins no authority for %s, the origin that the bundle names", origin)
	}
	for _, other := range known.Revisions() {
		if err := rules.CheckCompatible(other, revision); err != nil {
			return wire.WithHint("re-saving a file changes its digest, so pin the exact bytes that the origin serves; if you did, do not rely on this bundle",
				wire.Faultf(wire.UntrustedAuthority, "the bundle's authority conflicts with the pinned one: %v", err))
		}
	}
	hint := "run `trust fetch " + string(origin) + "`, or `trust add` the origin's revisions, and verify again"
	if newest := known.Newest().Body.Revision; number > newest {
		return wire.WithHint("the origin may have published it since: "+hint,
			wire.Faultf(wire.UntrustedAuthority, "revision %d is newer than revision %d, the newest that the trust file pins", number, newest))
	}
	return wire.WithHint(hint, wire.Faultf(wire.UntrustedAuthority, "no known revision leads back to revision %d", number))
}
