package archivereport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

var keyColumns = map[types.Dimension]string{
	types.ByPrincipal: "principal_id", types.ByClient: "client_id",
	types.ByResource: "resource_url", types.ByMonth: "month", types.ByQuarter: "quarter",
	types.ByOrigin: "origin", types.ByService: "service_id",
}

type group = types.Group

var groupFigures = []text.Column[group]{
	text.Shown("ANSWER", func(g group) any { return answerWithDoubts(g) }),
	text.Field("answer", func(g group) any { return g.Answer }),
	text.Field("doubts", func(g group) any { return strings.Join(g.Doubts, " ") }),
	text.Field("agreements", func(g group) any { return g.Agreements }).Under("AGREEMENTS"),
	text.Field("copies", func(g group) any { return g.Copies }).Under("COPIES"),
	text.Field("copies_over", func(g group) any { return g.CopiesOver }).Under("OVER"),
	text.Field("worst_seconds_over", func(g group) any { return g.WorstSecondsOver }),
	text.Shown("WORST", func(g group) any { return text.ShortExtent(g.WorstSecondsOver, g.OverNotEnded > 0) }),
	text.Field("over_not_ended", func(g group) any { return g.OverNotEnded }),
	text.Field("not_ended", func(g group) any { return g.NotEnded }).Under("NOT ENDED"),
	text.Field("overdue", func(g group) any { return g.Overdue }).Under("OVERDUE"),
	text.Field("worst_seconds_overdue", func(g group) any { return g.WorstSecondsOverdue }),
	text.Field("unresolved", func(g group) any { return g.Unresolved }).Under("UNRESOLVED"),
	text.Field("findings", func(g group) any { return g.Findings }),
	text.Shown("FINDINGS", func(g group) any { return findingsCell(g) }),
	text.Field("gaps", func(g group) any { return g.Gaps }).Under("GAPS"),
	text.Field("forks", func(g group) any { return g.Forks }).Under("FORKS"),
	text.Field("fallbacks", func(g group) any { return g.Fallbacks }).Under("FALLBACKS"),
	text.Field("untrusted", func(g group) any { return g.Untrusted }).Under("UNTRUSTED"),
	text.Field("without_copies", func(g group) any { return g.Silent() }),
	text.Field("unfinished", func(g group) any { return g.Unfinished }),
	text.Field("unfinished_since_utc", func(g group) any { return g.UnfinishedSince }),
	text.Field("trust_checked", func(g group) any { return g.TrustChecked }),
	text.Field("signers", func(g group) any { return strings.Join(signerWords(g.Signers), ", ") }),
	text.Shown("SIGNED BY", func(g group) any { return firstSigners(g.Signers) }),
	text.Field("findings_of_others", func(g group) any { return g.FindingsOfOthers }),
	text.Field("held_from_earlier", func(g group) any { return g.HeldFromEarlier.Copies }),
}

// GroupColumns returns the table of `archive summary --by`. In CSV, each currency of the
// total has columns of its own, so that they can be summed.
func GroupColumns(by []types.Dimension, total types.Group) (columns []text.Column[types.Group]) {
	for _, dimension := range types.WithOrigin(by) {
		key := text.Field(keyColumns[dimension], func(g group) any { return g.Of(dimension) })
		columns = append(columns, key.Under(strings.ToUpper(string(dimension))))
	}
	columns = append(columns, groupFigures...)
	if len(total.Amounts) > 0 {
		columns = append(columns, text.Shown("AGREED", func(g group) any { return prices(g.Amounts) }))
	}
	for _, sum := range total.Amounts {
		columns = append(columns,
			text.Field("agreed_"+sum.Currency, func(g group) any { return amountIn(g, sum.Currency).Agreed }),
			text.Field("confirmed_"+sum.Currency, func(g group) any { return amountIn(g, sum.Currency).Confirmed }))
	}
	return columns
}

func findingsCell(g types.Group) string {
	if g.FindingsOfOthers == 0 {
		return fmt.Sprint(g.Findings)
	}
	return fmt.Sprintf("%d (%d not its own)", g.Findings, g.FindingsOfOthers)
}

func answerWithDoubts(g types.Group) string {
	switch {
	case g.Answer == metrics.AnswerExceeded && g.HeldFromEarlier.Over > 0:
		return fmt.Sprintf("%s (%d acquired earlier)", g.Answer, g.HeldFromEarlier.Over)
	case g.Answer == metrics.AnswerCannotTell:
		return fmt.Sprintf("%s (%s)", g.Answer, strings.Join(g.Doubts, ","))
	case g.Answer == metrics.AnswerWithin && g.Silent() > 0:
		return fmt.Sprintf("%s (%d with no copy)", g.Answer, g.Silent())
	}
	return string(g.Answer)
}

