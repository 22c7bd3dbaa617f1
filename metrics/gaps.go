package metrics

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Gap is no breach, but a reason not to take a clean answer at its word. Having
// none proves nothing. The figures hold at most one of each kind.
type Gap struct {
	Kind    GapKind `json:"kind"`
	Seconds int64   `json:"seconds,omitzero"` // the greatest excess over the retention period
	Count   int64   `json:"count,omitzero"`   // the deliveries with no retrieval to match, or the copies
}

// GapKind is the stable name of a kind of gap.
type GapKind string

const (
	// EndReportedLate means that a deletion was overdue, and was then reported
	// with a date within the term. That may be true, as after an outage.
	EndReportedLate GapKind = "end_reported_late"
	// RetentionRestarted means that the same content was held without a break,
	// under several acquisitions, for longer than one acquisition allows.
	RetentionRestarted GapKind = "retention_restarted"
	// RetrievalUnreported means that gateways delivered the content more often
	// than the client reported retrieving it.
	RetrievalUnreported GapKind = "retrieval_unreported"
)

// GapKinds lists every kind of gap, sorted.
func GapKinds() []GapKind { return []GapKind{EndReportedLate, RetentionRestarted, RetrievalUnreported} }

// retrievalCount compares the gateways' deliveries with the client's retrievals.
// It counts only the deliveries whose retrieval should have been reported by now.
type retrievalCount struct{ sent, partial, reported int64 }

func (r *retrievalCount) add(view *claims.View, report claims.Report) {
	if report.Retrieval {
		r.reported++
	}
	if !report.Kind.IsDelivery() || !view.Overdue(report.OccurredAt) {
		return
	}
	if report.Kind == claims.Sent {
		r.sent++
	} else if _, bytes := report.Delivered(); bytes > 0 {
		r.partial++
	}
}

// unreported counts partial deliveries only against a client that reports no
// retrieval at all, since one retrieval may take any number of ranges.
func (r *retrievalCount) unreported() int64 {
	if r.reported == 0 {
		return r.sent + r.partial
	}
	return max(r.sent-r.reported, 0)
}

// endsReportedLate counts the resolved copies whose end is dated in time, but
// arrived only after it was overdue.
func (t *tally) endsReportedLate() (count int64) {
	for i := range t.Copies {
		c := &t.Copies[i]
		if c.State() != claims.CopyEnded || c.End > c.Deadline {
			continue
		}
		for _, position := range t.Lifecycle(c) {
			report := t.Reports.At(int(position))
			if report.Kind == claims.Ended && t.hasDue && report.ReceivedAt > c.Deadline.Add(t.due) {
				count++
			}
		}
	}
	return count
}

// joinedSpan is custody of one content that no second interrupts.
type joinedSpan struct {
	firstAcquired, lastAcquired, end wire.Time
}

// restartExcess returns the most by which a joined span of several acquisitions
// outlasts the retention period, or 0.
func (t *tally) restartExcess(byStart []custody) int64 {
	retention := t.Agreement.Offer.Body.RetentionSeconds
	var greatest wire.Time
	latest := map[wire.Digest]joinedSpan{}
	for _, held := range byStart {
		content := t.Reports.At(held.write).Written().ContentDigest
		span, found := latest[content]
		if !found || held.start > span.end {
			span = joinedSpan{firstAcquired: held.acquired, lastAcquired: held.acquired}
		}
		span.firstAcquired = min(span.firstAcquired, held.acquired)
		span.lastAcquired = max(span.lastAcquired, held.acquired)
		span.end = max(span.end, held.last)
		latest[content] = span
		// A span's excess only grows as copies join it.
		if span.firstAcquired != span.lastAcquired {
			greatest = max(greatest, span.end-span.firstAcquired.Add(retention))
		}
	}
	return int64(greatest)
}
