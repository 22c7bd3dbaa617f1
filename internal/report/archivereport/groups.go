package archivereport

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Groups is one row for each group.
type Groups struct {
	*types.Grouped
	By []types.Dimension
}

var keyColumns = map[types.Dimension]string{
	types.ByPrincipal: "principal_id", types.ByClient: "client_id", types.ByResource: "resource_url", types.ByMonth: "month",
}

func (s Groups) key(g types.Group) (cells []any) {
	for _, dimension := range s.By {
		cells = append(cells, g.Of(dimension))
	}
	return cells
}

// WriteText writes the rows as a table.
func (s Groups) WriteText(w io.Writer) {
	if len(s.Groups) == 0 {
		return
	}
	var header string
	for _, dimension := range s.By {
		header += strings.ToUpper(string(dimension)) + "\t"
	}
	header += "ANSWER\tAGREEMENTS\tCOPIES\tOVER\tWORST\tNOT ENDED\tOVERDUE\tUNRESOLVED\tFINDINGS\tGAPS\tFORKS\tFALLBACKS\tUNTRUSTED\tSIGNED BY"
	paid := len(s.Total.Amounts) > 0
	if paid {
		header += "\tAGREED"
	}
	columns(w, header, s.Groups, func(g types.Group) []any {
		cells := append(s.key(g), answerWithDoubts(g), g.Agreements, g.Copies, g.CopiesOver, shortExtent(g.WorstSecondsOver, g.OverNotEnded > 0),
			g.NotEnded, g.Overdue, g.Unresolved, findingsCell(g), g.Gaps, g.Forks, g.Fallbacks, g.Untrusted, firstSigners(g.Signers))
		if paid {
			cells = append(cells, prices(g.Amounts))
		}
		return cells
	})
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

// shortExtent rounds down to two units. A plus says "at least".
func shortExtent(seconds int64, mayGrow bool) string {
	var text string
	switch {
	case seconds == 0:
		return "-"
	case seconds < 60:
		text = fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		text = fmt.Sprintf("%dm%ds", seconds/60, seconds%60)
	case seconds < 86400:
		text = fmt.Sprintf("%dh%dm", seconds/3600, seconds%3600/60)
	default:
		text = fmt.Sprintf("%dd%dh", seconds/86400, seconds%86400/3600)
	}
	if mayGrow {
		text += "+"
	}
	return text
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
	const most = 2
	switch words := signerWords(signers); {
	case len(words) == 0:
		return "-"
	case len(words) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(words[:most], ", "), len(words)-most)
	default:
		return strings.Join(words, ", ")
	}
}

func prices(amounts []types.Amount) string {
	if len(amounts) == 0 {
		return "-"
	}
	var words []string
	for _, amount := range amounts {
		words = append(words, report.Price(amount.Agreed, amount.Currency))
	}
	return strings.Join(words, ", ")
}

// Totals sums the rows in one line.
func (s Groups) Totals() string {
	return totalOf(s.Total)
}

func totalOf(t types.Group) string {
	if slices.Contains(t.Doubts, types.DoubtNoMatch) {
		return "total: no agreement matches"
	}
	over := fmt.Sprintf("%s of %s kept too long", report.Number(t.CopiesOver), report.Count(t.Copies, "copy"))
	if t.CopiesOver > 0 {
		over += ", the worst by " + report.Duration(t.WorstSecondsOver, t.OverNotEnded > 0)
	}
	total := fmt.Sprintf("total: %s; %s; %s; %s overdue, %s unresolved, %s, %s", answerWithDoubts(t), report.Count(t.Agreements, "agreement"), over,
		report.Count(t.Overdue, "deletion"), report.Number(t.Unresolved), report.Count(t.Findings, "finding"), report.Count(t.Gaps, "gap"))
	if t.FindingsOfOthers > 0 {
		total += fmt.Sprintf("; %s of a gateway or a service", report.Count(t.FindingsOfOthers, "finding"))
	}
	if earlier := t.HeldFromEarlier; earlier.Copies > 0 {
		total += fmt.Sprintf("; also held in these dates: %s acquired earlier, of which %s kept too long and %s overdue",
			report.Count(earlier.Copies, "copy"), report.Number(earlier.Over), report.Number(earlier.Overdue))
	}
	return total
}

// WriteCSV gives each currency columns of its own, so that they can be summed.
func (s Groups) WriteCSV(w io.Writer) error {
	var header []string
	for _, dimension := range s.By {
		header = append(header, keyColumns[dimension])
	}
	header = append(header, "answer", "doubts", "agreements", "copies", "copies_over", "worst_seconds_over", "over_not_ended", "not_ended", "overdue", "worst_seconds_overdue",
		"unresolved", "findings", "gaps", "forks", "fallbacks", "untrusted", "without_copies", "unfinished", "unfinished_since_utc", "trust_checked", "signers",
		"findings_of_others", "held_from_earlier")
	for _, amount := range s.Total.Amounts {
		header = append(header, "agreed_"+amount.Currency, "confirmed_"+amount.Currency)
	}
	out := report.NewCSV(w, header...)
	for _, g := range s.Groups {
		cells := append(s.key(g), g.Answer, strings.Join(g.Doubts, " "), g.Agreements, g.Copies, g.CopiesOver, g.WorstSecondsOver, g.OverNotEnded, g.NotEnded, g.Overdue, g.WorstSecondsOverdue,
			g.Unresolved, g.Findings, g.Gaps, g.Forks, g.Fallbacks, g.Untrusted, g.Silent(), g.Unfinished, g.UnfinishedSince, g.TrustChecked, strings.Join(signerWords(g.Signers), ", "),
			g.FindingsOfOthers, g.HeldFromEarlier.Copies)
		for _, column := range s.Total.Amounts {
			amount := amountIn(g, column.Currency)
			cells = append(cells, amount.Agreed, amount.Confirmed)
		}
		out.Row(cells...)
	}
	return out.Flush()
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
func Caveats(c types.Coverage) (lines []string) {
	if c.Untrusted > 0 {
		lines = append(lines, "left out: "+report.Count(c.Untrusted, "agreement")+" with no snapshot that the trust file accepts; see `archive summary --verdict untrusted`")
	}
	if c.Fallbacks > 0 {
		lines = append(lines, "fallback: "+report.Count(c.Fallbacks, "agreement")+" counted by an older snapshot, since the trust file refuses the newest")
	}
	if c.Forked > 0 {
		lines = append(lines, "forked: "+report.Count(c.Forked, "agreement")+" with a fork or a rollback, whose other side may tell otherwise; see `archive conflicts`")
	}
	return lines
}

// Unknowns has a line for each value of a filter that no agreement has.
func Unknowns(c types.Coverage) (lines []string) {
	const line = "the archive knows no %s %q, so this says nothing of it; `archive summary` shows those that it knows"
	for _, name := range slices.Sorted(maps.Keys(c.Unknown)) {
		lines = append(lines, fmt.Sprintf(line, name, c.Unknown[name]))
	}
	return lines
}
