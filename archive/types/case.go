package types

import (
	"maps"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Case is a problem that stays open until someone decides it.
type Case struct {
	// CaseID is the same in every archive that has the problem, whatever snapshots follow.
	CaseID string `json:"case_id"`
	Standing
	Problem
	// HappenedAt is the best date that the evidence gives; docs/cases.md says which for each kind.
	HappenedAt time.Time `json:"happened_at"`
	// Forked says of a finding, gap or unresolved copy that its agreement has two histories.
	Forked bool `json:"forked,omitzero"`
	// LeftOut says in words which reports the provider acknowledged, and then did not export.
	LeftOut []string `json:"left_out,omitzero"`
}

// Extent returns how bad the case is now.
func (c Case) Extent() Extent {
	switch c.Kind {
	case UnresolvedKind:
		return Extent{Count: int64(len(c.Reasons))}
	case StaleKind, OutstandingKind, UntrustedKind, BrokenChainKind:
		return Extent{Count: c.Count, Since: c.HappenedAt}
	}
	return Extent{Seconds: c.Seconds, Count: c.Count}
}

// Decide returns a decision on the case as it is now. The caller adds By, Note and any Until.
func (c Case) Decide(as CaseStatus) Decision {
	return Decision{
		As: as, CaseID: c.CaseID, Kind: c.Kind, Subject: c.Subject, Extent: c.Extent(),
		Origin: c.Origin, ServiceID: c.ServiceID, AgreementID: c.AgreementID, PrincipalID: c.PrincipalID,
		At: time.Now().UTC().Truncate(time.Second),
	}
}

// Standing is what the decisions make of a case.
type Standing struct {
	Status CaseStatus `json:"status"`
	// Decision is the latest on the case, or nil. The case is open all the same if Reopened is set.
	Decision *Decision `json:"decision,omitzero"`
	Reopened Reopening `json:"reopened,omitzero"`
}

// IsOpen reports whether the case raises an alarm.
func (s Standing) IsOpen() bool { return s.Status == Open }

// CaseStatus is [Open], or what was decided.
type CaseStatus string

// Each status but the first closes a case.
const (
	Open         CaseStatus = "open"
	Acknowledged CaseStatus = "acknowledged" // it is known, however it grows
	Disputed     CaseStatus = "disputed"     // it is contested, however it grows
	Settled      CaseStatus = "settled"      // it was made good, as far as it then went
	Waived       CaseStatus = "waived"       // it is not pursued, as far as it then went
	Outage       CaseStatus = "outage"       // the report was due while its service was down
)

// CaseStatuses lists them all.
func CaseStatuses() []CaseStatus {
	return []CaseStatus{Open, Acknowledged, Disputed, Settled, Waived, Outage}
}

// Reopening is why a decision no longer closes its case.
type Reopening string

// A decision has passed its Until, or the case has outgrown its [Extent].
const (
	Expired Reopening = "expired"
	Worse   Reopening = "worse"
)

// CaseKinds lists every kind of case.
func CaseKinds() (kinds []string) {
	for _, kind := range metrics.FindingKinds() {
		kinds = append(kinds, string(kind))
	}
	for _, kind := range metrics.GapKinds() {
		kinds = append(kinds, string(kind))
	}
	return append(kinds, UnresolvedKind, string(verify.Fork), string(verify.Rollback),
		UntrustedKind, StaleKind, OutstandingKind, OmittedKind, BrokenChainKind)
}

// classNames are those of --fail-on, each with the class that it stands for.
var classNames = map[string]string{"findings": "finding", "gaps": "gap", "forks": HistoryClass}

// CaseKindNames lists all that the Kinds of [CaseOptions] may hold.
func CaseKindNames() []string { return append(slices.Sorted(maps.Keys(classNames)), CaseKinds()...) }

// CaseOptions says which cases to list. The zero value lists the open ones, with nothing decided.
type CaseOptions struct {
	Decisions []Decision
	// All also lists the cases that are closed.
	All bool
	// Kinds, if not empty, has some of [CaseKindNames].
	Kinds []string
	// IDs, if not empty, lists only the cases whose id starts with one of these, whatever their
	// status. An unfinished agreement's stale case is then found at any age.
	IDs []string
	// MaxAge, if not zero, is how old an unfinished agreement's newest snapshot, or a service's newest shipment,
	// may be. Without it, an agreement is stale if the archive goes on past a deadline at which its evidence stops.
	MaxAge time.Duration
	// Kept is compared with each agreement's newest snapshot. It needs trust roots.
	Kept *verify.KeptRecords
}

// HasKind reports whether Kinds lets a problem through.
func (o CaseOptions) HasKind(p Problem) bool {
	names := func(name string) bool { return name == p.Kind || classNames[name] == p.Class }
	return len(o.Kinds) == 0 || slices.ContainsFunc(o.Kinds, names)
}

// Cases is the result of a search for cases.
type Cases struct {
	Listed []Case // by agreement and kind
	// Statuses counts those of the kinds asked for, listed or not.
	Statuses map[CaseStatus]int
	// Unmatched has the decisions that are about nothing in the archive. It is empty under a filter.
	Unmatched []Decision
	// Excused has the ids of the archive's refused snapshots whose loss of trust is decided. A filter may leave some out.
	Excused map[string]bool
	// Kept is nil unless kept records were given.
	Kept *KeptReport
	// Services has those of the agreements that the filter lets through, in order.
	Services []Service
	Coverage Coverage
}
