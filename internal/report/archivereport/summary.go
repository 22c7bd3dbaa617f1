package archivereport

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/dustin/go-humanize"

	"github.com/odexaevidence/odexa-evidence/internal/report"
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

func shortAge(seconds int64) string {
	if hours := seconds / 3600; hours < 72 {
		return fmt.Sprintf("%dh", hours)
	}
	return fmt.Sprintf("%dd", seconds/86400)
}

// WriteText writes the rows as a table.
func (s Summary) WriteText(w io.Writer) {
	if len(s.Rows) > 0 {
		columns(w, "ORIGIN\tAGREEMENT\tCLIENT\tPRINCIPAL\tRESOURCE\tRETENTION\tCOPIES\tUNRESOLVED\tFINDINGS\tPARTIES\tAGE", s.Rows, func(r SummaryRow) []any {
			return []any{r.Origin, r.AgreementID, r.ClientID, r.PrincipalID, r.ResourceURL, r.RetentionVerdict(), r.Copies, r.Unresolved, r.Findings, r.PartyTrust, shortAge(r.AgeSeconds)}
		})
	}
	for _, r := range s.Rows {
		if r.Trust != types.Untrusted && r.Gaps != nil && *r.Gaps > 0 {
			fmt.Fprintf(w, "agreement %q has %s, so its reports may not be the whole story\n", r.AgreementID, report.Count(*r.Gaps, "gap"))
		}
		if r.Trust != types.Untrusted && r.FindingsOfOthers > 0 {
			fmt.Fprintf(w, "agreement %q has %s of a gateway or a service, and not of the company\n",
				r.AgreementID, report.Count(r.FindingsOfOthers, "finding"))
		}
		if !r.StopsBefore.IsZero() {
			fmt.Fprintf(w, "agreement %q stops too early to show a deletion due by %s, though the archive goes on past that\n",
				r.AgreementID, r.StopsBefore.Format(time.RFC3339))
		}
		if r.Forked {
			fmt.Fprintf(w, "agreement %q has a fork or a rollback, so another snapshot may tell otherwise\n", r.AgreementID)
		}
		if r.FellBack() {
			fmt.Fprintf(w, "agreement %q counts by its snapshot of %s, since the trust file refuses %s: %s\n",
				r.AgreementID, r.SnapshotAt.Format(time.RFC3339), report.Count(r.Refused, "newer one"), report.Plain(r.Refusal[0].Message))
		}
	}
}

// Totals sums the rows in one line.
func (s Summary) Totals() string {
	if len(s.Rows) == 0 {
		return "total: no agreement matches"
	}
	var verdicts []string
	for _, verdict := range types.RetentionVerdicts() {
		if s.Verdicts[verdict] > 0 {
			verdicts = append(verdicts, fmt.Sprintf("%d %s", s.Verdicts[verdict], verdict))
		}
	}
	return fmt.Sprintf("total: %s (%s); %s, %s, %d unresolved, %s, %s byte-seconds, %s", report.Count(len(s.Rows), "agreement"), strings.Join(verdicts, ", "),
		report.Count(s.Reports, "report"), report.Count(s.Copies, "copy"), s.Unresolved, report.Count(s.Findings, "finding"), humanize.BigComma(s.ByteSeconds), report.Count(s.Gaps, "gap"))
}

// WriteCSV writes the rows alone, so that a column can be summed.
func (s Summary) WriteCSV(w io.Writer) error {
	out := report.NewCSV(w, "origin", "service_id", "agreement_id", "client_id", "principal_id", "resource_url", "profile", "state", "retention", "party_trust",
		"reports", "copies", "not_ended", "byte_seconds", "unresolved", "findings", "use_expires_at_utc", "snapshot_at_utc", "age_seconds", "snapshot_id",
		"trust", "refused", "gaps", "forked", "answer", "findings_of_others")
	for _, r := range s.Rows {
		out.Row(r.Origin, r.ServiceID, r.AgreementID, r.ClientID, r.PrincipalID, r.ResourceURL, r.Profile, r.State, r.RetentionVerdict(), r.PartyTrust,
			r.Reports, r.Copies, r.NotEnded, r.ByteSeconds, r.Unresolved, r.Findings, r.UseExpiresAt, r.SnapshotAt, r.AgeSeconds, r.SnapshotID,
			string(r.Trust), r.Refused, r.Gaps, r.Forked, r.Answer, r.FindingsOfOthers)
	}
	return out.Flush()
}
