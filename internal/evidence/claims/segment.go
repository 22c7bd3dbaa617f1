package claims

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Kind is what a report claims.
type Kind uint8

const (
	// Unreadable replaces a faulty report. It resolves any ref that names
	// it, so that one fault does not cause others. No valid bundle has one.
	Unreadable Kind = iota
	Action          // an action.completed that is no write
	Write
	Started
	Checkpoint
	Ended
	Sent
	Partial
)

var kinds = map[wire.EventType]Kind{
	wire.ActionCompleted: Action, wire.StorageStarted: Started, wire.StorageCheckpoint: Checkpoint,
	wire.StorageEnded: Ended, wire.DeliverySent: Sent, wire.DeliveryPartial: Partial,
}

// IsLifecycle reports whether the report belongs to a session.
func (k Kind) IsLifecycle() bool { return Started <= k && k <= Ended }

// IsDelivery reports whether a gateway made the report.
func (k Kind) IsDelivery() bool { return k >= Sent }

// claim is one report in about a hundred bytes. It holds no pointer, so the
// garbage collector does not walk the index.
type claim struct {
	Digest, IntakeDigest   wire.Digest
	OccurredAt, ReceivedAt wire.Time

	text               uint32 // where its event id, then its key, are in Segment.text
	target             int32  // the earlier write that it names, or None
	eventLen, keyLen   uint16
	reporter           uint16 // in Segment.reporters
	asset              uint16 // 1 + its place in Segment.digests, or 0
	detail             uint16 // in Segment.writes or Segment.deliveries; or the line that holds its session id
	Kind               Kind
	OutsideScope       bool // its action or a purpose was not accepted
	Retrieval          bool // an action.completed whose action is retrieve
	Derived, HasTarget bool // it has a derived_from entry; it names a parent or a session's write
}

type write struct {
	AcquiredAt wire.Time
	Bytes      wire.Int
	Content    uint16 // in Segment.digests
	InMemory   bool
}

type delivery struct {
	StartedAt wire.Time
	Bytes     wire.Int
	Action    wire.Word
	Purposes  wire.Words
}

type link struct {
	rules.Link
	Line int
}

// Segment is the index of one segment of the reports log. Once appended to an
// [Index] it does not change, and depends only on the segments before it, so
// the next snapshot of the agreement can share it.
type Segment struct {
	File wire.Listed
	// First and Last join the chain of intakes to the neighbouring segments.
	// They are nil where that line is faulty.
	First *wire.Intake
	Last  *rules.Tip

	claims     []claim
	text       string
	reporters  []wire.ID
	digests    []wire.Digest
	writes     []write
	deliveries []delivery
	links      []link // after Append, only those that no earlier report resolves
	appended   bool
}

// Len is the number of reports.
func (s *Segment) Len() int { return len(s.claims) }

// Builder makes a [Segment].
type Builder struct {
	Segment
	ids         []byte
	digestPlace map[wire.Digest]uint16
	sessionLine map[wire.ID]uint16
}

// NewBuilder makes room for a segment of that many lines.
func NewBuilder(lines int) *Builder {
	return &Builder{
		Segment: Segment{claims: make([]claim, 0, lines)}, digestPlace: map[wire.Digest]uint16{},
		sessionLine: map[wire.ID]uint16{},
	}
}

// Extend makes room for more lines after those of s, which stays as it is. The
// result must follow the same segments as s did.
func (s *Segment) Extend(lines int) *Builder {
	b := NewBuilder(s.Len() + lines)
	b.First, b.Last = s.First, s.Last
	b.claims = append(b.claims, s.claims...)
	b.ids = []byte(s.text)
	// Clipped, a slice is copied by the first append to it.
	b.reporters = slices.Clip(s.reporters)
	b.digests = slices.Clip(s.digests)
	b.writes = slices.Clip(s.writes)
	b.deliveries = slices.Clip(s.deliveries)
	b.links = slices.Clip(s.links)
	for place, digest := range s.digests {
		b.digestPlace[digest] = uint16(place)
	}
	return b
}

// AddUnreadable appends a placeholder for the report that ref names.
func (b *Builder) AddUnreadable(ref wire.Ref) { b.add(claim{}, ref, "") }

