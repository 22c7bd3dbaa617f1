// Package packindex renders the page that opens a pack. It is apart from
// archivereport because the archive package itself writes it.
package packindex

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

var (
	//go:embed index.html
	source string

	page = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("").Funcs(template.FuncMap{
			"plain": report.Plain[string], "number": report.Number[int], "count": report.Count[int],
			"when":  func(t time.Time) string { return t.Format(report.TimeLayout) },
			"style": func() template.CSS { return template.CSS(report.Style()) },
		}).Parse(source))
	})
)

// Index is all that the page says.
type Index struct {
	Tool, Principal string
	// TrustDigest is empty if trust was not looked at. No row has an answer then.
	TrustDigest string
	// Selection has a phrase for each filter that narrowed the pack.
	Selection          []string
	Bundles, Fallbacks int

	Agreements []Row
	Untrusted  []Row
	Partings   []Parting
}

// Row is one snapshot. It has no Bundle if it is left out.
type Row struct {
	AgreementID, Origin, ResourceURL string
	SnapshotAt                       time.Time
	Bundle, Stamp, Report            string

	Refusal        string // the code of the fault that keeps it out
	OtherPrincipal bool   // it is another's, so the row says nothing else
	Doubts         report.Doubts
	Answer
}

// Parting is a fork or a rollback.
type Parting struct {
	Relation       string
	Earlier, Later Row
}

func (p Parting) admitsBreach() bool {
	return p.Earlier.Tone == report.Bad || p.Later.Tone == report.Bad
}

// Answer is what a bundle's report opens with.
type Answer struct {
	report.Reply
	StampedAt *time.Time
	Copies    int
	// CopiesOver counts those kept past their deadline.
	CopiesOver int
}

// AnswerOf takes verified evidence.
func AnswerOf(evidence *verify.Evidence, measured *metrics.Measurement, doubts report.Doubts) Answer {
	a := Answer{Reply: report.ReplyOf(measured, doubts), StampedAt: report.DatingOf(evidence).StampedAt}
	if storage := measured.Figures.Storage; storage != nil {
		a.Copies = storage.Copies
	}
	for _, finding := range measured.Figures.Findings {
		if finding.Kind == metrics.RetentionExceeded {
			a.CopiesOver++
		}
	}
	return a
}

var gravestFirst = []report.Tone{report.Bad, report.Warning, report.Neutral, report.Good}

// view is the index with its totals.
type view struct {
	Index
	Tone                report.Tone
	Short, Detail       string
	Copies, CopiesOver  int
	Attested, Unstamped int
	// ByTone counts the agreements.
	ByTone map[report.Tone]int
}

// Write writes the page: one file, with no script and nothing to fetch.
func (index Index) Write(w io.Writer) error {
	v := view{Index: index, ByTone: map[report.Tone]int{}}
	v.Agreements = slices.Clone(index.Agreements)
	slices.SortStableFunc(v.Agreements, func(a, b Row) int {
		byTone := cmp.Compare(slices.Index(gravestFirst, a.Tone), slices.Index(gravestFirst, b.Tone))
		return cmp.Or(byTone, cmp.Compare(b.CopiesOver, a.CopiesOver))
	})
	for _, row := range v.Agreements {
		v.add(row)
	}
	v.Tone, v.Short, v.Detail = v.answer()
	return page().Execute(w, v)
}

func (v *view) add(row Row) {
	v.ByTone[row.Tone]++
	v.Copies += row.Copies
	v.CopiesOver += row.CopiesOver
	if row.Attested {
		v.Attested++
	}
	if row.StampedAt == nil {
		v.Unstamped++
	}
}

// answer is never cleaner than the worst row, or than what is left out allows.
func (v *view) answer() (tone report.Tone, short, detail string) {
	share := func(tone report.Tone) string {
		return fmt.Sprintf("%s of %s", report.Number(v.ByTone[tone]), report.Count(len(v.Agreements), "agreement"))
	}
	switch {
	case v.TrustDigest == "":
		return report.Warning, "Not checked.", "Trust was not looked at: this pack was made without a trust file, so no bundle in it has been verified."
	case v.ByTone[report.Bad] > 0:
		return report.Bad, "Yes.", fmt.Sprintf("By the agents' own reports, %s of %s went past the deadline, under %s.",
			report.Number(v.CopiesOver), report.Count(v.Copies, "copy"), share(report.Bad))
	case slices.ContainsFunc(v.Partings, Parting.admitsBreach):
		return report.Warning, "Cannot tell.", "The newest snapshots admit nothing, but an earlier one that they contradict shows a copy kept past its deadline."
	case v.ByTone[report.Warning] > 0:
		return report.Warning, "Cannot tell.", fmt.Sprintf("No report admits it, but there is a doubt or another finding under %s.", share(report.Warning))
	case len(v.Untrusted) > 0:
		return report.Warning, "Cannot tell.", "No report here admits it, but not every agreement is here."
	case v.ByTone[report.Neutral] > 0:
		return report.Neutral, "None is shown.", fmt.Sprintf("No report admits it. Under %s, a copy is still held or none was reported.", share(report.Neutral))
	}
	return report.Good, "No.", "By the agents' own reports, every copy was deleted in time."
}
