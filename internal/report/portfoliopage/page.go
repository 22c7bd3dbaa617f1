// Package portfoliopage writes the HTML page that sums up an archive.
package portfoliopage

import (
	_ "embed"
	"html/template"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// These keep the page under 2 MB whatever the archive holds.
const (
	maxCompanies  = 200
	maxCases      = 100
	maxPublishers = 50
	maxCharts     = 30
	maxMonths     = 36
	maxSigners    = 2
	maxCurrencies = 8
	maxTextBytes  = 160
)

var (
	//go:embed page.html
	source string
	//go:embed page.css
	style string

	pageTemplate = report.Template(source, style, template.FuncMap{
		"short": func(s string) string { return text.Clipped(s, maxTextBytes) },
		"date":  date, "share": share, "figure": figureClass, "reply": replyTo,
		"silent": silentOf, "signedBy": signedBy, "whyDoubted": whyDoubted,
		"detail": caseDetail, "status": statusInWords,
	})
)

type page struct {
	report.Run
	*query.Overview
	// Filters are the flags that narrowed it, as they were typed.
	Filters string
	Answer  opening
	Tally   []report.Row

	Companies     []types.Group
	MoreCompanies string // a sentence, if some are left out
	// ByPublisher is empty unless the archive has several services.
	ByPublisher    []types.Group
	MorePublishers int
	Docket         docket
	Charts         charts
	Kinds          []kindRow
	Amounts        []amountRow
	MoreAmounts    int64
	Limits         []report.Row
	NotShown       []report.Row
}

// kindRow counts the findings or gaps of one kind.
type kindRow struct {
	Title, Kind, Meaning string
	Count                int64
}

type amountRow struct{ Agreed, Confirmed string }

// Write writes one file, with no script and nothing to fetch.
func Write(w io.Writer, run report.Run, filters string, overview *query.Overview) error {
	shown := min(len(overview.Principals), maxCompanies)
	p := page{
		Run: run, Overview: overview, Filters: filters, Answer: answerOf(overview), Tally: tallyOf(overview.Total),
		Companies:     overview.Principals[:shown],
		MoreCompanies: leftOut(overview.Principals[shown:]),
		Charts:        chartsOf(overview), Kinds: kindsOf(overview.Total), Docket: docketOf(overview.Cases),
		Limits: limitsOf(overview), NotShown: report.NotShown,
	}
	if len(overview.Services) > 1 {
		p.ByPublisher = overview.Publishers[:min(len(overview.Publishers), maxPublishers)]
		p.MorePublishers = len(overview.Publishers) - len(p.ByPublisher)
	}
	amounts := overview.Total.Amounts
	for _, amount := range amounts[:min(len(amounts), maxCurrencies)] {
		p.Amounts = append(p.Amounts,
			amountRow{report.Price(amount.Agreed, amount.Currency), report.Price(amount.Confirmed, amount.Currency)})
	}
	p.MoreAmounts = int64(len(amounts) - len(p.Amounts))
	return pageTemplate().Execute(w, p)
}

// Publisher names whose agreement a row is of, as far as the archive leaves any doubt.
func (p page) Publisher(of types.Service) string {
	switch origins := archivereport.CountOrigins(p.Services); {
	case len(p.Services) > origins:
		return text.Clipped(of.Origin, maxTextBytes) + ", service " + text.Clipped(of.ServiceID, maxTextBytes)
	case origins > 1:
		return text.Clipped(of.Origin, maxTextBytes)
	}
	return ""
}

// copyRow is a copy in a table of the worst.
type copyRow struct {
	types.ReportedCopy
	Publisher string
	Case      *types.Case // nil if it has none
}

// Row adds to a copy its publisher, and its case of a kind.
func (p page) Row(c types.ReportedCopy, kind string) copyRow {
	row := copyRow{ReportedCopy: c, Publisher: p.Publisher(c.Service())}
	place := slices.IndexFunc(p.Cases.Listed, func(one types.Case) bool {
		return one.Kind == kind && one.Service() == c.Service() && one.AgreementID == c.AgreementID &&
			(one.Subject == c.EventID || kind == types.StaleKind)
	})
	if place >= 0 {
		row.Case = &p.Cases.Listed[place]
	}
	return row
}

func date(t time.Time) string { return t.Format("2 Jan 2006") }

// figureClass is the class of a cell with a count. A zero is drawn faintly.
func figureClass(count int64) string {
	if count == 0 {
		return "figure nil"
	}
	return "figure"
}

func tallyOf(total types.Group) (rows []report.Row) {
	add := func(count int64, one, many string) {
		rows = append(rows, report.Row{Label: english.PluralWord(int(count), one, many), Value: text.Number(count)})
	}
	add(total.Copies, "copy", "copies")
	add(total.CopiesOver, "kept too long", "kept too long")
	add(total.Overdue, "deletion overdue", "deletions overdue")
	add(total.Unresolved, "unresolved", "unresolved")
	add(total.Findings, "finding", "findings")
	add(total.Gaps, "gap", "gaps")
	add(total.Forks, "fork or rollback", "forks and rollbacks")
	return rows
}

func leftOut(companies []types.Group) string {
	counts := map[metrics.Answer]int{}
	for _, company := range companies {
		counts[company.Answer]++
	}
	var parts []string
	for _, answer := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, text.Number(counts[answer])+" with “"+report.Answers[answer].Words+"”")
	}
	return strings.Join(parts, ", ")
}

func kindsOf(total types.Group) (rows []kindRow) {
	for _, words := range report.Findings {
		rows = append(rows, kindRow{
			words.Title, string(words.Kind), words.Meaning + " " + report.Whose(words.Kind),
			total.FindingKinds[words.Kind],
		})
	}
	for _, kind := range metrics.GapKinds() {
		rows = append(rows, kindRow{
			"Gap: " + strings.ToLower(report.Gaps[kind].Title), string(kind),
			report.Gaps[kind].Meaning, total.GapKinds[kind],
		})
	}
	return slices.DeleteFunc(rows, func(row kindRow) bool { return row.Count == 0 })
}

func signedBy(signers []types.Signer) (lines text.Lines) {
	for _, signer := range signers[:min(len(signers), maxSigners)] {
		lines = append(lines, text.Clipped(signer.SignerID, maxTextBytes)+", "+wordOf(signer))
	}
	lines.AddIf(len(signers) > maxSigners, "and %s more", text.Number(len(signers)-maxSigners))
	return lines
}

func wordOf(signer types.Signer) string {
	switch {
	case signer.PinnedForPrincipal:
		return "pinned for this company"
	case signer.SignerTrust == rules.Pinned:
		return "key pinned"
	}
	return "on the provider's word"
}

func whyDoubted(s types.Current) string {
	var reasons []string
	switch {
	case s.Trust == types.Untrusted:
		reasons = append(reasons,
			"The trust file accepts none of its snapshots ("+string(s.Refusal[0].Code)+"), so it is left out.")
	case s.Gaps == nil:
		reasons = append(reasons, "Its copies cannot be read without a trust file, so it is left out.")
	}
	return strings.Join(append(reasons, report.DoubtSentences(s.Doubts)...), " ")
}