// Add appends a report that passed [rules.CheckReportShape].
func (b *Builder) Add(report *wire.Signed[wire.Report], intake *wire.Signed[wire.Intake], agreement *rules.Agreement) {
	r := report.Body
	c := claim{
		IntakeDigest: intake.Digest, OccurredAt: r.OccurredAt, ReceivedAt: intake.Body.ReceivedAt,
		Kind: kinds[r.EventType], OutsideScope: !agreement.Accepts(r.Action, r.Purposes), Derived: len(r.DerivedFrom) > 0,
		Retrieval: wire.IsRetrieval(r.EventType, r.Action),
	}
	if r.AssetDigest != nil {
		c.asset = 1 + b.intern(*r.AssetDigest)
	}
	var key wire.ID
	switch {
	case r.CopyContext != nil:
		made := r.CopyContext
		c.Kind, key, c.detail = Write, made.CopyID, uint16(len(b.writes))
		b.writes = append(b.writes, write{
			made.AcquiredAt, made.Bytes, b.intern(made.ContentDigest), made.Medium == wire.Memory,
		})
	case r.Session != nil:
		key, c.detail = b.shareSession(r.Session.SessionID)
	case r.Delivery != nil:
		key, c.detail = r.Delivery.RequestID, uint16(len(b.deliveries))
		sent := delivery{r.Delivery.StartedAt, r.Delivery.Bytes, r.Action, r.Purposes}
		if c.detail > 0 { // share the words, which seldom change
			if last := b.deliveries[c.detail-1]; last.Action == sent.Action && slices.Equal(last.Purposes, sent.Purposes) {
				sent.Action, sent.Purposes = last.Action, last.Purposes
			}
		}
		b.deliveries = append(b.deliveries, sent)
	}
	links := rules.LinksOf(r)
	for i, l := range links {
		c.HasTarget = c.HasTarget || l.NeedsWrite()
		if !slices.ContainsFunc(links[:i], func(earlier rules.Link) bool { return earlier.Ref == l.Ref }) {
			b.links = append(b.links, link{l, len(b.claims)})
		}
	}
	b.add(c, wire.RefTo(report), key)
}

// shareSession returns a session id at its first use and "" after that, and the line that holds it.
func (b *Builder) shareSession(id wire.ID) (key wire.ID, line uint16) {
	if line, known := b.sessionLine[id]; known {
		return "", line
	}
	line = uint16(len(b.claims))
	b.sessionLine[id] = line
	return id, line
}

func (b *Builder) add(c claim, ref wire.Ref, key wire.ID) {
	reporter := slices.Index(b.reporters, ref.ReporterID)
	if reporter < 0 {
		reporter, b.reporters = len(b.reporters), append(b.reporters, ref.ReporterID)
	}
	c.Digest, c.reporter, c.target = ref.PayloadDigest, uint16(reporter), None
	c.text, c.eventLen, c.keyLen = uint32(len(b.ids)), uint16(len(ref.EventID)), uint16(len(key))
	b.ids = append(append(b.ids, ref.EventID...), key...)
	b.claims = append(b.claims, c)
}

func (b *Builder) intern(digest wire.Digest) uint16 {
	place, known := b.digestPlace[digest]
	if !known {
		place = uint16(len(b.digests))
		b.digestPlace[digest], b.digests = place, append(b.digests, digest)
	}
	return place
}

// Finish returns the segment, trimmed to size.
func (b *Builder) Finish() *Segment {
	s := b.Segment
	s.text = string(b.ids)
	s.digests = slices.Clone(s.digests)
	s.writes = slices.Clone(s.writes)
	s.deliveries = slices.Clone(s.deliveries)
	return &s
}

// Report is one report in an index.
type Report struct {
	*claim
	segment *Segment
}

// EventID shares the index's memory, as do the other ids.
func (r Report) EventID() wire.ID { return wire.ID(r.segment.text[r.text:][:r.eventLen]) }

// Key is a write's copy_id, a lifecycle report's session_id or a delivery's request_id.
func (r Report) Key() wire.ID {
	holder := r.claim
	if r.Kind.IsLifecycle() {
		holder = &r.segment.claims[r.detail]
	}
	return wire.ID(r.segment.text[holder.text:][holder.eventLen:][:holder.keyLen])
}

// Ref names the report.
func (r Report) Ref() wire.Ref {
	return wire.Ref{ReporterID: r.segment.reporters[r.reporter], EventID: r.EventID(), PayloadDigest: r.Digest}
}

// Asset returns the report's asset_digest, or nil.
func (r Report) Asset() *wire.Digest {
	if r.asset == 0 {
		return nil
	}
	return &r.segment.digests[r.asset-1]
}

// Written returns a write's copy_context, without its parent_write: see [Index.Target].
func (r Report) Written() wire.CopyContext {
	w := r.segment.writes[r.detail]
	medium := wire.Disk
	if w.InMemory {
		medium = wire.Memory
	}
	return wire.CopyContext{
		CopyID: r.Key(), AcquiredAt: w.AcquiredAt, ContentDigest: r.segment.digests[w.Content], Bytes: w.Bytes,
		Medium: medium,
	}
}

// Delivered returns what a delivery report claims, and its bytes.
func (r Report) Delivered() (rules.DeliveryClaim, wire.Int) {
	d := r.segment.deliveries[r.detail]
	return rules.DeliveryClaim{
		Gateway: r.Ref().ReporterID, RequestID: r.Key(), Action: d.Action, Purposes: d.Purposes,
		StartedAt: d.StartedAt, OccurredAt: r.OccurredAt, ReceivedAt: r.ReceivedAt,
	}, d.Bytes
}
