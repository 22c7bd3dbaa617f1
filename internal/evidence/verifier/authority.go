package verifier

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// checkAuthority sets the chain of known revisions, and returns those of the
// bundle, oldest first. whole says that every listed file is intact and well
// formed; only then can faults say why the chain is not to be trusted.
func (r *run) checkAuthority(files head) (bundled []*wire.Revision, whole bool, faults wire.Faults) {
	origin := r.facts.Manifest.Binding.Origin
	pinned := r.Anchors.Origins[origin].Revisions
	vouched := map[wire.Digest]bool{}
	vouchFor := func(revision *wire.Revision) {
		vouched[revision.Digest] = true
		if previous := revision.Body.PreviousDigest; previous != nil {
			vouched[*previous] = true
		}
	}
	for _, revision := range pinned {
		vouchFor(revision)
	}
	// Decoding takes several times a file's size, so a stranger's files are left alone.
	unknown, whole := "", true
	for _, listed := range slices.Backward(r.facts.Manifest.Members) {
		if wire.PlaceOf(listed.Path).Section != wire.AuthoritySection {
			continue
		}
		if _, intact := files[listed.Path]; intact && !vouched[listed.Digest] {
			unknown = listed.Path
		} else if revision := r.parseRevision(files, listed.Path); revision == nil {
			whole = false
		} else {
			vouchFor(revision)
			bundled = append(bundled, revision)
		}
	}
	slices.Reverse(bundled)
	r.facts.Chain = rules.NewChain(slices.Concat(pinned, bundled))
	if !whole {
		return bundled, false, nil
	}

	if unknown != "" {
		faults = wire.Faultf(wire.UntrustedAuthority, "the trust file does not vouch for this file")
		if revision := r.parseRevision(files, unknown); revision != nil {
			faults = checkOrigin(revision, origin)
			if len(faults) == 0 {
				faults = explainUnknown(revision, r.facts.Chain)
			}
		}
		return bundled, true, wire.At(unknown, 0, faults)
	}
	// An unbroken chain is all of one origin.
	faults = checkOrigin(bundled[0], origin)
	if err := r.facts.Chain.CheckUnbroken(bundled[0].Body.Revision); err != nil && len(faults) == 0 {
		faults = wire.WithHint("a gap could hide a withdrawal: pin the missing revisions with `trust fetch` or `trust add`",
			wire.Faultf(wire.UntrustedAuthority, "the known revisions are not one unbroken chain: %v", err))
	}
	return bundled, true, wire.At(wire.AuthoritySection.Path(int(bundled[0].Body.Revision)), 0, faults)
}

func (r *run) parseRevision(files head, path string) *wire.Revision {
	revision := parseFile(r, files, path, "authority", wire.ParseDoc[wire.Authority])
	if revision != nil && revision.Body.Revision != wire.Int(wire.PlaceOf(path).Number) {
		r.addAt(path, wire.Faultf(wire.InventoryMismatch, "the file holds revision %d", revision.Body.Revision))
		return nil
	}
	return revision
}

func checkOrigin(revision *wire.Revision, origin wire.Origin) wire.Faults {
	if revision.Body.Origin == origin {
		return nil
	}
	return wire.WithHint(wire.Hints[wire.BadSignature],
		wire.Faultf(wire.UntrustedAuthority, "it is the authority of %s, but the binding's origin is %s", revision.Body.Origin, origin))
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
