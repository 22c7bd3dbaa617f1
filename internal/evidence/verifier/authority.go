package verifier

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// vouchedDigests is the revisions that are known, or that a known one follows.
type vouchedDigests map[wire.Digest]bool

func vouchedBy(revisions []*wire.Revision) vouchedDigests {
	vouched := vouchedDigests{}
	for _, revision := range revisions {
		vouched.add(revision)
	}
	return vouched
}

func (v vouchedDigests) add(known *wire.Revision) {
	v[known.Digest] = true
	if previous := known.Body.PreviousDigest; previous != nil {
		v[*previous] = true
	}
}

// checkAuthority sets the chain of known revisions, and returns those of the
// bundle, oldest first. whole says that every listed file is intact and well
// formed; only then can faults say why the chain is not to be trusted.
func (r *run) checkAuthority() (bundled []*wire.Revision, whole bool, faults wire.Faults) {
	origin := r.facts.Manifest.Binding.Origin
	pinned := r.Batch.pinnedAuthority(r.Anchors, origin)
	vouched := vouchedDigests{} // by the bundle's revisions that are not pinned
	unknown := ""
	whole = true
	for _, listed := range slices.Backward(r.facts.Manifest.Members) {
		if wire.PlaceOf(listed.Path).Section != wire.AuthoritySection {
			continue
		}
		// Decoding takes several times a file's size, so a stranger's files are left alone.
		intact := r.next.head[listed.Path] != nil
		if intact && !pinned.vouched[listed.Digest] && !vouched[listed.Digest] {
			unknown = listed.Path
			continue
		}
		revision := r.parseRevision(listed.Path, pinned.chain)
		if revision == nil {
			whole = false
			continue
		}
		bundled = append(bundled, revision)
		if pinned.chain.Revision(revision.Digest) == nil {
			vouched.add(revision)
		}
	}
	slices.Reverse(bundled)
	r.facts.Chain = pinned.chain
	if len(vouched) > 0 {
		r.facts.Chain = rules.NewChain(slices.Concat(pinned.chain.Revisions(), bundled))
	}
	if !whole {
		return bundled, false, nil
	}
	if unknown != "" {
		return bundled, true, wire.At(unknown, 0, r.explainUnknownFile(unknown))
	}
	// An unbroken chain is all of one origin.
	faults = checkOrigin(bundled[0], origin)
	if len(faults) == 0 {
		faults = checkUnbroken(r.facts.Chain, bundled[0])
	}
	return bundled, true, wire.At(wire.AuthoritySection.Path(int(bundled[0].Body.Revision)), 0, faults)
}

func checkUnbroken(known *rules.Chain, oldest *wire.Revision) wire.Faults {
	if err := known.CheckUnbroken(oldest.Body.Revision); err != nil {
		return wire.WithHint("a gap could hide a withdrawal: pin the missing revisions with `trust fetch` or `trust add`",
			wire.Faultf(wire.UntrustedAuthority, "the known revisions are not one unbroken chain: %v", err))
	}
	return nil
}

// parseRevision returns the known revision where the file is one.
func (r *run) parseRevision(path string, known *rules.Chain) *wire.Revision {
	revision := parseFile(r, path, "authority", func(document []byte) (*wire.Revision, error) {
		digest := r.next.head[path].Digest
		if revision := known.Revision(digest); revision != nil {
			return revision, nil
		}
		return r.Batch.parseRevision(document, digest)
	})
	if revision == nil {
		return nil
	}
	r.next.head[path].data = revision.Bytes // the same bytes, held once for all bundles
	if revision.Body.Revision != wire.Int(wire.PlaceOf(path).Number) {
		r.addAt(path, wire.Faultf(wire.InventoryMismatch, "the file holds revision %d", revision.Body.Revision))
		return nil
	}
	return revision
}

func (r *run) explainUnknownFile(path string) wire.Faults {
	revision := r.parseRevision(path, r.facts.Chain)
	if revision == nil {
		return wire.Faultf(wire.UntrustedAuthority, "the trust file does not vouch for this file")
	}
	if faults := checkOrigin(revision, r.facts.Manifest.Binding.Origin); len(faults) > 0 {
		return faults
	}
	return explainUnknown(revision, r.facts.Chain)
}

func checkOrigin(revision *wire.Revision, origin wire.Origin) wire.Faults {
	if revision.Body.Origin == origin {
		return nil
	}
	return wire.WithHint(wire.Hints[wire.BadSignature],
		wire.Faultf(wire.UntrustedAuthority, "it is the authority of %s, but the binding's origin is %s",
			revision.Body.Origin, origin))
}

// explainUnknown tells an out-of-date trust file from a contradiction of it.
func explainUnknown(revision *wire.Revision, known *rules.Chain) wire.Faults {
	number, origin := revision.Body.Revision, revision.Body.Origin
	if known.Newest() == nil {
		return wire.Faultf(wire.UntrustedAuthority,
			"the trust file pins no authority for %s, the origin that the bundle names", origin)
	}
	for _, other := range known.Revisions() {
		if err := rules.CheckCompatible(other, revision); err != nil {
			return wire.WithHint("re-saving a file changes its digest, so pin the exact bytes that the origin "+
				"serves; if you did, do not rely on this bundle",
				wire.Faultf(wire.UntrustedAuthority, "the bundle's authority conflicts with the pinned one: %v", err))
		}
	}
	hint := "run `trust fetch " + string(origin) + "`, or `trust add` the origin's revisions, and verify again"
	if newest := known.Newest().Body.Revision; number > newest {
		return wire.WithHint("the origin may have published it since: "+hint,
			wire.Faultf(wire.UntrustedAuthority,
				"revision %d is newer than revision %d, the newest that the trust file pins", number, newest))
	}
	return wire.WithHint(hint, wire.Faultf(wire.UntrustedAuthority, "no known revision leads back to revision %d", number))
}
