package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report/peek"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// With the limits of the timeline and the comparisons, these keep a page under
// 2 MB whatever the bundle holds.
const (
	maxFindingsOfKind = 15
	// maxLateCopies is above maxBars, so that every late copy in the timeline has its deadline on paper.
	maxLateCopies = 200
	maxParties    = 20
	maxTermsBytes = 16 << 10
)

var (
	//go:embed page.html
	pageSource string
	// Style is the CSS that the pages share.
	//go:embed page.css
	Style string

	pageTemplate = Template(pageSource, "", nil)
)

// Template returns a page's template, which is parsed on first use. It has the style and the
// functions that all pages share, and then its own.
func Template(source, style string, own template.FuncMap) func() *template.Template {
	return sync.OnceValue(func() *template.Template {
		return template.Must(template.New("").Funcs(template.FuncMap{
			"plain":          text.Plain[string],
			"clipped":        text.Clipped,
			"number":         func(n any) string { return text.Number(reflect.ValueOf(n).Int()) },
			"count":          func(n any, noun string) string { return text.Count(reflect.ValueOf(n).Int(), noun) },
			"duration":       text.Extent,
			"when":           func(t time.Time) string { return t.Format(TimeLayout) },
			"place":          Place,
			"whose":          Whose,
			"doubtList":      DoubtList[string],
			"doubtSentences": DoubtSentences,
			"style":          func() template.CSS { return template.CSS(Style + style) },
		}).Funcs(own).Parse(source))
	})
}

type page struct {
	Run
	Trust  rows
	Faults wire.Faults
	Valid  *validPage // nil if there are faults
}

// MoreFaults says that the verifier stopped naming faults.
func (p page) MoreFaults() bool { return len(p.Faults) >= verifier.MaxFaults }

type validPage struct {
	AgreementID, Principal, Origin, SnapshotAt string

	Question string
	Answer   Reply
	Figures  *metrics.Figures

	Snapshot, Terms, Activity, Custody rows
	Parties                            []partyRow
	MoreParties                        int
	TermsText                          string
	TermsCut                           bool

	Timeline       *timeline
	Reasons        []*reasonGroup
	Comparisons    []comparison
	MoreUnresolved int
	Findings       []findingTable
	Gaps           []gapRow
	NotShown       []Row
}

type partyRow struct {
	ID, Role, Key string
	Pinned        bool
}

type findingTable struct {
	FindingWords
	Total, More int
	Rows        []findingRow
}

type findingRow struct {
	Subject, Copy, When, Extent string

	againstDeadline bool
}

// FaultsPage writes the HTML report of a bundle that failed. It repeats nothing
// that the bundle says of itself.
func FaultsPage(w io.Writer, run Run, faults wire.Faults) error {
	return pageTemplate().Execute(w, page{Run: run, Trust: run.trustRows(), Faults: faults})
}

// Page writes the HTML report of a valid bundle: one file, with no script and
// nothing to fetch. It must be measured at the snapshot's own time.
func Page(w io.Writer, run Run, measured *metrics.Measurement) error {
	y := custodyOf(measured)
	figures := measured.Figures
	binding := y.Manifest.Binding
	v := &validPage{
		AgreementID: figures.AgreementID, Origin: string(binding.Origin), SnapshotAt: when(y.AsOf),
		Principal: string(y.Agreement.Offer.Body.PrincipalID),
		Question:  Question, Answer: y.opening(run.Doubts), Figures: figures,
		Snapshot: snapshotRows(*y.Snapshot, y.Manifest),
		Terms:    termsRows(&y.Agreement.Offer.Body, y.Agreement.Receipt.Body),
		Activity: activityRows(figures), Custody: custodyRows(figures.Storage),
		Timeline: y.timeline(), Reasons: groupReasons(figures.Unresolved), Findings: y.findingTables(),
		Gaps: gapRows(figures), NotShown: NotShown,
	}
	var compared int
	v.Comparisons, compared = y.comparisons()
	v.MoreUnresolved = len(figures.Unresolved) - compared

	terms := y.TermsText[:min(len(y.TermsText), maxTermsBytes)]
	v.TermsText = text.PlainLines(strings.TrimRight(strings.TrimPrefix(string(terms), "\uFEFF"), "\r\n"))
	v.TermsCut = len(terms) < len(y.TermsText)

	// Unpinned keys come first, so that the limit never hides that there are some.
	listed := y.Parties.Listed
	for _, pinned := range []bool{false, true} {
		for _, party := range listed {
			if y.Pinned(party.PartyID) == pinned && len(v.Parties) < maxParties {
				v.Parties = append(v.Parties,
					partyRow{string(party.PartyID), string(party.Role), party.JWK.Thumbprint().String(), pinned})
			}
		}
	}
	v.MoreParties = len(listed) - len(v.Parties)
	return pageTemplate().Execute(w, page{Run: run, Trust: append(run.trustRows(), checkedRows(y.Facts)...), Valid: v})
}

