package archivereport

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/text"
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
	parts := problemDetail(r.Problem, countedInChanges[r.Kind])
	parts.AddIf(r.Party != "" && r.Party != metrics.Agent, "the %s's doing, not the principal's", r.Party)
	parts.AddIf(r.Superseded, "not in the snapshot that counts")
	parts.AddIf(r.Repeated, "seen before, in a snapshot that is no longer trusted")
	parts.AddIf(r.Decided != "", "its case is closed: %s", r.Decided)
	return strings.Join(parts, "; ")
}

var countedInChanges = map[string]string{
	string(metrics.CheckpointsMissing): "day", string(metrics.RetrievalUnreported): "delivery",
	string(types.Untrusted): "new row",
}

func (r ChangeRow) alarmMark() string {
	if r.Alarm {
		return "yes"
	}
	return "-"
}

var noDivergence = new(types.Divergence)

// ChangeColumns is the table of `archive changes`.
var ChangeColumns = []text.Column[ChangeRow]{
	text.Field("kind", func(r ChangeRow) any { return r.Kind }).Under("KIND"),
	text.Field("class", func(r ChangeRow) any { return r.Class }),
	text.Field("alarm", func(r ChangeRow) any { return r.Alarm }),
	text.Shown("ALARM", func(r ChangeRow) any { return r.alarmMark() }),
	text.Field("origin", func(r ChangeRow) any { return r.Origin }),
	text.Field("service_id", func(r ChangeRow) any { return r.ServiceID }),
	text.Field("agreement_id", func(r ChangeRow) any { return r.AgreementID }).Under("AGREEMENT"),
	text.Field("principal_id", func(r ChangeRow) any { return r.PrincipalID }).Under("PRINCIPAL"),
	text.Field("client_id", func(r ChangeRow) any { return r.ClientID }),
	text.Field("resource_url", func(r ChangeRow) any { return r.ResourceURL }),
	text.Field("subject", func(r ChangeRow) any { return r.Subject }),
	text.Field("copy_id", func(r ChangeRow) any { return r.CopyID }),
	text.Field("reasons", func(r ChangeRow) any { return strings.Join(r.Reasons, " ") }),
	text.Field("seconds", func(r ChangeRow) any { return r.Seconds }),
	text.Field("at_least", func(r ChangeRow) any { return r.AtLeast }),
	text.Field("count", func(r ChangeRow) any { return r.Count }),
	text.Field("withheld", func(r ChangeRow) any { return strings.Join(r.Withheld, " ") }),
	text.Field("earlier", func(r ChangeRow) any { return cmp.Or(r.Divergence, noDivergence).Earlier }),
	text.Field("later", func(r ChangeRow) any { return cmp.Or(r.Divergence, noDivergence).Later }),
	text.Field("snapshot_id", func(r ChangeRow) any { return r.SnapshotID }),
	text.Shown("SNAPSHOT", func(r ChangeRow) any { return shortID(r.SnapshotID) }),
	text.Field("snapshot_at_utc", func(r ChangeRow) any { return r.SnapshotAt }),
	text.Field("trust", func(r ChangeRow) any { return r.Trust }),
	text.Field("superseded", func(r ChangeRow) any { return r.Superseded }),
	text.Field("repeated", func(r ChangeRow) any { return r.Repeated }),
	text.Field("party", func(r ChangeRow) any { return r.Party }),
	text.Shown("DETAIL", func(r ChangeRow) any { return r.detail() }),
}

// Case is the change for [text.JUnit]. It fails if it is an alarm.
func (r ChangeRow) Case() text.Case {
	name := strings.TrimSpace(fmt.Sprintf("%s %s: %s %s", r.Origin, r.AgreementID, r.Kind, r.Subject))
	if r.Divergence != nil {
		name += " " + shortID(r.SnapshotID)
	}
	return text.CaseOf(name, r.Alarm, func(w io.Writer) {
		fmt.Fprintf(w, "%s: %s\nprincipal %s\nresource %s\nsnapshot %s\n", r.Kind, text.Plain(r.detail()),
			text.Plain(r.PrincipalID), text.Plain(r.ResourceURL), r.SnapshotID)
	})
}

// ChangeTotals sums a run in one line.
func ChangeTotals(changed types.Changed, changes, alarms int) string {
	return fmt.Sprintf("total: %s in %s, %s; head %s", text.Count(changes, "change"),
		text.Count(changed.Imports, "new import"), text.Count(alarms, "alarm"), changed.Head)
}
