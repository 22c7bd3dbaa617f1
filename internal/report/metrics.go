package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// examples is how many subjects of one kind the terminal gets.
const examples = 5

// Metrics writes the figures for a reader who has not seen the format.
func Metrics(w io.Writer, measured *metrics.Measurement, doubts metrics.Doubts) {
	y := custodyOf(measured)
	figures := measured.Figures
	fmt.Fprintf(w, "Agreement %q of %s, as of %s\n", figures.AgreementID,
		y.Manifest.Binding.Origin, when(wire.TimeOf(figures.AsOf)))
	a := y.opening(doubts)
	if figures.SnapshotID == nil {
		fmt.Fprintln(w, "From the provider's own store, not from a signed snapshot")
		a.Caveat = "" // the provider is the reader
	} else {
		fmt.Fprintf(w, "Verified snapshot %s\n", *figures.SnapshotID)
	}
	a.write(w)

	var terms rows
	terms.add("Retention", "%s from acquisition", text.Duration(figures.Terms.RetentionSeconds))
	terms.add("Use until", "%s", when(wire.TimeOf(figures.Terms.UseExpiresAt)))
	if due := figures.Terms.ReportDeadlineSeconds; due != nil {
		terms.add("Reports due", "within %s", text.Duration(*due))
	}
	terms.write(w, "Terms")
	activityRows(figures).write(w, "Activity")
	custodyRows(figures.Storage).write(w, "Custody")
	if figures.Storage != nil {
		writeUnresolved(w, figures.Unresolved)
	}
	y.writeFindings(w)
	writeGaps(w, figures)
	fmt.Fprintln(w, "\nThese figures rest on signed claims. They show nothing of use that was not reported.")
}

func (a Reply) write(w io.Writer) {
	fmt.Fprintf(w, "\n%s %s\n", Question, Paint(w, a.Tone, a.Short))
	text.WriteLines(w, "  ", a.Reasons())
}

func writeCount(w io.Writer, heading string, n int) {
	count := text.Number(n)
	if n == 0 {
		count = "none"
	}
	fmt.Fprintf(w, "\n%s: %s\n", Paint(w, Neutral, heading), count)
}

func writeExamples(w io.Writer, lines []string, total int, table string) {
	text.WriteLines(w, "    ", lines)
	if total > len(lines) {
		fmt.Fprintf(w, "    and %s more; --csv %s lists them all\n", text.Number(total-len(lines)), table)
	}
}

// reasonGroup is the unresolved copies that have one reason.
type reasonGroup struct {
	Reason, Meaning string
	Count           int
	examples        []string
}

func groupReasons(unresolved []metrics.Unresolved) []*reasonGroup {
	groups := map[string]*reasonGroup{}
	for _, u := range unresolved {
		for _, reason := range u.Reasons {
			if groups[reason] == nil {
				groups[reason] = &reasonGroup{Reason: reason, Meaning: Reasons[reason]}
			}
			group := groups[reason]
			group.Count++
			if group.Count > examples {
				continue
			}
			example := fmt.Sprintf("write %q", u.EventID)
			if u.CopyID != nil {
				example = fmt.Sprintf("copy %q, %s", *u.CopyID, example)
			}
			group.examples = append(group.examples, example)
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *reasonGroup) int {
		return cmp.Compare(a.Reason, b.Reason)
	})
}

func writeUnresolved(w io.Writer, unresolved []metrics.Unresolved) {
	writeCount(w, "Unresolved copies", len(unresolved))
	for _, group := range groupReasons(unresolved) {
		fmt.Fprintf(w, "  %s (%s): %s\n", Paint(w, Warning, group.Reason), text.Number(group.Count), group.Meaning)
		writeExamples(w, group.examples, group.Count, "copies")
	}
}

func (y *custody) writeFindings(w io.Writer) {
	writeCount(w, "Findings", len(y.figures.Findings))
	for _, group := range y.groups {
		fmt.Fprintf(w, "  %s (%s): %s %s\n",
			Paint(w, Warning, string(group.Kind)), text.Number(len(group.all)), group.Meaning, Whose(group.Kind))
		var lines []string
		for _, f := range y.gravest(group, examples) {
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s %q: %s", group.Subject, f.Subject, y.extent(f)),
				": "))
		}
		writeExamples(w, lines, len(group.all), "findings")
	}
}
