package report

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/odexaevidence/odexa-evidence/metrics"
)

// findingsOfKind relies on the order of the figures: by kind, then subject.
func findingsOfKind(figures *metrics.Figures, kind metrics.FindingKind) []metrics.Finding {
	all := figures.Findings
	all = all[sort.Search(len(all), func(i int) bool { return all[i].Kind >= kind }):]
	return all[:sort.Search(len(all), func(i int) bool { return all[i].Kind > kind })]
}

// findingGroup is the findings of one kind, by subject.
type findingGroup struct {
	FindingWords
	all []metrics.Finding
}

// groupFindings returns the kinds that occur, the gravest first.
func groupFindings(figures *metrics.Figures) (groups []findingGroup) {
	for _, words := range Findings {
		if all := findingsOfKind(figures, words.Kind); len(all) > 0 {
			groups = append(groups, findingGroup{words, all})
		}
	}
	return groups
}

func (g findingGroup) namesEvents() bool { return g.Subject == ofWrite || g.Subject == ofReport }

func graverFirst(a, b metrics.Finding) int {
	return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(b.Count, a.Count))
}

// firstOf returns the first n items of a stable sort, holding at most twice as many.
func firstOf[T any](items iter.Seq[T], n int, compare func(a, b T) int) []T {
	var kept []T
	trim := func() {
		slices.SortStableFunc(kept, compare)
		kept = kept[:min(n, len(kept))]
	}
	for item := range items {
		kept = append(kept, item)
		if len(kept) > 2*n {
			trim()
		}
	}
	trim()
	return kept
}
