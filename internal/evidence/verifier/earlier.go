package verifier

import (
	"crypto/sha256"
	"encoding"
	"hash"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// PrefixSkipper is a [Source] that need not hand over again what [Config.Earlier]
// was verified from.
type PrefixSkipper interface {
	// SkipPrefix is called between Next and the first Read, with the earlier
	// snapshot's file of the same path. True vouches that the current file begins
	// with exactly that one's bytes, and Read then goes on after them.
	SkipPrefix(earlier wire.Listed) bool
}

// resumeState is what a run leaves in [claims.Facts.ResumeState] for the next snapshot.
// Nothing in it changes afterwards, and nothing in it leads to an older one.
type resumeState struct {
	referenceCrypto bool
	head            head
	segments        map[wire.Place]*checkedLines
}

// checkedLines is the result of checking the lines of one segment.
type checkedLines struct {
	file      wire.Listed
	hashState []byte // of SHA-256, after those lines
	count     int
	withdrawn map[wire.ID]int
	uses      []keyUse

	reports *claims.Segment
	assets  []soundRecord[wire.Asset]
	// The payments and statuses need not be taken in again: this is where they left off.
	lifecycle rules.AgreementState
	lastAt    wire.Time
}

// resumableHash is what package sha256 promises of its hashes.
type resumableHash interface {
	hash.Hash
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func newHash() resumableHash { return sha256.New().(resumableHash) }

func digestSoFar(h hash.Hash) wire.Digest { return wire.Digest(h.Sum(nil)) }

// earlierState returns an empty state if there are none to use.
func (c Config) earlierState() *resumeState {
	if c.Earlier == nil {
		return new(resumeState)
	}
	earlier, ok := c.Earlier.ResumeState.(*resumeState)
	if !ok || earlier.referenceCrypto != c.ReferenceCrypto {
		return new(resumeState)
	}
	return earlier
}

func (r *run) skipPrefix(earlier wire.Listed) bool {
	skipper, ok := r.inventory.src.(PrefixSkipper)
	return ok && skipper.SkipPrefix(earlier)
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
		parted[place.Section] = earlier.file != listed
		isKept := place.Section != wire.Assets || earlier.assets != nil
		if isKept && earlier.file.Bytes <= listed.Bytes {
			reusable[place] = earlier
		}
	}
	return reusable
}

// judgesLinesAlike reports whether a line that was sound in the earlier snapshot
// is sound in this one, after the same lines. That depends on the agreement, the
// parties, the snapshot's time and the chain from the cited revision on. Under
// the same anchors, a revision that both bundles hold has the same successors.
func (r *run) judgesLinesAlike() bool {
	earlier, now := r.Earlier, &r.facts
	for path, file := range r.earlier.head {
		if wire.PlaceOf(path).Section == wire.AuthoritySection && !r.bundled[file.Digest] {
			return false
		}
	}
	return earlier.Anchors == now.Anchors &&
		earlier.Agreement.Receipt.Digest == now.Agreement.Receipt.Digest &&
		earlier.Agreement.Profile == now.Agreement.Profile &&
		earlier.Manifest.SnapshotAt <= now.Manifest.SnapshotAt &&
		now.Parties.Includes(earlier.Parties)
}
