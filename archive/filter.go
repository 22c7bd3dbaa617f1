package archive

import (
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Filter narrows a question to some agreements. All that is set must hold, and
// the zero value lets everything through.
type Filter struct {
	Origin      string
	ClientID    string
	PrincipalID string
	AgreementID string
	// ResourcePrefix is the start of the resource's URL.
	ResourcePrefix string
	// Verdicts are some of [RetentionVerdicts].
	Verdicts []metrics.Retention
	// From and Before bound the acquisition of a copy, and for all else the
	// agreement's receipt. From is within the range, and Before is not. An answer also
	// covers the copies that were acquired earlier, and held in the range.
	From, Before time.Time
}

// RetentionNotCovered is the verdict of an agreement without storage reports.
const RetentionNotCovered metrics.Retention = "not_covered"

// RetentionVerdicts lists what [Snapshot.RetentionVerdict] can return, worst first.
func RetentionVerdicts() []metrics.Retention {
	return []metrics.Retention{
		metrics.Exceeded, RetentionUntrusted, metrics.Unaccounted, metrics.Pending, metrics.Within, metrics.NothingReported, RetentionNotCovered,
	}
}

// RetentionVerdict is Retention, or [RetentionNotCovered] where that is nil.
func (s Snapshot) RetentionVerdict() metrics.Retention {
	if s.Retention == nil {
		return RetentionNotCovered
	}
	return *s.Retention
}

// criterion is one thing that a filter asks of a subject.
type criterion struct {
	name, value string
	holds       func(*storage.AgreementRow) bool
}

type criteria []criterion

func (f Filter) criteria() criteria {
	origin := wire.Origin(f.Origin)
	prefix := func(s *storage.AgreementRow) string { return address.URL(f.ResourcePrefix, wire.Origin(s.Origin)) }
	all := criteria{
		{"origin", f.Origin, func(s *storage.AgreementRow) bool { return address.Same(wire.Origin(s.Origin), origin) }},
		{"client", f.ClientID, func(s *storage.AgreementRow) bool { return s.ClientID == f.ClientID }},
		{"principal", f.PrincipalID, func(s *storage.AgreementRow) bool { return s.PrincipalID == f.PrincipalID }},
		{"agreement", f.AgreementID, func(s *storage.AgreementRow) bool { return s.AgreementID == f.AgreementID }},
		{"resource", f.ResourcePrefix, func(s *storage.AgreementRow) bool { return strings.HasPrefix(s.ResourceURL, prefix(s)) }},
	}
	return slices.DeleteFunc(all, func(c criterion) bool { return c.value == "" })
}

func (all criteria) hold(subject *storage.AgreementRow) bool {
	return !slices.ContainsFunc(all, func(c criterion) bool { return !c.holds(subject) })
}

func (f Filter) hasVerdict(verdict metrics.Retention) bool {
	return len(f.Verdicts) == 0 || slices.Contains(f.Verdicts, verdict)
}

func (f Filter) spans(at wire.Time) bool {
	return !at.Std().Before(f.From) && (f.Before.IsZero() || at.Std().Before(f.Before))
}

// period is a stretch of time, with both its ends.
type period struct{ from, to wire.Time }

func instant(at wire.Time) period { return period{at, at} }

// overlaps reports whether a period starts in the range of dates, or lasts into it.
func (f Filter) overlaps(p period) bool {
	startsEarlier := p.from.Std().Before(f.From)
	return f.spans(p.from) || startsEarlier && p.to >= wire.TimeOf(f.From)
}
