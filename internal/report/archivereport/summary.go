package archivereport

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// Summary is one row for each of some agreements.
type Summary struct {
	*types.Summary
	Rows []SummaryRow
}

// SummaryRow is a row, as --json prints it.
type SummaryRow struct {
	types.Answered
	PartyTrust string `json:"party_trust"`
	AgeSeconds int64  `json:"age_seconds"`
}

// NewSummary takes the snapshots' ages at now.
func NewSummary(summary *types.Summary, now time.Time) Summary {
	s := Summary{Summary: summary}
	for _, a := range summary.Agreements {
		s.Rows = append(s.Rows, SummaryRow{a, a.PartyTrust(), max(now.Unix()-a.SnapshotAt.Unix(), 0)})
	}
	return s
}

// WriteNotes writes a line for each doubt that a row of text does not show.
func (s Summary) WriteNotes(w io.Writer) {
	for _, r := range s.Rows {
		if r.Trust != types.Untrusted && r.Gaps != nil && *r.Gaps > 0 {
			fmt.Fprintf(w, "agreement %q has %s, so its reports may not be the whole story\n",
				r.AgreementID, text.Count(*r.Gaps, "gap"))
		}
		if r.Trust != types.Untrusted && r.FindingsOfOthers > 0 {
			fmt.Fprintf(w, "agreement %q has %s of a gateway or a service, and not of the company\n",
				r.AgreementID, text.Count(r.FindingsOfOthers, "finding"))
		}
		if !r.StopsBefore.IsZero() {
			fmt.Fprintf(w,
				"agreement %q stops too early to show a deletion due by %s, though the archive goes on past that\n",
				r.AgreementID, r.StopsBefore.Format(time.RFC3339))
		}
		if !r.OutstandingSince.IsZero() {
			fmt.Fprintf(w, "agreement %q is outstanding: the shipment of %s owed it a snapshot, which the archive lacks\n",
				r.AgreementID, r.OutstandingSince.Format(time.RFC3339))
		}
		if r.Forked {
			fmt.Fprintf(w, "agreement %q has a fork or a rollback, so another snapshot may tell otherwise\n",
				r.AgreementID)
		}
		if r.FellBack() {
			fmt.Fprintf(w, "agreement %q counts by its snapshot of %s, since the trust file refuses %s: %s\n",
				r.AgreementID, r.SnapshotAt.Format(time.RFC3339), text.Count(r.Refused, "newer one"),
				text.Plain(r.Refusal[0].Message))
		}
	}
}

// Totals sums the rows in one line.
func (s Summary) Totals() string {
	if len(s.Rows) == 0 {
		return "total: no agreement matches"
	}
	var verdicts text.Lines
	for _, verdict := range types.RetentionVerdicts() {
		verdicts.AddIf(s.Verdicts[verdict] > 0, "%d %s", s.Verdicts[verdict], verdict)
	}
	return fmt.Sprintf("total: %s (%s); %s, %s, %d unresolved, %s, %s byte-seconds, %s",
		text.Count(len(s.Rows), "agreement"), strings.Join(verdicts, ", "),
		text.Count(s.Reports, "report"), text.Count(s.Copies, "copy"), s.Unresolved, text.Count(s.Findings, "finding"),
		humanize.BigComma(s.ByteSeconds), text.Count(s.Gaps, "gap"))
}

// SummaryColumns is the table of `archive summary`.
var SummaryColumns = []text.Column[SummaryRow]{
	text.Field("origin", func(r SummaryRow) any { return r.Origin }).Under("ORIGIN"),
	text.Field("service_id", func(r SummaryRow) any { return r.ServiceID }),
	text.Field("agreement_id", func(r SummaryRow) any { return r.AgreementID }).Under("AGREEMENT"),
	text.Field("client_id", func(r SummaryRow) any { return r.ClientID }).Under("CLIENT"),
	text.Field("principal_id", func(r SummaryRow) any { return r.PrincipalID }).Under("PRINCIPAL"),
	text.Field("resource_url", func(r SummaryRow) any { return r.ResourceURL }).Under("RESOURCE"),
	text.Field("profile", func(r SummaryRow) any { return r.Profile }),
	text.Field("state", func(r SummaryRow) any { return r.State }),
	text.Field("retention", func(r SummaryRow) any { return r.RetentionVerdict() }).Under("RETENTION"),
	text.Field("party_trust", func(r SummaryRow) any { return r.PartyTrust }),
	text.Field("reports", func(r SummaryRow) any { return r.Reports }),
	text.Field("copies", func(r SummaryRow) any { return r.Copies }).Under("COPIES"),
	text.Field("not_ended", func(r SummaryRow) any { return r.NotEnded }),
	text.Field("byte_seconds", func(r SummaryRow) any { return r.ByteSeconds }),
	text.Field("unresolved", func(r SummaryRow) any { return r.Unresolved }).Under("UNRESOLVED"),
	text.Field("findings", func(r SummaryRow) any { return r.Findings }).Under("FINDINGS"),
	text.Shown("PARTIES", func(r SummaryRow) any { return r.PartyTrust }),
	text.Field("use_expires_at_utc", func(r SummaryRow) any { return r.UseExpiresAt }),
	text.Field("snapshot_at_utc", func(r SummaryRow) any { return r.SnapshotAt }),
	text.Field("age_seconds", func(r SummaryRow) any { return r.AgeSeconds }),
	text.Shown("AGE", func(r SummaryRow) any { return text.ShortAge(r.AgeSeconds) }),
	text.Field("snapshot_id", func(r SummaryRow) any { return r.SnapshotID }),
	text.Field("trust", func(r SummaryRow) any { return r.Trust }),
	text.Field("refused", func(r SummaryRow) any { return r.Refused }),
	text.Field("gaps", func(r SummaryRow) any { return r.Gaps }),
	text.Field("forked", func(r SummaryRow) any { return r.Forked }),
	text.Field("answer", func(r SummaryRow) any { return r.Answer }),
	text.Field("findings_of_others", func(r SummaryRow) any { return r.FindingsOfOthers }),
}
