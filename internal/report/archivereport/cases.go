package archivereport

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// problemDetail words what a problem's kind does not say. counted is what its Count is of.
func problemDetail(p types.Problem, counted string) (parts text.Lines) {
	parts.AddIf(p.CopyID != "", "copy %q", p.CopyID)
	parts.AddIf(p.CopyID == "" && p.Subject != "", "%q", p.Subject)
	parts.AddIf(p.Seconds > 0, "%s over", text.Extent(p.Seconds, p.AtLeast))
	parts.AddIf(p.Kind == types.UntrustedKind, "the trust file refuses it")
	parts.AddIf(len(p.Reasons) > 0, "%s", strings.Join(p.Reasons, ", "))
	parts.AddIf(p.Count > 0, "%s", text.Count(p.Count, cmp.Or(counted, "record")))
	parts.AddIf(len(p.Withheld) > 0, "left out: %s", strings.Join(p.Withheld, ", "))
	if d := p.Divergence; d != nil {
		parts.AddIf(true, "%s and %s part at %s", shortID(d.Earlier), shortID(d.Later),
			report.Place(wire.Fault{Member: d.Member, Line: d.Line}))
	}
	return parts
}

var countedInCases = map[string]string{
	string(metrics.CheckpointsMissing): "day", string(metrics.RetrievalUnreported): "delivery",
	string(metrics.EndReportedLate): "copy", types.UntrustedKind: "snapshot", types.OmittedKind: "kept record",
}

// CaseDetail words what a case's other columns do not say. It has nothing of a decision's note.
func CaseDetail(c types.Case) string {
	parts := problemDetail(c.Problem, countedInCases[c.Kind])
	switch c.Kind {
	case types.StaleKind:
		parts = text.Lines{"it is unfinished, and has no later snapshot"}
		if c.AgreementID == "" {
			parts = text.Lines{"the archive has no later shipment of service " + c.ServiceID}
		}
	case types.OutstandingKind:
		parts = text.Lines{"a shipment owed a snapshot that the archive lacks"}
	case types.BrokenChainKind:
		parts = text.Lines{"the archive lacks shipment " + c.Subject + " of service " + c.ServiceID}
	}
	parts.AddIf(len(c.LeftOut) > 0, "the provider left out %s", strings.Join(c.LeftOut, "; "))
	parts.AddIf(c.Superseded, "not in the snapshot that counts")
	parts.AddIf(c.Forked && !c.Superseded, "another history may tell otherwise")
	if d := c.Decision; d != nil {
		parts.AddIf(c.Reopened == types.Worse, "worse than when it was %s", d.As)
		parts.AddIf(c.Reopened == types.Expired, "%s only until %s", d.As, d.Until.Format(time.DateOnly))
		parts.AddIf(c.Reopened == "" && !d.Until.IsZero(), "until %s", d.Until.Format(time.DateOnly))
	}
	return strings.Join(parts, "; ")
}

func decisionOf(c types.Case) *types.Decision { return cmp.Or(c.Decision, new(types.Decision)) }