func snapshotRows(id wire.Digest, manifest *wire.Manifest) (r rows) {
	r.add("Snapshot id", "%s", id)
	r.add("Taken", "%s", when(manifest.SnapshotAt))
	r.add("Agreement", "%s", manifest.AgreementID)
	r.add("Origin", "%s", manifest.Binding.Origin)
	r.add("Provider", "service %s at %s", manifest.Binding.ServiceID, manifest.Binding.Issuer)
	if profile, known := peek.ProfileOf(manifest); known {
		r.add("Profile", "%s", profile)
	} else {
		r.add("Profile", "%s, which is unknown", wire.Quote(manifest.Profile))
	}
	return r
}

func authorityRow(facts *claims.Facts) Row {
	newest := facts.Chain.Newest().Body
	return Row{"Trusted authority", fmt.Sprintf("up to revision %d, issued %s", newest.Revision, when(newest.IssuedAt))}
}

// checkedRows says what the bundle was compared with.
func checkedRows(facts *claims.Facts) (r rows) {
	r = append(r, authorityRow(facts))
	r.add("Authority digest", "%s", facts.Chain.Newest().Digest)
	r.add("Revoked keys", "%s in the trust file", text.Number(len(facts.Anchors.Revoked)))
	if doubted := len(facts.Anchors.Compromised); doubted > 0 {
		r.add("Compromised keys", "%s in the trust file; %s signed here",
			text.Number(doubted), text.Number(len(facts.Compromised)))
	}
	dating := datingOf(facts)
	r.add("Stamped", "%s", cmp.Or(dating.Stamp, "no trusted stamp, so the dates are the provider's word"))
	if len(dating.Renewed) > 0 {
		r.add("Renewed", "%s", strings.Join(dating.Renewed, "; "))
	}
	for _, warning := range dating.Warnings {
		r.add("Warning", "%s", warning)
	}
	switch kept := facts.Kept; {
	case kept == nil:
		r.add("Kept records", "none given, so no omission was looked for")
	case kept.Checked == 0:
		r.add("Kept records", "%s passed over and none usable, so they show nothing", text.Number(kept.Skipped))
	default:
		r.add("Kept records", "%s found in the bundle, none missing; %s passed over",
			text.Number(kept.Checked), text.Number(kept.Skipped))
	}
	return r
}

func (y *custody) findingTables() []findingTable {
	tables := make([]findingTable, len(y.groups))
	ofEvent := map[wire.ID][]*findingRow{}
	for i, group := range y.groups {
		againstDeadline := group.Kind == metrics.RetentionExceeded || group.Kind == metrics.EndMissing
		limit := maxFindingsOfKind
		if againstDeadline {
			limit = maxLateCopies
		}
		shown := y.gravest(group, limit)
		tables[i] = findingTable{
			group.FindingWords, len(group.all), len(group.all) - len(shown), make([]findingRow, len(shown)),
		}
		for j, f := range shown {
			tables[i].Rows[j] = findingRow{
				Subject: fmt.Sprintf("%s %s", group.Subject, f.Subject), Extent: y.extent(f),
				againstDeadline: againstDeadline,
			}
			if group.namesEvents() {
				ofEvent[wire.ID(f.Subject)] = append(ofEvent[wire.ID(f.Subject)], &tables[i].Rows[j])
			}
		}
	}
	for position := range y.Received {
		report := y.Reports.At(position)
		if report.Kind.IsDelivery() {
			continue
		}
		for _, row := range ofEvent[report.EventID()] {
			row.When = "dated " + when(report.OccurredAt)
			if report.Kind != claims.Action {
				row.Copy = y.claimFields(position)[fieldCopy]
			}
		}
	}
	for i := range y.Copies {
		c := &y.Copies[i]
		for _, row := range ofEvent[y.WriteRef(c).EventID] {
			if row.againstDeadline {
				row.When = fmt.Sprintf("deadline %s; last reported %s", when(c.Deadline), when(c.Last))
			}
		}
	}
	return tables
}
