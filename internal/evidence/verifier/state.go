package verifier

import (
	"bytes"
	"crypto/sha256"
	"encoding"
	"hash"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// State is what a run leaves for a later snapshot of the agreement: which bytes parse,
// and under which keys their signatures verify. It holds no verdict of a trust file.
// Nothing in it changes afterwards, and nothing in it leads to an older one.
type State struct {
	scope    lineScope
	anchors  *rules.Anchors // nil once it has been stored
	head     head
	segments map[wire.Place]*checkedLines

	payments   []claims.Payment
	statuses   []wire.Digest
	admissions *claims.Admissions
	// extended has the ends of the earlier snapshot's logs, where this one's go on from them.
	extended []End
}

// lineScope is what a line was checked against, apart from the authority and the lines before it.
type lineScope struct {
	ReferenceCrypto bool
	Receipt         wire.Digest
	Profile         wire.Profile
	SnapshotAt      wire.Time
	Parties         []wire.Party
}

// checkedLines is the result of checking the lines of one segment.
type checkedLines struct {
	End
	// Signings has, for each key and revision that a service's records name, their latest time.
	Signings  map[signing]wire.Time
	Withdrawn map[wire.ID]int
	Uses      []keyUse

	Reports *claims.Segment
	Assets  []soundRecord[wire.Asset]
	// The payments and statuses need not be taken in again: this is where they left off.
	Lifecycle rules.AgreementState
	LastAt    wire.Time
}

type signing struct {
	Authority wire.Digest
	Kid       wire.ID
}

// StateOf returns what the run that gave these facts has left.
func StateOf(facts *claims.Facts) *State { return facts.ResumeState.(*State) }

// finishState completes the state of a run that has found no fault.
func (r *run) finishState() {
	f, s := &r.facts, r.next
	s.scope = lineScope{
		r.ReferenceCrypto, f.Agreement.Receipt.Digest, f.Agreement.Profile, f.Manifest.SnapshotAt, f.Parties.Listed,
	}
	s.anchors = r.Anchors
	s.payments, s.statuses, s.admissions = f.Payments, f.Statuses, f.Admissions
	for _, log := range wire.Logs {
		if before, ok := r.earlier.End(log); ok && !s.hasFile(before.File) {
			s.extended = append(s.extended, before)
		}
	}
	f.ResumeState = s
}

func (s *State) hasFile(listed wire.Listed) bool {
	if file := s.head[listed.Path]; file != nil {
		return file.Listed == listed
	}
	segment := s.segments[wire.PlaceOf(listed.Path)]
	return segment != nil && segment.File == listed
}

// Supersedes reports whether s is worth keeping in the place of an earlier state, which may be nil.
func (s *State) Supersedes(earlier *State) bool {
	if earlier == nil {
		return true
	}
	if s.scope.SnapshotAt < earlier.scope.SnapshotAt {
		return false
	}
	isNew := func(listed wire.Listed) bool { return !earlier.hasFile(listed) }
	return s.scope.ReferenceCrypto != earlier.scope.ReferenceCrypto || slices.ContainsFunc(s.Files(), isNew)
}

// Files lists the snapshot's members, in order.
func (s *State) Files() (files []wire.Listed) {
	for _, file := range s.head {
		files = append(files, file.Listed)
	}
	for _, segment := range s.segments {
		files = append(files, segment.File)
	}
	slices.SortFunc(files, func(a, b wire.Listed) int { return wire.ComparePaths(a.Path, b.Path) })
	return files
}

// End returns that of a log's last segment, if it has any.
func (s *State) End(log wire.Section) (end End, ok bool) {
	for number := 1; ; number++ {
		segment := s.segments[wire.Place{Section: log, Number: number}]
		if segment == nil {
			return end, number > 1
		}
		end = segment.End
	}
}

// Ends returns those of the logs, in this snapshot and in the one that it was resumed from.
func (s *State) Ends() []End {
	if s == nil {
		return nil
	}
	ends := slices.Clone(s.extended)
	for _, log := range wire.Logs {
		if end, ok := s.End(log); ok {
			ends = append(ends, end)
		}
	}
	return ends
}

// Reach is what a snapshot's logs name outside themselves.
type Reach struct {
	Authority map[wire.Digest]bool
	Parties   []wire.Party
	Assets    []wire.Digest // in the log's order
}

// Reach reports false if the state does not hold all the assets.
func (s *State) Reach() (Reach, bool) {
	reach := Reach{Authority: map[wire.Digest]bool{}, Parties: s.scope.Parties}
	for _, place := range slices.SortedFunc(maps.Keys(s.segments), wire.Place.Compare) {
		segment := s.segments[place]
		for signed := range segment.Signings {
			reach.Authority[signed.Authority] = true
		}
		if place.Section == wire.Assets && segment.Assets == nil {
			return reach, false
		}
		for _, asset := range segment.Assets {
			reach.Assets = append(reach.Assets, asset.Digest)
		}
	}
	return reach, true
}

// TailBytes is how much of a segment an [End] holds. An archive needs that much to pack the next lines.
const TailBytes = 4 << 10

// End is enough of a log's segment to go on from it without its bytes. The zero value is that of an empty one.
type End struct {
	File  wire.Listed
	Lines int
	Hash  []byte // the state of SHA-256
	Tail  []byte // the last TailBytes
}

// resumableHash is what package sha256 promises of its hashes.
type resumableHash interface {
	hash.Hash
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// Extend returns the end of the segment after more bytes.
func (e End) Extend(more []byte) End {
	hash := sha256.New().(resumableHash)
	if e.Hash != nil {
		hash.UnmarshalBinary(e.Hash) // a failure would show as a wrong digest
	}
	hash.Write(more)
	e.Hash, _ = hash.MarshalBinary()
	e.File.Digest = wire.Digest(hash.Sum(nil))
	e.File.Bytes += wire.Int(len(more))
	e.Lines += bytes.Count(more, []byte("\n"))
	e.Tail = slices.Concat(lastBytes(e.Tail, TailBytes-len(more)), lastBytes(more, TailBytes))
	return e
}

func lastBytes(data []byte, count int) []byte { return data[len(data)-min(len(data), max(count, 0)):] }
