package portfoliopage

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/report/archivereport"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// docket is the page's table of cases. The page may be handed on, so it names no decider and has no note.
type docket struct {
	Totals string
	Shown  []types.Case
	More   int
}

// docketOf puts the open cases first, and then the latest.
func docketOf(found types.Cases) docket {
	rank := func(c types.Case) int { return min(slices.Index(types.CaseStatuses(), c.Status), 1) }
	sorted := slices.SortedStableFunc(slices.Values(found.Listed), func(a, b types.Case) int {
		return cmp.Or(rank(a)-rank(b), b.HappenedAt.Compare(a.HappenedAt))
	})
	shown := sorted[:min(len(sorted), maxCases)]
	return docket{archivereport.CaseTotals(found.Statuses), shown, len(sorted) - len(shown)}
}

func caseDetail(c types.Case) string {
	return text.Clipped(archivereport.CaseDetail(c), 2*maxTextBytes)
}

func statusInWords(c types.Case) string {
	switch {
	case c.Reopened != "":
		return "open again"
	case c.Status == types.Outage:
		return "due in an outage"
	case c.Decision != nil && !c.Decision.At.IsZero():
		return string(c.Status) + " on " + date(c.Decision.At)
	}
	return string(c.Status)
}
