// Package packindex renders the page that opens a pack.
package packindex

import (
	"cmp"
	_ "embed"
	"io"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

var (
	//go:embed index.html
	source string

	page = report.Template(source, "", nil)
)

// Index is all that the page says.
type Index struct {
	Tool, Principal, Origin string
	// TrustDigest is empty if trust was not looked at. No row has an answer then.
	TrustDigest string
	// Selection has a phrase for each filter that narrowed the pack.
	Selection          []string
	Bundles, Fallbacks int
	// Unarrived has the doubts that come of agreements which may never have reached the archive.
	Unarrived []answer.Doubt

	Agreements []Row
	Untrusted  []Row
	// EarlierProofs has the older snapshots whose stamps are the first to date a finding.
	EarlierProofs []Row
	Divergences   []Divergence
}

// Row is one snapshot. It has no Bundle if it is left out.
type Row struct {
	AgreementID, Origin, ResourceURL string
	SnapshotAt                       time.Time
	Bundle, Stamp, Report            string

	Refusal        string // the code of the fault that keeps it out
	OtherPrincipal bool   // it is another's, so the row says nothing else
	Doubts         metrics.Doubts
	Answer
}

// Divergence is a fork or a rollback.
type Divergence struct {
	Relation       string
	Earlier, Later Row
}

// Answer is what a bundle's report opens with.
type Answer struct {
	report.Reply
	StampedAt *time.Time
}

// AnswerOf takes verified evidence.
func AnswerOf(evidence *verify.Evidence, measured *metrics.Measurement, doubts metrics.Doubts) Answer {
	return Answer{report.ReplyOf(measured, doubts), report.DatingOf(evidence).StampedAt}
}

// view is the index with its totals.
type view struct {
	Index
	Tone                report.Tone
	Short, Detail       string
	Attested, Unstamped int
	// Claims is what [readClaims] finds again.
	Claims string

	Total report.Total
}

// Write writes the page: one file, with no script and nothing to fetch.
func (index Index) Write(w io.Writer) error {
	v := view{Index: index}
	v.Agreements = slices.Clone(index.Agreements)
	slices.SortStableFunc(v.Agreements, func(a, b Row) int {
		byAnswer := answer.Compare(a.Tally.Answer(), b.Tally.Answer())
		return cmp.Or(byAnswer, cmp.Compare(b.Tally.Copies.Over, a.Tally.Copies.Over))
	})
	for _, row := range v.Agreements {
		v.Total.AddAgreement(row.Tally)
		if row.Attested {
			v.Attested++
		}
		if row.StampedAt == nil {
			v.Unstamped++
		}
	}
	for _, divergence := range v.Divergences {
		v.Total.AddSide(divergence.Earlier.Tally)
		v.Total.AddSide(divergence.Later.Tally)
	}
	v.Total.Tally.Doubt(answer.Untrusted, len(v.Untrusted) > 0)
	for _, doubt := range v.Unarrived {
		v.Total.Tally.Doubt(doubt, true)
	}
	v.Tone, v.Short, v.Detail = v.Total.Reply()
	if v.TrustDigest == "" {
		v.Tone, v.Short = report.Warning, "Not checked."
		v.Detail = "Trust was not looked at: this pack was made without a trust file, " +
			"so no bundle in it has been verified."
	}
	v.Claims = string(wire.Encode(v.claims()))
	return page().Execute(w, v)
}
