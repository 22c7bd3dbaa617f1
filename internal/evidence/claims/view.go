package claims

import (
	"math"
	"sort"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// View is the reports received up to a time, classified into copies.
type View struct {
	*Facts
	AsOf wire.Time
	// Received is the number of reports in view: the log is in order of receipt.
	Received int
	// Copies has every parent before its children.
	Copies []Copy

	lifecycle []int32 // positions, grouped by copy
	due       wire.Seconds
	hasDue    bool
	inOrder   func() []*Copy
}

// ViewAt classifies the copies as they stood at asOf. It takes linear time.
func (f *Facts) ViewAt(asOf wire.Time) *View {
	x := f.Reports
	v := &View{Facts: f, AsOf: asOf}
	v.inOrder = sync.OnceValue(func() []*Copy { return v.InOrder(func(*Copy) bool { return true }) })
	v.due, v.hasDue = f.Agreement.Due()
	v.Received = sort.Search(x.Len(), func(position int) bool { return x.At(position).ReceivedAt > asOf })
	copyOf := v.gatherCopies()
	v.markRepeatedIDs(copyOf)
	for i := range v.Copies {
		c := &v.Copies[i]
		if c.Write == None {
			c.Reasons = MissingWrite // it has no other reason
			continue
		}
		v.judgeLifecycle(c)
		v.judgeLineage(c)
	}
	return v
}

// Lifecycle returns the positions of a copy's lifecycle reports, in log order.
func (v *View) Lifecycle(c *Copy) []int32 { return v.lifecycle[c.first:][:c.count] }

// WriteRef names a copy's write, whether or not it is in view.
func (v *View) WriteRef(c *Copy) wire.Ref {
	if c.Write != None {
		return v.Reports.At(int(c.Write)).Ref()
	}
	ref, _ := v.Reports.Target(int(v.Lifecycle(c)[0]))
	return ref
}

// gatherCopies fills Copies and lifecycle, and returns each report's copy.
func (v *View) gatherCopies() (copyOf []int32) {
	x := v.Reports
	writes := 0
	for _, s := range x.Segments {
		writes += len(s.writes)
	}
	v.Copies = make([]Copy, 0, writes)
	copyOf = make([]int32, v.Received)
	for position, parent := range x.parentsFirst(v.Received) {
		c := Copy{Write: int32(position), Parent: None}
		if parent != None {
			c.Parent = copyOf[parent]
		}
		copyOf[position] = v.add(c)
	}

	withoutWrite := map[wire.Ref]int32{}
	for position := range v.Received {
		if !x.At(position).Kind.IsLifecycle() {
			continue
		}
		if write := int(x.targets[position]); write != None && write < v.Received {
			copyOf[position] = copyOf[write]
		} else {
			ref, _ := x.Target(position)
			if _, known := withoutWrite[ref]; !known {
				withoutWrite[ref] = v.add(Copy{Write: None, Parent: None})
			}
			copyOf[position] = withoutWrite[ref]
		}
		v.Copies[copyOf[position]].count++
	}
	v.groupLifecycle(copyOf)
	return copyOf
}

// add appends a copy, and returns its place.
func (v *View) add(c Copy) int32 {
	v.Copies = append(v.Copies, c)
	return int32(len(v.Copies) - 1)
}

// groupLifecycle is a counting sort: each copy's count is known already.
func (v *View) groupLifecycle(copyOf []int32) {
	var total int32
	for i := range v.Copies {
		c := &v.Copies[i]
		c.first = total
		total += c.count
		c.count = 0
	}
	v.lifecycle = make([]int32, total)
	for position := range v.Received {
		if v.Reports.At(position).Kind.IsLifecycle() {
			c := &v.Copies[copyOf[position]]
			v.lifecycle[c.first+c.count] = int32(position)
			c.count++
		}
	}
}

// markRepeatedIDs finds the copy ids and session ids that two copies share.
func (v *View) markRepeatedIDs(copyOf []int32) {
	copyIDs := newTable(len(v.Copies))
	sessionIDs := newTable(len(v.lifecycle))
	mark := func(ids table, position int, reason Reasons) {
		id := v.Reports.At(position).Key()
		for first := range ids.candidates(id) {
			if v.Reports.At(first).Key() == id {
				shared := copyOf[first] != copyOf[position]
				v.Copies[copyOf[first]].Reasons.addIf(shared, reason)
				v.Copies[copyOf[position]].Reasons.addIf(shared, reason)
				return
			}
		}
		ids.add(id, position)
	}
	for position := range v.Received {
		if kind := v.Reports.At(position).Kind; kind == Write {
			mark(copyIDs, position, DuplicateCopy)
		} else if kind.IsLifecycle() {
			mark(sessionIDs, position, SharedSession)
		}
	}
}

// span is the number of a copy's reports of one kind, and their extreme times.
// When there are none, the extremes lose every comparison.
type span struct {
	count            int
	earliest, latest wire.Time
}

func (v *View) judgeLifecycle(c *Copy) {
	none := span{earliest: math.MaxInt64, latest: math.MinInt64}
	spans := [...]span{Started: none, Checkpoint: none, Ended: none}
	positions := v.Lifecycle(c)
	for _, position := range positions {
		report := v.Reports.At(int(position))
		s := &spans[report.Kind]
		*s = span{s.count + 1, min(s.earliest, report.OccurredAt), max(s.latest, report.OccurredAt)}
		c.Reasons.addIf(report.Key() != v.Reports.At(int(positions[0])).Key(), MultipleSessions)
	}
	starts := spans[Started]
	checkpoints := spans[Checkpoint]
	ends := spans[Ended]
	write := v.Reports.At(int(c.Write))
	c.Reasons.addIf(starts.count > 1, MultipleStarts)
	c.Reasons.addIf(ends.count > 1, MultipleEnds)
	c.Reasons.addIf(starts.count == 0 && len(positions) > 0, MissingStart)
	c.Reasons.addIf(write.OccurredAt < write.Written().AcquiredAt || starts.earliest < write.OccurredAt ||
		min(ends.earliest, checkpoints.earliest) < starts.latest || checkpoints.latest >= ends.earliest, OutOfOrder)
	c.HasStart = starts.count > 0
	if c.HasStart {
		c.Start = starts.earliest
	}
	c.HasEnd = ends.count > 0
	if c.HasEnd {
		c.End = ends.earliest
	}
	c.Last = max(write.OccurredAt, starts.latest, checkpoints.latest, ends.latest)
}

// judgeLineage needs the copy's parent to be judged already.
func (v *View) judgeLineage(c *Copy) {
	write := v.Reports.At(int(c.Write))
	written := write.Written()
	if digest := write.Asset(); digest != nil {
		asset := v.Assets[*digest]
		c.Reasons.addIf(asset.Content != written.ContentDigest || asset.Bytes != written.Bytes, AssetMismatch)
	}
	c.Depth = 1
	c.Deadline = v.Agreement.Deadline(written.AcquiredAt)
	if c.Parent == None {
		c.Reasons.addIf(write.HasTarget, MissingParent)
		return
	}
	parent := &v.Copies[c.Parent]
	parentWrite := v.Reports.At(int(parent.Write))
	source := parentWrite.Written()
	c.Depth = parent.Depth + 1
	c.Deadline = min(c.Deadline, parent.Deadline)
	c.Reasons.addIf(written.AcquiredAt != source.AcquiredAt || written.ContentDigest != source.ContentDigest ||
		written.Bytes != source.Bytes, LineageMismatch)
	c.Reasons.addIf(write.OccurredAt < parentWrite.OccurredAt || parent.HasEnd && write.OccurredAt > parent.End,
		OutsideParentCustody)
	c.Reasons.addIf(parent.Reasons != 0, UnresolvedParent)
}
