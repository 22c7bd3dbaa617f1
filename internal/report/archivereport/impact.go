package archivereport

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// Impact says what a change to the trust file costs an archive. made is false for
// a change that is only tried.
func Impact(impact query.Impact, made bool) []string {
	will := "would"
	if made {
		will = "will"
	}
	first := fmt.Sprintf("%s of %s %s fall; of %s, %s %[3]s fall back to an older snapshot, "+
		"and %[6]s %[3]s have none left",
		text.Number(impact.Falling), text.Count(impact.Snapshots, "snapshot"), will,
		text.Count(impact.Agreements, "agreement"), text.Number(impact.FallingBack), text.Number(impact.Lost))
	if impact.Rising > 0 {
		first += fmt.Sprintf("; %s %s stand again", text.Count(impact.Rising, "snapshot"), will)
	}
	if impact.LosingDate > 0 {
		first += fmt.Sprintf("; %s %s lose the date of a stamp", text.Count(impact.LosingDate, "snapshot"), will)
	}
	second := fmt.Sprintf("%s %s %s leave the answers", text.Number(impact.BreachesLeaving),
		english.PluralWord(impact.BreachesLeaving, "breach", "breaches"), will)
	if impact.BreachesEntering > 0 {
		second += fmt.Sprintf(", and %s %s enter them", text.Number(impact.BreachesEntering), will)
	}
	lines := []string{first, second}
	const listed = 20
	for i, breaches := range impact.Leaving {
		if i == listed {
			return append(lines, fmt.Sprintf("  and %s more of other kinds or principals",
				text.Number(sumBreaches(impact.Leaving[i:]))))
		}
		lines = append(lines, fmt.Sprintf("  %s %s, in agreements with %s",
			text.Number(breaches.Count), breaches.Kind, breaches.PrincipalID))
	}
	return lines
}

func sumBreaches(all []query.Breaches) (count int) {
	for _, breaches := range all {
		count += breaches.Count
	}
	return count
}
