package verifier

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Resume returns a source with which [Run] goes on from an earlier run. That never changes
// the result. The files and lines that the snapshot repeats are not parsed or checked
// again, and from a [PrefixSkipper] they are not read either. earlier may return nil.
func Resume(src Source, earlier func(*wire.Manifest) *State) Source { return &resumed{src, earlier} }

type resumed struct {
	Source
	earlier func(*wire.Manifest) *State
}

// PrefixSkipper is a [Source] that need not hand over bytes which the verifier knows.
type PrefixSkipper interface {
	// SkipPrefix is called between Next and the first Read, with a known file of the
	// same path. True vouches that the current file begins with exactly that one's
	// bytes, and Read then goes on after them.
	SkipPrefix(known wire.Listed) bool
}

// resume takes the earlier state that a source offers, and returns the source to read.
func (r *run) resume(src Source) Source {
	offer, ok := src.(*resumed)
	if !ok {
		return src
	}
	earlier := offer.earlier(r.facts.Manifest)
	if earlier != nil && earlier.scope.ReferenceCrypto == r.ReferenceCrypto {
		r.earlier = earlier
	}
	return offer.Source
}

func (r *run) skipPrefix(known wire.Listed) bool {
	skipper, ok := r.inventory.src.(PrefixSkipper)
	return ok && skipper.SkipPrefix(known)
}

// reusableLines returns, by place, the earlier segments with which this
// snapshot's may begin: in each log, up to the first that is listed differently.
func (r *run) reusableLines() map[wire.Place]*checkedLines {
	if len(r.earlier.segments) == 0 || !r.judgesLinesAlike() {
		return nil
	}
	reusable := map[wire.Place]*checkedLines{}
	var parted [wire.Outside]bool
	for _, listed := range r.facts.Manifest.Members {
		place := wire.PlaceOf(listed.Path)
		earlier := r.earlier.segments[place]
		if earlier == nil || parted[place.Section] {
			continue
		}
		parted[place.Section] = earlier.File != listed
		isKept := place.Section != wire.Assets || earlier.Assets != nil
		if isKept && earlier.File.Bytes <= listed.Bytes && r.trustsAlike(earlier) {
			reusable[place] = earlier
		}
	}
	return reusable
}

// judgesLinesAlike reports whether, but for the trust file, a line that was sound in the
// earlier snapshot is sound in this one, after the same lines. That depends on the
// agreement, the parties, the snapshot's time and the revision that the line cites.
func (r *run) judgesLinesAlike() bool {
	for path, file := range r.earlier.head {
		if wire.PlaceOf(path).Section == wire.AuthoritySection && !r.bundled[file.Digest] {
			return false
		}
	}
	earlier, now := r.earlier.scope, &r.facts
	return earlier.Receipt == now.Agreement.Receipt.Digest &&
		earlier.Profile == now.Agreement.Profile &&
		earlier.SnapshotAt <= now.Manifest.SnapshotAt &&
		now.Parties.Includes(earlier.Parties)
}

// trustsAlike reports whether the trust file says of some lines what it said before. Under
// the same anchors, a revision that both bundles hold has the same successors. Under others,
// neither may have anything against a key; otherwise the lines are read again, to be named.
func (r *run) trustsAlike(lines *checkedLines) bool {
	if r.earlier.anchors == r.Anchors {
		return true
	}
	if len(lines.Withdrawn) > 0 {
		return false
	}
	for _, use := range lines.Uses {
		if use.DoubtedMember != "" || r.Anchors.Revoked[use.Thumbprint] || r.Anchors.Doubts(use.Thumbprint, use.Latest) {
			return false
		}
	}
	for signed, latest := range lines.Signings {
		if r.facts.Chain.MayBeWithdrawn(signed.Kid, r.facts.Agreement.Scope(), lines.Assets != nil, latest) {
			return false
		}
	}
	return true
}
