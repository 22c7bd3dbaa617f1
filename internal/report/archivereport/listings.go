// Package archivereport renders what an archive holds. It is apart from report
// so that the report of one bundle links no database.
package archivereport

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"al.essio.dev/pkg/shellescape"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// AddImport adds to a bundle's verdict what the archive at path has made of it.
func AddImport(v *report.Verdict, path string, imported *types.Imported) {
	v.Stored = &report.Stored{Added: imported.Added, Repaired: imported.Repaired, Uncompared: imported.Uncompared, Stamps: imported.Stamps}
	note := "already in the archive"
	if imported.Added {
		note = "imported"
	}
	if imported.Stamps > 0 {
		note += "; kept " + report.Count(imported.Stamps, "stamp")
	}
	if imported.Repaired {
		note += "; found something damaged or outdated, and repaired what it could"
	} else if !imported.Added && imported.Stamps == 0 {
		note += "; nothing changed"
	}
	v.Notes = append(v.Notes, note)
	if imported.Uncompared > 0 {
		v.Flags = append(v.Flags, fmt.Sprintf("history: damage keeps it from being compared with %s", report.Count(imported.Uncompared, "snapshot")))
	}
	if len(imported.Divergences) == 0 {
		if imported.Compared > 0 && imported.Uncompared == 0 {
			v.History = new(history.Consistent)
			v.Notes = append(v.Notes, "history: consistent with "+report.Count(imported.Compared, "other snapshot"))
		}
		return
	}
	// One proof is enough: the newest, and a fork if there is one.
	var proof types.Divergence
	for _, d := range imported.Divergences {
		if d.Relation == verify.Fork || proof.Relation != verify.Fork {
			proof = d
		}
	}
	v.History = new(history.Relation(proof.Relation))
	toAcknowledge := proof.Later
	if imported.Added {
		toAcknowledge = imported.Evidence.SnapshotID()
	}
	lines := divergenceLines(path, proof, toAcknowledge)
	if more := len(imported.Divergences) - 1; more > 0 {
		lines = append(lines, "  it also departs from "+report.Count(more, "other snapshot")+"; see `archive conflicts`")
	}
	if proof.Known {
		v.Notes = append(v.Notes, lines...)
	} else {
		v.Flags = append(v.Flags, lines...)
	}
}

// shortID is enough of a snapshot id to name it in any archive.
func shortID(id string) string { return strings.TrimPrefix(id, "sha256:")[:16] }

// divergenceLines takes the one of the two ids that --known should have.
func divergenceLines(path string, d types.Divergence, toAcknowledge string) []string {
	heading := fmt.Sprintf("history: %s; the two part at %s", d.Relation, report.Place(wire.Fault{Member: d.Member, Line: d.Line}))
	lines := []string{heading, "  earlier " + d.Earlier, "  later   " + d.Later}
	if d.Known {
		lines[0] += " (known)"
		return lines
	}
	which := "later"
	if toAcknowledge == d.Earlier {
		which = "earlier"
	}
	lines = append(lines, "  both are kept; the "+which+" id in --known acknowledges this. To export them as proof:")
	for _, id := range []string{d.Earlier, d.Later} {
		lines = append(lines, fmt.Sprintf("    odexa-evidence archive export %s --archive %s --out %[1]s.odexa.tar.zst", shortID(id), shellescape.Quote(path)))
	}
	return append(lines, fmt.Sprintf("    odexa-evidence verify %s.odexa.tar.zst --previous %s.odexa.tar.zst", shortID(d.Later), shortID(d.Earlier)))
}

func indented(w io.Writer, lines []string) {
	for _, line := range lines {
		fmt.Fprintf(w, "  %s\n", report.Plain(line))
	}
}

// orDash is a cell of a table for what may be absent.
func orDash[T any](value *T) any {
	if value == nil {
		return "-"
	}
	if t, isTime := any(*value).(time.Time); isTime {
		return t.Format(time.RFC3339)
	}
	return *value
}

// SnapshotTable lists an archive's snapshots.
func SnapshotTable(w io.Writer) *Table[types.Snapshot] {
	return newTable(w, "SNAPSHOT\tORIGIN\tAGREEMENT\tTAKEN\tPROFILE\tREPORTS\tRETENTION\tUNRESOLVED\tFINDINGS", func(s types.Snapshot) []any {
		return []any{shortID(s.SnapshotID), s.Origin, s.AgreementID, s.SnapshotAt.Format(time.RFC3339), s.Profile, s.Reports, s.RetentionVerdict(), s.Unresolved, s.Findings}
	})
}

// Conflicts lists what is wrong with one agreement in the archive at path.
func Conflicts(w io.Writer, path string, found types.Conflicts) {
	fmt.Fprintf(w, "agreement %q of %s, newest snapshot %s\n", found.AgreementID, report.Plain(found.Origin), shortID(found.SnapshotID))
	for _, d := range found.Divergences {
		indented(w, divergenceLines(path, d, d.Later))
	}
	for _, u := range found.Unresolved {
		fmt.Fprintf(w, "  unresolved  write %q: %s\n", u.EventID, report.Plain(strings.Join(u.Reasons, ", ")))
	}
	for _, f := range found.Findings {
		var extent string
		if f.Seconds > 0 {
			extent = ": " + report.Count(f.Seconds, "second") + " over"
		} else if f.Count > 0 {
			extent = ": " + report.Count(f.Count, "day")
		}
		fmt.Fprintf(w, "  %s  %q%s\n", report.Plain(f.Kind), f.Subject, extent)
	}
}
