package archivereport

import (
	"fmt"
	"io"
	"strings"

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
	for _, left := range copied.LeftShipments {
		fmt.Fprintf(w, "%s shipment %s: its record was left behind\n",
			report.Paint(w, report.Bad, strings.ToUpper(string(left.Status))), left.ShipmentID)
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
	text.WriteLines(w, "  ", copyNotes(from, to, copied))
	for _, d := range copied.Divergences {
		fmt.Fprintf(w, "agreement %q of %s\n", d.AgreementID, text.Plain(d.Origin))
		text.WriteLines(w, "  ", divergenceLines(to, d.Divergence, d.Later))
	}
	if len(copied.Damage) > 0 {
		fmt.Fprintf(w, "%s is damaged:\n", text.Plain(from))
		report.Faults(w, copied.Damage)
	}
}

// NameOf names an agreement for a message.
func NameOf(d types.Disposal) string {
	return fmt.Sprintf("agreement %q of %s", d.AgreementID, text.Plain(d.Origin))
}

func copyNotes(from, to string, copied *types.Copied) (lines text.Lines) {
	lines.AddIf(copied.Discarded > 0, "discarded: %s, of which %s has only the links and stamps, and needs --known; "+
		"nothing is deleted from %s", text.Count(copied.Discarded, "snapshot"), to, from)
	lines.AddIf(copied.Lingering > 0,
		"%s had the evidence of %s already, and still has; only a new archive is without it",
		to, text.Count(copied.Lingering, "discarded snapshot"))
	for _, d := range copied.Spared {
		lines = append(lines, NameOf(d)+" was copied despite its discard: "+d.Obstacle)
	}
	lines.AddIf(copied.Renewals > 0, "added %s of stamps", text.Count(copied.Renewals, "renewal"))
	lines.AddIf(copied.Shipments > 0, "recorded %s", text.Count(copied.Shipments, "shipment"))
	lines.AddIf(copied.Untrusted > 0, "the trust file refuses %s of those added, and `archive check` will say so",
		text.Number(copied.Untrusted))
	lines.AddIf(copied.Diverging > 0, "a fork or a rollback shows in %s of those added; see `archive conflicts`",
		text.Number(copied.Diverging))
	lines.AddIf(copied.Missing > 0, "nothing is left of %s but a gap in the chain", text.Count(copied.Missing, "import"))
	lines.AddIf(copied.Vanished, "stamps, renewals, shipments or imports are gone from %s, so they were not copied; "+
		"keep that archive, and look for them in a backup", from)
	lines.AddIf(copied.Uncompared > 0, "damage in %s kept %s of those added from being compared with their history; "+
		"run `archive check` on it", to, text.Number(copied.Uncompared))
	lines.AddIf(copied.Repaired, "damaged or outdated rows in %s were repaired; run `archive check` on it", to)
	if copied.FromHead == copied.ToHead {
		return append(lines, "both have the head "+copied.ToHead)
	}
	return append(lines, "head of "+from+": "+copied.FromHead, "head of "+to+": "+copied.ToHead)
}
