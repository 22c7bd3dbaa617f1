package archive

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"time"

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
	Answer Answer `json:"answer"`
	// Doubts has every reason not to take the figures for the whole story: "damage",
	// "fallbacks", "forks", "gaps", "overdue", "unresolved" or "untrusted". Any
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

	Findings  int64 `json:"findings"`
	Gaps      int64 `json:"gaps"`
	Forks     int64 `json:"forks"` // with rollbacks
	Fallbacks int64 `json:"fallbacks"`
	Untrusted int64 `json:"untrusted"`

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
}

// DoubtNoMatch is the doubt of a total of nothing.
const DoubtNoMatch = "no_match"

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

// Answer is a group's reply to "was anything kept too long?".
type Answer string

// The first of these that applies is the answer.
const (
	AnswerExceeded        Answer = "exceeded"         // a copy was reported after its deadline
	AnswerCannotTell      Answer = "cannot_tell"      // there is a doubt
	AnswerOtherFindings   Answer = "other_findings"   // an agreement has a finding of another kind, or in another month
	AnswerPending         Answer = "pending"          // a copy has not ended yet
	AnswerWithin          Answer = "within"           // every copy ended in time
	AnswerNothingReported Answer = "nothing_reported" // no copy was reported
	AnswerNotCovered      Answer = "not_covered"      // no agreement has storage reports
)

// groupTally is a group while it is summed.
type groupTally struct {
	Group
	doubts      map[string]bool
	signers     map[Signer]bool
	amounts     map[string]*amountTally
	hasFindings bool
	hasStorage  bool
	// lastPart saves adding the same agreement's part for each of its copies.
	lastPart wire.Digest
}

type amountTally struct{ agreed, confirmed big.Int }

func (t *groupTally) doubt(doubt string, applies bool) {
	if applies {
		put(&t.doubts, doubt, true)
	}
}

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
	t.doubt("forks", len(one.divergences) > 0)
	t.doubt("fallbacks", one.fellBack())
	t.doubt("untrusted", !one.counts())
	if !one.counts() {
		return
	}
	t.doubt("gaps", len(troubles.gaps) > 0)
	t.hasFindings = t.hasFindings || len(troubles.findings) > 0
	t.hasStorage = t.hasStorage || one.Retention != ""
	put(&t.signers, one.signer(), true)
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

func (t *groupTally) addCopy(c heldCopy) {
	count := func(total *int64, applies bool) {
		if applies {
			*total++
		}
	}
	t.Copies++
	count(&t.CopiesOver, c.Seconds > 0)
	count(&t.OverNotEnded, c.Seconds > 0 && c.EndedAt == 0)
	count(&t.NotEnded, c.EndedAt == 0)
	count(&t.Overdue, c.secondsOverdue > 0)
	count(&t.Unresolved, c.Kind == string(metrics.CopyUnresolved))
	t.WorstSecondsOver = max(t.WorstSecondsOver, c.Seconds)
	t.WorstSecondsOverdue = max(t.WorstSecondsOverdue, c.secondsOverdue)
}

func (t *groupTally) finish(coverage Coverage) Group {
	t.doubt("overdue", t.Overdue > 0)
	t.doubt("unresolved", t.Unresolved > 0)
	t.doubt("damage", coverage.Damaged)
	t.Doubts = slices.Sorted(maps.Keys(t.doubts))
	t.Answer = t.answer()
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

func (t *groupTally) answer() Answer {
	switch {
	case t.CopiesOver > 0:
		return AnswerExceeded
	case len(t.doubts) > 0:
		return AnswerCannotTell
	case t.hasFindings:
		return AnswerOtherFindings
	case t.NotEnded > 0:
		return AnswerPending
	case t.Copies > 0:
		return AnswerWithin
	case t.hasStorage || t.Agreements == 0:
		return AnswerNothingReported
	}
	return AnswerNotCovered
}
