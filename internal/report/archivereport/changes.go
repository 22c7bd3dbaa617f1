package archivereport

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// ChangeRow is a change, as --json prints it.
type ChangeRow struct {
	types.Change
	// Alarm says that --fail-on names it.
	Alarm bool `json:"alarm"`
}

// detail words what a change's kind does not say.
func (r ChangeRow) detail() string {
	var parts []string
	add := func(applies bool, format string, args ...any) {
		if applies {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(r.CopyID != "", "copy %q", r.CopyID)
	add(r.CopyID == "" && r.Subject != "", "%q", r.Subject)
	add(r.Seconds > 0, "%s over", report.Duration(r.Seconds, r.AtLeast))
	add(r.Kind == string(types.Untrusted), "the trust file refuses it")
	add(len(r.Reasons) > 0, "%s", strings.Join(r.Reasons, ", "))
	add(r.Count > 0, "%s", report.Count(r.Count, cmp.Or(counted[r.Kind], "record")))
	add(len(r.Withheld) > 0, "left out: %s", strings.Join(r.Withheld, ", "))
	if d := r.Divergence; d != nil {
		add(true, "%s and %s part at %s", shortID(d.Earlier), shortID(d.Later), report.Place(wire.Fault{Member: d.Member, Line: d.Line}))
	}
	add(r.Party != "" && r.Party != metrics.Agent, "the %s's doing, not the principal's", r.Party)
	add(r.Superseded, "not in the snapshot that counts")
	add(r.Repeated, "seen before, in a snapshot that is no longer trusted")
	return strings.Join(parts, "; ")
}

var counted = map[string]string{
	string(metrics.CheckpointsMissing): "day", string(metrics.RetrievalUnreported): "delivery", string(types.Untrusted): "new row",
}

// ChangeTable lists changes.
func ChangeTable(w io.Writer, rows []ChangeRow) {
	columns(w, "KIND\tALARM\tAGREEMENT\tPRINCIPAL\tSNAPSHOT\tDETAIL", rows, func(r ChangeRow) []any {
		alarm := "-"
		if r.Alarm {
			alarm = "yes"
		}
		return []any{r.Kind, alarm, r.AgreementID, r.PrincipalID, shortID(r.SnapshotID), r.detail()}
	})
}

// ChangeColumns is the header for [ChangeCells].
var ChangeColumns = []string{
	"kind", "class", "alarm", "origin", "service_id", "agreement_id", "principal_id", "client_id", "resource_url", "subject", "copy_id", "reasons",
	"seconds", "at_least", "count", "withheld", "earlier", "later", "snapshot_id", "snapshot_at_utc", "trust", "superseded", "repeated", "party",
}

// ChangeCells is a change's row of CSV.
func ChangeCells(r ChangeRow) []any {
	d := cmp.Or(r.Divergence, new(types.Divergence))
	return []any{
		r.Kind, r.Class, r.Alarm, r.Origin, r.ServiceID, r.AgreementID, r.PrincipalID, r.ClientID, r.ResourceURL, r.Subject, r.CopyID, strings.Join(r.Reasons, " "),
		r.Seconds, r.AtLeast, r.Count, strings.Join(r.Withheld, " "), d.Earlier, d.Later, r.SnapshotID, r.SnapshotAt, r.Trust, r.Superseded, r.Repeated, r.Party,
	}
}

// Case is the change for [report.JUnit]. It fails if it is an alarm.
func (r ChangeRow) Case() report.Case {
	name := strings.TrimSpace(fmt.Sprintf("%s %s: %s %s", r.Origin, r.AgreementID, r.Kind, r.Subject))
	if r.Divergence != nil {
		name += " " + shortID(r.SnapshotID)
	}
	return report.TextCase(name, r.Alarm, func(w io.Writer) {
		fmt.Fprintf(w, "%s: %s\nprincipal %s\nresource %s\nsnapshot %s\n", r.Kind, report.Plain(r.detail()), report.Plain(r.PrincipalID), report.Plain(r.ResourceURL), r.SnapshotID)
	})
}

// ChangeTotals sums a run in one line.
func ChangeTotals(changed types.Changed, changes, alarms int) string {
	return fmt.Sprintf("total: %s in %s, %s; head %s", report.Count(changes, "change"), report.Count(changed.Imports, "new import"), report.Count(alarms, "alarm"), changed.Head)
}