func signerWord(s types.Signer) string {
	if s.PinnedForPrincipal {
		return s.SignerID + " (pinned for the principal)"
	}
	return fmt.Sprintf("%s (%s)", s.SignerID, s.SignerTrust)
}

func signerWords(signers []types.Signer) (words []string) {
	for _, s := range signers {
		words = append(words, signerWord(s))
	}
	return words
}

func firstSigners(signers []types.Signer) string {
	const maxListed = 2
	words := signerWords(signers)
	if len(words) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:maxListed], ", "), len(words)-maxListed)
	}
	return cmp.Or(strings.Join(words, ", "), "-")
}

func prices(amounts []types.Amount) string {
	var words []string
	for _, amount := range amounts {
		words = append(words, report.Price(amount.Agreed, amount.Currency))
	}
	return cmp.Or(strings.Join(words, ", "), "-")
}

// GroupTotals sums a total in one line.
func GroupTotals(t types.Group) string {
	if slices.Contains(t.Doubts, types.DoubtNoMatch) {
		return "total: no agreement matches"
	}
	over := fmt.Sprintf("%s of %s kept too long", text.Number(t.CopiesOver), text.Count(t.Copies, "copy"))
	if t.CopiesOver > 0 {
		over += ", the worst by " + text.Extent(t.WorstSecondsOver, t.OverNotEnded > 0)
	}
	total := fmt.Sprintf("total: %s; %s; %s; %s overdue, %s unresolved, %s, %s",
		answerWithDoubts(t), text.Count(t.Agreements, "agreement"), over,
		text.Count(t.Overdue, "deletion"), text.Number(t.Unresolved),
		text.Count(t.Findings, "finding"), text.Count(t.Gaps, "gap"))
	if t.FindingsOfOthers > 0 {
		total += fmt.Sprintf("; %s of a gateway or a service", text.Count(t.FindingsOfOthers, "finding"))
	}
	if earlier := t.HeldFromEarlier; earlier.Copies > 0 {
		total += fmt.Sprintf("; also held in these dates: %s acquired earlier, "+
			"of which %s kept too long and %s overdue",
			text.Count(earlier.Copies, "copy"), text.Number(earlier.Over), text.Number(earlier.Overdue))
	}
	return total
}

func amountIn(g types.Group, currency string) types.Amount {
	for _, amount := range g.Amounts {
		if amount.Currency == currency {
			return amount
		}
	}
	return types.Amount{Agreed: "0", Confirmed: "0"}
}

// Caveats has a line for each thing that an answer leaves out, or has on weaker ground.
func Caveats(c types.Coverage) (lines text.Lines) {
	lines.AddIf(c.Untrusted > 0, "left out: %s with no snapshot that the trust file accepts; "+
		"see `archive summary --verdict untrusted`", text.Count(c.Untrusted, "agreement"))
	lines.AddIf(c.Fallbacks > 0, "fallback: %s counted by an older snapshot, since the trust file refuses the newest",
		text.Count(c.Fallbacks, "agreement"))
	lines.AddIf(c.Forked > 0, "forked: %s with a fork or a rollback, whose other side may tell otherwise; "+
		"see `archive conflicts`", text.Count(c.Forked, "agreement"))
	lines.AddIf(c.Outstanding+len(c.Absent) > 0, "outstanding: %s owed a snapshot that the archive lacks; "+
		"see `archive check`", text.Count(c.Outstanding+len(c.Absent), "agreement"))
	lines.AddIf(c.BehindBreak+len(c.BrokenChains) > 0,
		"broken chain: a shipment is missing, and whatever it brought; see `archive check`")
	return append(lines, Discarded(c)...)
}

// Discarded is the one of those that a mere listing needs too.
func Discarded(c types.Coverage) (lines text.Lines) {
	lines.AddIf(c.Discarded > 0, "discarded: %s, of any company, left out by a decision",
		text.Count(c.Discarded, "agreement"))
	return lines
}

// Unknowns has a line for each value of a filter that no agreement has.
func Unknowns(c types.Coverage) (lines text.Lines) {
	const line = "the archive knows no %s %q, so this says nothing of it; `archive summary` shows those that it knows"
	for _, name := range slices.Sorted(maps.Keys(c.Unknown)) {
		lines = append(lines, fmt.Sprintf(line, name, c.Unknown[name]))
	}
	return lines
}
