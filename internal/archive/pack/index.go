package pack

import (
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/packindex"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// index returns all that the pack's first page says.
func (p *packing) index() packindex.Index {
	totals := p.result()
	index := packindex.Index{
		Tool: report.Tool(p.options.Version), Principal: totals.PrincipalID, Origin: p.entries[0].Origin,
		TrustDigest: totals.TrustDigest, Selection: selection(p.options.Filter),
		Bundles: totals.Bundles, Fallbacks: totals.Fallbacks, Unarrived: p.unarrived,
	}
	if p.discarded > 0 {
		const phrase = "agreements that are still kept (the archive has discarded %s, of this company or another)"
		index.Selection = append(index.Selection, fmt.Sprintf(phrase, text.Number(p.discarded)))
	}
	for _, e := range p.entries {
		switch {
		case e.Counts && e.LeftOut == "":
			index.Agreements = append(index.Agreements, e.row())
		case e.Counts:
			index.Untrusted = append(index.Untrusted, e.row())
		case e.EarlierProof:
			index.EarlierProofs = append(index.EarlierProofs, e.row())
		}
	}
	for _, d := range p.divergences {
		sides := packindex.Divergence{Relation: string(d.relation), Earlier: d.earlier.row(), Later: d.later.row()}
		index.Divergences = append(index.Divergences, sides)
	}
	return index
}

func (e *entry) row() packindex.Row {
	if e.LeftOut == leftOutOtherPrincipal {
		return packindex.Row{OtherPrincipal: true}
	}
	return packindex.Row{
		AgreementID: e.AgreementID, Origin: e.Origin, ResourceURL: e.resourceURL, SnapshotAt: e.SnapshotAt,
		Bundle: e.Bundle, Stamp: e.Stamp, Report: e.Report, Refusal: string(e.refusal), Doubts: e.Doubts, Answer: e.answer,
	}
}

// selection says in words what a filter asks beyond the principal.
func selection(filter types.Filter) (phrases []string) {
	add := func(applies bool, phrase string) {
		if applies {
			phrases = append(phrases, phrase)
		}
	}
	var verdicts []string
	for _, verdict := range filter.Verdicts {
		verdicts = append(verdicts, string(verdict))
	}
	add(filter.Origin != "", "the origin "+filter.Origin)
	add(filter.ClientID != "", "the client "+filter.ClientID)
	add(filter.AgreementID != "", "the agreement "+filter.AgreementID)
	add(filter.ResourcePrefix != "", "resources under "+filter.ResourcePrefix)
	add(len(verdicts) > 0, "agreements whose verdict is "+strings.Join(verdicts, " or ")+", or is in doubt")
	from, before := filter.From.UTC().Format(report.TimeLayout), filter.Before.UTC().Format(report.TimeLayout)
	add(!filter.From.IsZero(), "agreements made, or with a copy held, from "+from)
	add(!filter.Before.IsZero(), "agreements made, or with a copy acquired, before "+before)
	return phrases
}
