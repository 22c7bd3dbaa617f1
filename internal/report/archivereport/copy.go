package archivereport

import (
	"fmt"
	"io"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// Copied writes the result of `archive copy` for a terminal.
func Copied(w io.Writer, from, to string, copied *types.Copied) {
	for _, left := range copied.Left {
		label, state := "DAMAGED", "not as it was imported"
		if left.Status == types.StatusUntrusted {
			label, state = "UNTRUSTED", "intact, but no longer trusted; --keep-untrusted takes it"
		}
		fmt.Fprintf(w, "%s %s: %s\n", report.Paint(w, report.Bad, label), left.SnapshotID, state)
		report.Faults(w, left.Faults)
	}
	label := report.Paint(w, report.Good, "OK")
	if copied.Flagged() {
		label = report.Paint(w, report.Warning, "FLAG")
	}
	if !copied.Complete() {
		label = report.Paint(w, report.Bad, "FAIL")
	}
	fmt.Fprintf(w, "%s %s: added %s and %s; %s already there, %s left behind\n", label, text.Plain(to),
		text.Count(copied.Added, "snapshot"), text.Count(copied.Stamps, "stamp"), text.Number(copied.Already),
		text.Number(len(copied.Left)+copied.Missing))
	indented(w, copyNotes(from, to, copied))
	for _, d := range copied.Divergences {
		fmt.Fprintf(w, "agreement %q of %s\n", d.AgreementID, text.Plain(d.Origin))
		indented(w, divergenceLines(to, d.Divergence, d.Later))
	}
	if len(copied.Damage) > 0 {
		fmt.Fprintf(w, "%s is damaged:\n", text.Plain(from))
		report.Faults(w, copied.Damage)
	}
}

func copyNotes(from, to string, copied *types.Copied) (lines []string) {
	if copied.Untrusted > 0 {
		lines = append(lines, "the trust file refuses "+text.Number(copied.Untrusted)+
			" of those added, and `archive check` will say so")
	}
	if copied.Diverging > 0 {
		lines = append(lines, "a fork or a rollback shows in "+text.Number(copied.Diverging)+
			" of those added; see `archive conflicts`")
	}
	if copied.Missing > 0 {
		lines = append(lines, "nothing is left of "+text.Count(copied.Missing, "import")+" but a gap in the chain")
	}
	if copied.Vanished {
		lines = append(lines, "stamps or imports are gone from "+from+
			", so they were not copied; keep that archive, and look for them in a backup")
	}
	if copied.Uncompared > 0 {
		lines = append(lines, "damage in "+to+" kept "+text.Number(copied.Uncompared)+
			" of those added from being compared with their history; run `archive check` on it")
	}
	if copied.Repaired {
		lines = append(lines, "damaged or outdated rows in "+to+" were repaired; run `archive check` on it")
	}
	if copied.FromHead == copied.ToHead {
		return append(lines, "both have the head "+copied.ToHead)
	}
	return append(lines, "head of "+from+": "+copied.FromHead, "head of "+to+": "+copied.ToHead)
}
