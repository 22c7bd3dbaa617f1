// Package archivereport renders what an archive holds. It is apart from report
// so that the report of one bundle links no database.
package archivereport

import (
	"fmt"
	"io"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// AddImport adds to a bundle's verdict what the archive at path has made of it.
func AddImport(v *report.Verdict, path string, imported *types.Imported) {
	note := "already in the archive"
	if imported.Added {
		note = "imported"
	}
	if imported.Stamps > 0 {
		note += "; kept " + text.Count(imported.Stamps, "stamp")
	}
	if imported.Repaired {
		note += "; found something damaged or outdated, and repaired what it could"
	} else if !imported.Added && imported.Stamps == 0 {
		note += "; nothing changed"
	}
	v.Notes = append(v.Notes, note)
	v.Flags.AddIf(imported.Uncompared > 0, "history: damage keeps it from being compared with %s",
		text.Count(imported.Uncompared, "snapshot"))
	if len(imported.Divergences) == 0 {
		if imported.Compared > 0 && imported.Uncompared == 0 {
			v.History = new(history.Consistent)
			v.Notes = append(v.Notes, "history: consistent with "+text.Count(imported.Compared, "other snapshot"))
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
	more := len(imported.Divergences) - 1
	lines.AddIf(more > 0, "  it also departs from %s; see `archive conflicts`", text.Count(more, "other snapshot"))
	if proof.Known {
		v.Notes = append(v.Notes, lines...)
	} else {
		v.Flags = append(v.Flags, lines...)
	}
}

// shortID is enough of a snapshot id to name it in any archive.
func shortID(id string) string { return strings.TrimPrefix(id, "sha256:")[:16] }

// divergenceLines takes the one of the two ids that --known should have.
func divergenceLines(path string, d types.Divergence, toAcknowledge string) text.Lines {
	heading := fmt.Sprintf("history: %s; the two part at %s", d.Relation,
		report.Place(wire.Fault{Member: d.Member, Line: d.Line}))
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
		lines = append(lines, fmt.Sprintf("    odexa-evidence archive export %s --archive %s --out %[1]s.odexa.tar.zst",
			shortID(id), shellescape.Quote(path)))
	}
	return append(lines, fmt.Sprintf("    odexa-evidence verify %s.odexa.tar.zst --previous %s.odexa.tar.zst",
		shortID(d.Later), shortID(d.Earlier)))
}

// SnapshotColumns is the table of `archive list`.
var SnapshotColumns = []text.Column[types.Listed]{
	text.Field("snapshot_id", func(s types.Listed) any { return s.SnapshotID }),
	text.Shown("SNAPSHOT", func(s types.Listed) any { return shortID(s.SnapshotID) }),
	text.Field("import", func(s types.Listed) any { return s.Import }),
	text.Field("origin", func(s types.Listed) any { return s.Origin }).Under("ORIGIN"),
	text.Field("service_id", func(s types.Listed) any { return s.ServiceID }),
	text.Field("agreement_id", func(s types.Listed) any { return s.AgreementID }).Under("AGREEMENT"),
	text.Field("snapshot_at_utc", func(s types.Listed) any { return s.SnapshotAt }).Under("TAKEN"),
	text.Field("profile", func(s types.Listed) any { return s.Profile }).Under("PROFILE"),
	text.Field("client_id", func(s types.Listed) any { return s.ClientID }),
	text.Field("principal_id", func(s types.Listed) any { return s.PrincipalID }),
	text.Field("resource_url", func(s types.Listed) any { return s.ResourceURL }),
	text.Field("use_expires_at_utc", func(s types.Listed) any { return s.UseExpiresAt }),
	text.Field("state", func(s types.Listed) any { return s.State }),
	text.Field("reports", func(s types.Listed) any { return s.Reports }).Under("REPORTS"),
	text.Field("retention", func(s types.Listed) any { return s.RetentionVerdict() }).Under("RETENTION"),
	text.Field("copies", func(s types.Listed) any { return s.Copies }),
	text.Field("not_ended", func(s types.Listed) any { return s.NotEnded }),
	text.Field("byte_seconds", func(s types.Listed) any { return s.ByteSeconds }),
	text.Field("unresolved", func(s types.Listed) any { return s.Unresolved }).Under("UNRESOLVED"),
	text.Field("findings", func(s types.Listed) any { return s.Findings }).Under("FINDINGS"),
	text.Field("gaps", func(s types.Listed) any { return s.Gaps }),
	text.Field("trust", func(s types.Listed) any { return s.Trust }),
	text.Field("stamped_at_utc", func(s types.Listed) any { return s.StampedAt }),
}

// Conflicts lists what is wrong with one agreement in the archive at path.
func Conflicts(w io.Writer, path string, found types.Conflicts) {
	fmt.Fprintf(w, "agreement %q of %s, newest snapshot %s\n", found.AgreementID,
		text.Plain(found.Origin), shortID(found.SnapshotID))
	for _, d := range found.Divergences {
		text.WriteLines(w, "  ", divergenceLines(path, d, d.Later))
	}
	for _, u := range found.Unresolved {
		fmt.Fprintf(w, "  unresolved  write %q: %s\n", u.EventID, text.Plain(strings.Join(u.Reasons, ", ")))
	}
	for _, f := range found.Findings {
		var extent string
		if f.Seconds > 0 {
			extent = ": " + text.Count(f.Seconds, "second") + " over"
		} else if f.Count > 0 {
			extent = ": " + text.Count(f.Count, "day")
		}
		fmt.Fprintf(w, "  %s  %q%s\n", text.Plain(f.Kind), f.Subject, extent)
	}
}

// ConflictRow is one divergence, unresolved copy or finding.
type ConflictRow struct {
	of          *types.Conflicts
	class, kind string

	subject, reasons      string
	copyID                *string
	seconds, count        int64
	earlier, later, place string
}

// ConflictRows returns the rows of CSV for one agreement.
func ConflictRows(found types.Conflicts) (rows []ConflictRow) {
	for _, d := range found.Divergences {
		rows = append(rows, ConflictRow{
			of: &found, class: types.HistoryClass, kind: string(d.Relation),
			earlier: d.Earlier, later: d.Later, place: report.Place(wire.Fault{Member: d.Member, Line: d.Line}),
		})
	}
	for _, u := range found.Unresolved {
		rows = append(rows, ConflictRow{
			of: &found, class: "unresolved", kind: "unresolved",
			subject: u.EventID, copyID: u.CopyID, reasons: strings.Join(u.Reasons, " "),
		})
	}
	for _, f := range found.Findings {
		rows = append(rows, ConflictRow{
			of: &found, class: "finding", kind: string(f.Kind), subject: f.Subject, seconds: f.Seconds, count: f.Count,
		})
	}
	return rows
}

// ConflictColumns is the table of `archive conflicts --csv`.
var ConflictColumns = []text.Column[ConflictRow]{
	text.Field("kind", func(r ConflictRow) any { return r.kind }),
	text.Field("class", func(r ConflictRow) any { return r.class }),
	text.Field("origin", func(r ConflictRow) any { return r.of.Origin }),
	text.Field("service_id", func(r ConflictRow) any { return r.of.ServiceID }),
	text.Field("agreement_id", func(r ConflictRow) any { return r.of.AgreementID }),
	text.Field("subject", func(r ConflictRow) any { return r.subject }),
	text.Field("copy_id", func(r ConflictRow) any { return r.copyID }),
	text.Field("reasons", func(r ConflictRow) any { return r.reasons }),
	text.Field("seconds", func(r ConflictRow) any { return r.seconds }),
	text.Field("count", func(r ConflictRow) any { return r.count }),
	text.Field("earlier", func(r ConflictRow) any { return r.earlier }),
	text.Field("later", func(r ConflictRow) any { return r.later }),
	text.Field("place", func(r ConflictRow) any { return r.place }),
	text.Field("snapshot_id", func(r ConflictRow) any { return r.of.SnapshotID }),
}
