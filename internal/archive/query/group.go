package query

import (
	"cmp"
	"maps"
	"math/big"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// groupTally is a group while it is summed.
type groupTally struct {
	group   types.Group
	answer  answer.Tally
	open    OpenDeadline
	signers map[types.Signer]bool
	amounts map[string]*amountTally
	// lastPart saves adding the same agreement's part for each of its copies.
	lastPart wire.Digest
}

type amountTally struct{ agreed, confirmed big.Int }

func countIn[K comparable](m *map[K]int64, key K) { put(m, key, (*m)[key]+1) }

// addPart takes what an agreement lends to every group that it has a part in.
func (t *groupTally) addPart(a *Agreement, found issues) {
	if t.lastPart == a.Current.Snapshot {
		return
	}
	t.lastPart = a.Current.Snapshot
	t.answer.Add(a.tally(found))
	if a.Current.counts() {
		put(&t.signers, a.q.signer(a.Current), true)
	}
}

// addAgreement takes what goes by the receipt.
func (t *groupTally) addAgreement(a *Agreement, found issues) {
	g, v := &t.group, a.Current
	g.Forks += int64(len(a.Divergences))
	if !v.counts() {
		g.Untrusted++
		return
	}
	g.Agreements++
	if a.fellBack() {
		g.Fallbacks++
	}
	countIn(&g.Verdicts, v.Listed().RetentionVerdict())
	for _, finding := range found.findings {
		g.Findings++
		countIn(&g.FindingKinds, metrics.FindingKind(finding.Kind))
	}
	g.FindingsOfOthers += found.findingsOfOthers()
	for _, gap := range found.gaps {
		g.Gaps++
		countIn(&g.GapKinds, metrics.GapKind(gap.Kind))
	}
	if !rules.Finished(a.freshAt, v.Row.UseExpiresAt, v.ReportDeadline, v.NotEnded > 0) {
		g.Unfinished++
		if taken := a.freshAt.Std(); g.UnfinishedSince == nil || taken.Before(*g.UnfinishedSince) {
			g.UnfinishedSince = &taken
		}
	}
	if v.Currency != "" {
		t.addPrice(v)
	}
}

func (t *groupTally) addPrice(v *View) {
	sums := cmp.Or(t.amounts[v.Currency], new(amountTally))
	put(&t.amounts, v.Currency, sums)
	price := big.NewInt(v.Amount)
	sums.agreed.Add(&sums.agreed, price)
	if v.PaymentState == string(wire.Confirmed) {
		sums.confirmed.Add(&sums.confirmed, price)
	}
}

// addCopy takes a copy into the answer, and into the figures that it belongs to.
func (t *groupTally) addCopy(c heldCopy) {
	g, counts := &t.group, c.counts()
	t.answer.Copies.Add(counts)
	t.open.lower(c.open)
	if c.fromEarlier {
		g.HeldFromEarlier.Add(counts)
		return
	}
	g.Copies += counts.Copies
	g.CopiesOver += counts.Over
	g.OverNotEnded += min(counts.Over, counts.NotEnded)
	g.NotEnded += counts.NotEnded
	g.Overdue += counts.Overdue
	g.Unresolved += counts.Unresolved
	g.WorstSecondsOver = max(g.WorstSecondsOver, c.Seconds)
	g.WorstSecondsOverdue = max(g.WorstSecondsOverdue, c.secondsOverdue)
}

// finish adds what is known only once the scan has run.
func (t *groupTally) finish(s *Scan) types.Group {
	g := t.group
	t.answer.Doubt(answer.Damage, s.Coverage.Damaged)
	s.DoubtShipments(&t.answer)
	t.answer.Doubt(answer.Stale, !s.Passed(t.open).IsZero())
	for _, doubt := range t.answer.Doubts() {
		g.Doubts = append(g.Doubts, string(doubt))
	}
	g.Answer = t.answer.Answer()
	g.TrustChecked = s.Coverage.TrustChecked
	g.Selection, g.Discarded = s.Coverage.OtherVerdicts > 0, s.Coverage.Discarded
	g.Signers = slices.SortedFunc(maps.Keys(t.signers), weakestFirst)
	for _, currency := range slices.Sorted(maps.Keys(t.amounts)) {
		sums := t.amounts[currency]
		amount := types.Amount{Currency: currency, Agreed: sums.agreed.String(), Confirmed: sums.confirmed.String()}
		g.Amounts = append(g.Amounts, amount)
	}
	return g
}

// weakestFirst orders signers so that a list which is cut short hides none who is not pinned.
func weakestFirst(a, b types.Signer) int {
	strength := func(s types.Signer) int {
		switch {
		case s.PinnedForPrincipal:
			return 2
		case s.SignerTrust == rules.Pinned:
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(strength(a), strength(b)), cmp.Compare(a.SignerID, b.SignerID))
}
