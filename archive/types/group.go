package types

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Dimension is something to group by.
type Dimension string

// The dimensions, each of which fills one member of a [GroupKey].
const (
	ByPrincipal Dimension = "principal"
	ByClient    Dimension = "client"
	ByResource  Dimension = "resource"
	ByMonth     Dimension = "month"
	ByQuarter   Dimension = "quarter"
	ByOrigin    Dimension = "origin"
	// ByService also fills Origin, since a service's id is unique only within that.
	ByService Dimension = "service"
)

// Dimensions lists them all.
func Dimensions() []Dimension {
	return []Dimension{ByPrincipal, ByClient, ByResource, ByMonth, ByQuarter, ByOrigin, ByService}
}

// WithOrigin puts [ByOrigin] before [ByService], unless it is there already.
func WithOrigin(by []Dimension) []Dimension {
	if place := slices.Index(by, ByService); place >= 0 && !slices.Contains(by, ByOrigin) {
		return slices.Insert(slices.Clone(by), place, ByOrigin)
	}
	return by
}

// GroupKey names a group. What was not grouped by is empty.
type GroupKey struct {
	Origin      string `json:"origin,omitzero"`
	ServiceID   string `json:"service_id,omitzero"`
	PrincipalID string `json:"principal_id,omitzero"`
	ClientID    string `json:"client_id,omitzero"`
	ResourceURL string `json:"resource_url,omitzero"`
	Month       string `json:"month,omitzero"`   // such as 2026-03, in UTC
	Quarter     string `json:"quarter,omitzero"` // such as 2026-Q1
}

// Of returns the member of the key that a dimension fills.
func (k GroupKey) Of(dimension Dimension) string {
	switch dimension {
	case ByPrincipal:
		return k.PrincipalID
	case ByClient:
		return k.ClientID
	case ByResource:
		return k.ResourceURL
	case ByQuarter:
		return k.Quarter
	case ByOrigin:
		return k.Origin
	case ByService:
		return k.ServiceID
	}
	return k.Month
}

// Grouped is the result of grouping agreements.
type Grouped struct {
	Groups   []Group // by key, in the order of the dimensions
	Total    Group
	Coverage Coverage
}

// Group sums some agreements, each by its newest snapshot that is trusted. The
// figures from Copies to Unresolved go by the acquisition of each copy, and the
// others by the agreement's receipt.
type Group struct {
	GroupKey
	// Answer covers the copies of HeldFromEarlier too.
	Answer metrics.Answer `json:"answer"`
	// Doubts has every reason not to take the figures for the whole story: "broken_chain", "damage",
	// "fallbacks", "forks", "gaps", "other_party", "outstanding", "overdue", "stale", "unresolved" or
	// "untrusted". Any agreement that has a part in the group adds its own, whatever its month.
	// A total may also have [DoubtNoMatch].
	Doubts []string `json:"doubts"`

	// Agreements leaves out those that Untrusted counts, and so do the other figures, but for Forks.
	Agreements       int64 `json:"agreements"`
	Copies           int64 `json:"copies"`
	CopiesOver       int64 `json:"copies_over"`
	WorstSecondsOver int64 `json:"worst_seconds_over"`
	// OverNotEnded counts the copies that are over and have no end, so that the worst may be worse.
	OverNotEnded int64 `json:"over_not_ended"`
	NotEnded     int64 `json:"not_ended"`
	// Overdue counts the copies whose end should have been reported, and is not.
	Overdue             int64 `json:"overdue"`
	WorstSecondsOverdue int64 `json:"worst_seconds_overdue"`
	Unresolved          int64 `json:"unresolved"`

	// HeldFromEarlier counts the copies that were acquired before the filter's range of
	// dates, and held in it. No other figure has them.
	HeldFromEarlier metrics.CopyCounts `json:"held_from_earlier,omitzero"`

	Findings int64 `json:"findings"`
	// FindingsOfOthers counts those of the findings that are a gateway's or a service's.
	FindingsOfOthers int64 `json:"findings_of_others"`
	Gaps             int64 `json:"gaps"`
	Forks            int64 `json:"forks"` // with rollbacks
	Fallbacks        int64 `json:"fallbacks"`
	Untrusted        int64 `json:"untrusted"`

	// Verdicts counts the agreements by their own retention verdict.
	Verdicts     map[metrics.Retention]int64   `json:"agreements_by_retention"`
	FindingKinds map[metrics.FindingKind]int64 `json:"findings_by_kind"`
	GapKinds     map[metrics.GapKind]int64     `json:"gaps_by_kind"`

	// Unfinished counts the agreements that need a later snapshot. Of the group,
	// all is known only up to UnfinishedSince, the oldest of their snapshots.
	Unfinished      int64      `json:"unfinished"`
	UnfinishedSince *time.Time `json:"unfinished_since"`

	// Selection says that a filter of verdicts has left agreements out, of this group or another.
	Selection bool `json:"selection"`
	// Discarded is as in [Coverage]: those agreements may have been of this group or another.
	Discarded int `json:"discarded,omitzero"`

	TrustChecked bool     `json:"trust_checked"`
	Signers      []Signer `json:"signers"`
	Amounts      []Amount `json:"amounts"`
}

// DoubtNoMatch is the doubt of a total of nothing.
const DoubtNoMatch = string(answer.NoMatch)

// Held counts every copy that the answer covers.
func (g Group) Held() metrics.CopyCounts {
	held := metrics.CopyCounts{
		Copies: g.Copies, Over: g.CopiesOver, Overdue: g.Overdue, Unresolved: g.Unresolved, NotEnded: g.NotEnded,
	}
	held.Add(g.HeldFromEarlier)
	return held
}

// Silent counts the agreements that report no copy, of which no answer speaks.
func (g Group) Silent() int64 {
	return g.Verdicts[metrics.NothingReported] + g.Verdicts[RetentionNotCovered]
}

// Amount is the price of a group's paid agreements in one currency, as exact
// decimals of its minor unit.
type Amount struct {
	Currency string `json:"currency"`
	Agreed   string `json:"agreed"`
	// Confirmed is of those whose last payment is confirmed.
	Confirmed string `json:"confirmed"`
}
