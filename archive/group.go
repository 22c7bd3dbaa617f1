package archive

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// GroupKey names a group. What was not grouped by is empty.
type GroupKey struct {
	PrincipalID string `json:"principal_id,omitzero"`
	ClientID    string `json:"client_id,omitzero"`
	ResourceURL string `json:"resource_url,omitzero"`
	Month       string `json:"month,omitzero"` // such as 2026-03, in UTC
}

// Group sums some agreements, each by its newest snapshot that is trusted. The
// figures from Copies to Unresolved go by the acquisition of each copy, and the
// others by the agreement's receipt.
type Group struct {
	GroupKey
	// Answer covers the copies of HeldFromEarlier too.
	Answer metrics.Answer `json:"answer"`
	// Doubts has every reason not to take the figures for the whole story: "damage",
	// "fallbacks", "forks", "gaps", "other_party", "overdue", "stale", "unresolved" or "untrusted". Any
	// agreement that has a part in the group adds its own, whatever its month.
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

	TrustChecked bool     `json:"trust_checked"`
	Signers      []Signer `json:"signers"`
	Amounts      []Amount `json:"amounts"`

	// ownAnswer leaves out the doubts that are not the company's doing.
	ownAnswer metrics.Answer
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

// groupTally is a group while it is summed.
type groupTally struct {
	Group
	answer  answer.Tally
	open    openDeadline
	signers map[Signer]bool
	amounts map[string]*amountTally
	// lastPart saves adding the same agreement's part for each of its copies.
	lastPart wire.Digest
}

type amountTally struct{ agreed, confirmed big.Int }

// put makes a map only when it is needed: there may be a group for every agreement.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func countIn[K comparable](m *map[K]int64, key K) { put(m, key, (*m)[key]+1) }

// addPart takes what an agreement lends to every group that it has a part in.
func (t *groupTally) addPart(one *surveyed, troubles troubles) {
	if t.lastPart == one.Snapshot {
		return
	}
	t.lastPart = one.Snapshot
	t.answer.Add(one.tally(troubles))
	if one.counts() {
		put(&t.signers, one.signer(), true)
	}
}

// tally returns all that an agreement lends to an answer, but for its copies.
func (s *surveyed) tally(troubles troubles) (t answer.Tally) {
	t.Doubt(answer.Forks, len(s.divergences) > 0)
	t.Doubt(answer.Fallbacks, s.fellBack())
	t.Doubt(answer.Untrusted, !s.counts())
	if !s.counts() {
		return t
	}
	t.AddAgreement(s.Retention != "")
	t.Doubt(answer.Gaps, len(troubles.gaps) > 0)
	for _, finding := range troubles.findings {
		t.AddFinding(metrics.FindingKind(finding.Kind))
	}
	return t
}

// addAgreement takes what goes by the receipt.
func (t *groupTally) addAgreement(one *surveyed, troubles troubles) {
	t.Forks += int64(len(one.divergences))
	if !one.counts() {
		t.Untrusted++
		return
	}
	t.Agreements++
	if one.fellBack() {
		t.Fallbacks++
	}
	countIn(&t.Verdicts, one.listed().RetentionVerdict())
	for _, finding := range troubles.findings {
		t.Findings++
		countIn(&t.FindingKinds, metrics.FindingKind(finding.Kind))
	}
	t.FindingsOfOthers += troubles.findingsOfOthers()
	for _, gap := range troubles.gaps {
		t.Gaps++
		countIn(&t.GapKinds, metrics.GapKind(gap.Kind))
	}
	if !rules.Finished(one.SnapshotAt, one.subject.UseExpiresAt, one.ReportDeadline, one.NotEnded > 0) {
		t.Unfinished++
		if taken := one.SnapshotAt.Std(); t.UnfinishedSince == nil || taken.Before(*t.UnfinishedSince) {
			t.UnfinishedSince = &taken
		}
	}
	if one.Currency != "" {
		t.addPrice(one)
	}
}

func (t *groupTally) addPrice(one *surveyed) {
	sums := cmp.Or(t.amounts[one.Currency], new(amountTally))
	put(&t.amounts, one.Currency, sums)
	price := big.NewInt(one.Amount)
	sums.agreed.Add(&sums.agreed, price)
	if one.PaymentState == string(wire.Confirmed) {
		sums.confirmed.Add(&sums.confirmed, price)
	}
}

// addCopy takes a copy into the answer, and into the figures that it belongs to.
func (t *groupTally) addCopy(c heldCopy) {
	counts := c.counts()
	t.answer.Copies.Add(counts)
	t.open.lower(c.open)
	if c.fromEarlier {
		t.HeldFromEarlier.Add(counts)
		return
	}
	t.Copies += counts.Copies
	t.CopiesOver += counts.Over
	t.OverNotEnded += min(counts.Over, counts.NotEnded)
	t.NotEnded += counts.NotEnded
	t.Overdue += counts.Overdue
	t.Unresolved += counts.Unresolved
	t.WorstSecondsOver = max(t.WorstSecondsOver, c.Seconds)
	t.WorstSecondsOverdue = max(t.WorstSecondsOverdue, c.secondsOverdue)
}

func (t *groupTally) finish(s *survey) Group {
	coverage := s.coverage
	t.answer.Doubt(answer.Damage, coverage.Damaged)
	t.answer.Doubt(answer.Stale, !s.horizon.passed(t.open).IsZero())
	for _, doubt := range t.answer.Doubts() {
		t.Doubts = append(t.Doubts, string(doubt))
	}
	t.Answer = t.answer.Answer()
	t.ownAnswer = t.answer.Own().Answer()
	t.TrustChecked = coverage.TrustChecked
	t.Selection = coverage.OtherVerdicts > 0
	t.Signers = slices.SortedFunc(maps.Keys(t.signers), weakestFirst)
	for _, currency := range slices.Sorted(maps.Keys(t.amounts)) {
		sums := t.amounts[currency]
		t.Amounts = append(t.Amounts, Amount{currency, sums.agreed.String(), sums.confirmed.String()})
	}
	return t.Group
}

// weakestFirst keeps a list that is cut short from hiding a signer who is not pinned.
func weakestFirst(a, b Signer) int {
	strength := func(s Signer) int {
		switch {
		case s.PinnedForPrincipal:
			return 2
		case s.SignerTrust == pinned:
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(strength(a), strength(b)), cmp.Compare(a.SignerID, b.SignerID))
}