func unlessZero(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// CaseColumns is the table of `archive cases`.
var CaseColumns = []text.Column[types.Case]{
	text.Field("case_id", func(c types.Case) any { return c.CaseID }).Under("CASE"),
	text.Field("kind", func(c types.Case) any { return c.Kind }).Under("KIND"),
	text.Field("class", func(c types.Case) any { return c.Class }),
	text.Field("status", func(c types.Case) any { return c.Status }).Under("STATUS"),
	text.Field("origin", func(c types.Case) any { return c.Origin }),
	text.Field("service_id", func(c types.Case) any { return c.ServiceID }),
	text.Field("agreement_id", func(c types.Case) any { return c.AgreementID }),
	text.Shown("AGREEMENT", func(c types.Case) any { return cmp.Or(c.AgreementID, "-") }),
	text.Field("principal_id", func(c types.Case) any { return c.PrincipalID }),
	text.Shown("PRINCIPAL", func(c types.Case) any { return cmp.Or(c.PrincipalID, "-") }),
	text.Field("party", func(c types.Case) any { return c.Party }).Under("WHOSE"),
	text.Field("happened_at_utc", func(c types.Case) any { return c.HappenedAt }),
	text.Shown("WHEN", func(c types.Case) any { return c.HappenedAt.Format(time.DateOnly) }),
	text.Field("client_id", func(c types.Case) any { return c.ClientID }),
	text.Field("resource_url", func(c types.Case) any { return c.ResourceURL }),
	text.Field("subject", func(c types.Case) any { return c.Subject }),
	text.Field("copy_id", func(c types.Case) any { return c.CopyID }),
	text.Field("seconds", func(c types.Case) any { return c.Seconds }),
	text.Field("at_least", func(c types.Case) any { return c.AtLeast }),
	text.Field("count", func(c types.Case) any { return c.Count }),
	text.Field("snapshot_id", func(c types.Case) any { return c.SnapshotID }),
	text.Field("reopened", func(c types.Case) any { return c.Reopened }),
	text.Field("decided_by", func(c types.Case) any { return decisionOf(c).By }),
	text.Field("decided_at_utc", func(c types.Case) any { return unlessZero(decisionOf(c).At) }),
	text.Field("until_utc", func(c types.Case) any { return unlessZero(decisionOf(c).Until) }),
	text.Field("note", func(c types.Case) any { return decisionOf(c).Note }),
	text.Field("detail", func(c types.Case) any { return CaseDetail(c) }).Under("DETAIL"),
}

// CaseResult is a case for [text.JUnit]. It fails while it is open.
func CaseResult(c types.Case) text.Case {
	name := strings.Join(strings.Fields(fmt.Sprintf("%s %s: %s %s", c.Origin, c.AgreementID, c.Kind, c.CaseID)), " ")
	return text.CaseOf(name, c.IsOpen(), func(w io.Writer) {
		lines := text.Lines{
			c.Kind + ": " + CaseDetail(c), "the " + string(c.Party) + "'s, of " + c.HappenedAt.Format(time.RFC3339),
		}
		lines.AddIf(c.SnapshotID != "", "principal %s, resource %s, snapshot %s", c.PrincipalID, c.ResourceURL, c.SnapshotID)
		text.WriteLines(w, "", lines)
	})
}

// CaseTotals sums cases by their status.
func CaseTotals(statuses map[types.CaseStatus]int) string {
	parts := text.Lines{text.Count(statuses[types.Open], "open case")}
	for _, status := range types.CaseStatuses() {
		words := string(status)
		if status == types.Outage {
			words = "in an outage"
		}
		parts.AddIf(status != types.Open && statuses[status] > 0, "%s %s", text.Number(statuses[status]), words)
	}
	return strings.Join(parts, ", ")
}

// Decision says in one line what a decision is about.
func Decision(d types.Decision) string {
	switch {
	case d.SnapshotID != "":
		return "snapshot " + d.SnapshotID
	case d.As == types.Discard:
		return fmt.Sprintf("discard agreement %q of %s, with %s", d.AgreementID, text.Plain(d.Origin),
			text.Count(len(d.SnapshotIDs), "snapshot"))
	case d.As == types.Hold:
		return fmt.Sprintf("hold agreement %q of %s", d.AgreementID, text.Plain(d.Origin))
	case d.As == types.Outage:
		return fmt.Sprintf("outage of service %q of %s, from %s to %s", d.ServiceID, d.Origin,
			d.From.Format(time.RFC3339), d.To.Format(time.RFC3339))
	}
	parts := text.Lines{string(d.As), d.CaseID}
	parts.AddIf(d.Kind != "", "%s", d.Kind)
	parts.AddIf(d.Subject != "", "%q", d.Subject)
	parts.AddIf(d.AgreementID != "", "of agreement %q", d.AgreementID)
	parts.AddIf(d.AgreementID == "" && d.ServiceID != "", "of service %q", d.ServiceID)
	return strings.Join(parts, " ")
}

// Unmatched names, in at most so many lines, the decisions of a file that are about nothing in the archive.
func Unmatched(path string, decisions []types.Decision, maxLines int) (lines text.Lines) {
	if len(decisions) > maxLines {
		const message = "%s in %s no longer match anything, the first on line %d; `archive cases` names them"
		return text.Lines{fmt.Sprintf(message, text.Count(len(decisions), "entry"), path, decisions[0].Line)}
	}
	for _, d := range decisions {
		lines = append(lines, fmt.Sprintf("%s, line %d no longer matches anything: %s", path, d.Line, Decision(d)))
	}
	return lines
}
