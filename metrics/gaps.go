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
	Count   int64   `json:"count,omitzero"`   // the deliveries with no retrieval to match
}

// GapKind is the stable name of a kind of gap.
type GapKind string

const (
	// RetentionRestarted means that the same content was held without a break,
	// under several acquisitions, for longer than one acquisition allows.
	RetentionRestarted GapKind = "retention_restarted"
	// RetrievalUnreported means that gateways delivered the content more often
	// than the client reported retrieving it.
	RetrievalUnreported GapKind = "retrieval_unreported"
)

// GapKinds lists every kind of gap, sorted.
func GapKinds() []GapKind { return []GapKind{RetentionRestarted, RetrievalUnreported} }

// retrievalCount holds the gateways' word against the client's.
type retrievalCount struct{ owed, reported int64 }

func (r *retrievalCount) add(view *claims.View, report claims.Report) {
	switch {
	case report.Retrieval:
		r.reported++
	case report.Kind == claims.Sent && view.Overdue(report.OccurredAt):
		r.owed++
	}
}

func (r *retrievalCount) unreported() int64 { return max(r.owed-r.reported, 0) }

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
