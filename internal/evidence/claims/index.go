package claims

import (
	"iter"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// None is the position of a report, admission or copy that is not there.
const None = -1

// Index is the reports log. A report's position counts from 0 across segments.
type Index struct {
	Segments []*Segment

	byEvent  table
	targets  []int32            // by position: the write that a report names, or None
	dangling map[int32]wire.Ref // by position: a parent or session's write that is not there
}

// NewIndex makes room for at most capacity reports.
func NewIndex(capacity int) *Index {
	return &Index{byEvent: newTable(capacity), targets: make([]int32, 0, capacity), dangling: map[int32]wire.Ref{}}
}

// Len is the number of reports.
func (x *Index) Len() int { return len(x.targets) }

// At returns the report at a position.
func (x *Index) At(position int) Report {
	segment := x.Segments[position/wire.SegmentLines]
	return Report{&segment.claims[position%wire.SegmentLines], segment}
}

// find returns the position of the report that ref names exactly, or None.
func (x *Index) find(ref wire.Ref) int {
	for position := range x.byEvent.candidates(ref.EventID) {
		if x.At(position).Ref() == ref {
			return position
		}
	}
	return None
}

// Target returns the parent_write or session.write of a report that has one,
// and the position of that write or None.
func (x *Index) Target(position int) (wire.Ref, int) {
	if target := int(x.targets[position]); target != None {
		return x.At(target).Ref(), target
	}
	return x.dangling[int32(position)], None
}

// Append adds the next segment; every one before it must be full. It calls
// repeated for each report whose reporter and event id an earlier one has.
func (x *Index) Append(s *Segment, repeated func(position, earlier int)) {
	base := x.Len()
	x.Segments = append(x.Segments, s)
	for line := range s.claims {
		report := x.At(base + line)
		ref := report.Ref()
		if ref.EventID == "" { // nothing is known of this faulty line
			continue
		}
		for earlier := range x.byEvent.candidates(ref.EventID) {
			if other := x.At(earlier).Ref(); other.EventID == ref.EventID && other.ReporterID == ref.ReporterID {
				repeated(base+line, earlier)
				break
			}
		}
		x.byEvent.add(ref.EventID, base+line)
	}
	if !s.appended {
		// Most refs point back, and four bytes can then represent each.
		var open []link
		for _, l := range s.links {
			if target, ok := x.resolve(l); !ok {
				open = append(open, l)
			} else if l.NeedsWrite() {
				s.claims[l.Line].target = int32(target)
			}
		}
		s.links, s.appended = slices.Clone(open), true
	}
	for line := range s.claims {
		x.targets = append(x.targets, s.claims[line].target)
	}
}

// resolve returns the report that a link names or None, and whether it will do.
func (x *Index) resolve(l link) (int, bool) {
	target := x.find(l.Ref)
	if target == None {
		return None, false
	}
	kind := x.At(target).Kind
	return target, !l.NeedsWrite() || kind == Write || kind == Unreadable
}

// Close resolves the refs that point forward, once every segment is in.
func (x *Index) Close() {
	for position, l := range x.openLinks() {
		if !l.NeedsWrite() {
			continue
		}
		if target, ok := x.resolve(l); ok {
			x.targets[position] = int32(target)
		} else {
			x.dangling[int32(position)] = l.Ref
		}
	}
}

// Trim frees what only Append, Close and ClosureFaults need.
func (x *Index) Trim() { x.byEvent = table{} }

func (x *Index) openLinks() iter.Seq2[int, link] {
	return func(yield func(int, link) bool) {
		for number, s := range x.Segments {
			for _, l := range s.links {
				if !yield(number*wire.SegmentLines+l.Line, l) {
					return
				}
			}
		}
	}
}

// ClosureFaults yields, by position, each ref that does not resolve and then each
// chain that is too deep. The index must be closed.
func (x *Index) ClosureFaults() iter.Seq2[int, wire.Faults] {
	return func(yield func(int, wire.Faults) bool) {
		for position, l := range x.openLinks() {
			if target, ok := x.resolve(l); !ok && !yield(position, l.Unresolved(x.At(position).EventID(), target != None)) {
				return
			}
		}
		depths := make([]int32, x.Len())
		for position, parent := range x.parentsFirst(x.Len()) {
			depths[position] = 1
			if parent != None {
				depths[position] += depths[parent]
			}
			// Deeper writes merely follow from the first that is too deep.
			if depth := int(depths[position]); depth == wire.MaxLineage+1 &&
				!yield(position, rules.CheckDepth(x.At(position).EventID(), depth)) {
				return
			}
		}
	}
}

// parentsFirst yields each write among the first n reports, after its parent
// and with that parent's position, which is None unless it is among them too.
func (x *Index) parentsFirst(n int) iter.Seq2[int, int] {
	inView := func(position int) int {
		if position == None || position >= n || x.At(position).Kind != Write {
			return None
		}
		return position
	}
	return func(yield func(int, int) bool) {
		seen := make([]bool, n)
		var unseen []int
		for position := range n {
			unseen = unseen[:0]
			for w := inView(position); w != None && !seen[w]; w = inView(int(x.targets[w])) {
				seen[w], unseen = true, append(unseen, w)
			}
			for _, w := range slices.Backward(unseen) {
				if !yield(w, inView(int(x.targets[w]))) {
					return
				}
			}
		}
	}
}
