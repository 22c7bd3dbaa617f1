package archivereport

import (
	"fmt"
	"io"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/odexaevidence/odexa-evidence/archive"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// notCovered is the retention verdict of an agreement without storage reports.
const notCovered = "not_covered"

// RetentionVerdicts lists what [RetentionVerdict] can return, worst first.
var RetentionVerdicts = []string{
	string(metrics.Exceeded), string(archive.RetentionUntrusted), string(metrics.Unaccounted), string(metrics.Pending), string(metrics.Within), string(metrics.NothingReported), notCovered,
}

// RetentionVerdict is a snapshot's verdict as one word.
func RetentionVerdict(s archive.Snapshot) string {
	if s.Retention == nil {
		return notCovered
	}
	return string(*s.Retention)
}

// Summary is one row for each of an archive's agreements.
type Summary struct{ Rows []SummaryRow }

// SummaryRow is a row, as --json prints it.
type SummaryRow struct {
	archive.Agreement
	// PartyTrust is the weakest among the parties.
	PartyTrust string `json:"party_trust"`
	AgeSeconds int64  `json:"age_seconds"`
}

// NewSummary takes the snapshots' ages at now.
func NewSummary(agreements []archive.Agreement, now time.Time) (s Summary) {
	for _, a := range agreements {
		row := SummaryRow{a, "untrusted", max(now.Unix()-a.SnapshotAt.Unix(), 0)}
		for _, level := range []string{report.Pinned, report.ServiceAttested, "untrusted"} {
			if slices.ContainsFunc(a.Parties, func(p archive.Party) bool { return p.Trust == level }) {
				row.PartyTrust = level
			}
		}
		s.Rows = append(s.Rows, row)
	}
	return s
}

func shortAge(seconds int64) string {
	if hours := seconds / 3600; hours < 72 {
		return fmt.Sprintf("%dh", hours)
	}
	return fmt.Sprintf("%dd", seconds/86400)
}

// WriteText writes a table, and the totals.
func (s Summary) WriteText(w io.Writer) {
	if len(s.Rows) > 0 {
		columns(w, "ORIGIN\tAGREEMENT\tCLIENT\tPRINCIPAL\tRESOURCE\tRETENTION\tCOPIES\tUNRESOLVED\tFINDINGS\tPARTIES\tAGE", s.Rows, func(r SummaryRow) []any {
			return []any{r.Origin, r.AgreementID, r.ClientID, r.PrincipalID, r.ResourceURL, RetentionVerdict(r.Snapshot), r.Copies, r.Unresolved, r.Findings, r.PartyTrust, shortAge(r.AgeSeconds)}
		})
	}
	for _, r := range s.Rows {
		if r.FellBack() {
			fmt.Fprintf(w, "agreement %q counts by its snapshot of %s, since the trust file refuses %s: %s\n",
				r.AgreementID, r.SnapshotAt.Format(time.RFC3339), report.Count(r.Refused, "newer one"), report.Plain(r.Refusal[0].Message))
		}
	}
	fmt.Fprintln(w, s.Totals())
}

// Totals sums the rows in one line.
func (s Summary) Totals() string {
	var sum archive.Snapshot
	var byteSeconds, term big.Int
	counts := map[string]int{}
	for _, r := range s.Rows {
		counts[RetentionVerdict(r.Snapshot)]++
		if r.Trust == archive.Untrusted {
			continue
		}
		sum.Reports, sum.Copies, sum.Unresolved, sum.Findings = sum.Reports+r.Reports, sum.Copies+r.Copies, sum.Unresolved+r.Unresolved, sum.Findings+r.Findings
		if _, ok := term.SetString(r.ByteSeconds, 10); ok {
			byteSeconds.Add(&byteSeconds, &term)
		}
	}
	if len(s.Rows) == 0 {
		return "total: no agreement matches"
	}
	var verdicts []string
	for _, verdict := range RetentionVerdicts {
		if counts[verdict] > 0 {
			verdicts = append(verdicts, fmt.Sprintf("%d %s", counts[verdict], verdict))
		}
	}
	return fmt.Sprintf("total: %s (%s); %s, %s, %d unresolved, %s, %s byte-seconds", report.Count(len(s.Rows), "agreement"), strings.Join(verdicts, ", "),
		report.Count(sum.Reports, "report"), report.Count(sum.Copies, "copy"), sum.Unresolved, report.Count(sum.Findings, "finding"), humanize.BigComma(&byteSeconds))
}

// WriteCSV writes the rows alone, so that a column can be summed.
func (s Summary) WriteCSV(w io.Writer) error {
	out := report.NewCSV(w, "origin", "service_id", "agreement_id", "client_id", "principal_id", "resource_url", "profile", "state", "retention", "party_trust",
		"reports", "copies", "not_ended", "byte_seconds", "unresolved", "findings", "use_expires_at_utc", "snapshot_at_utc", "age_seconds", "snapshot_id",
		"trust", "refused")
	for _, r := range s.Rows {
		out.Row(r.Origin, r.ServiceID, r.AgreementID, r.ClientID, r.PrincipalID, r.ResourceURL, r.Profile, r.State, RetentionVerdict(r.Snapshot), r.PartyTrust,
			r.Reports, r.Copies, r.NotEnded, r.ByteSeconds, r.Unresolved, r.Findings, r.UseExpiresAt, r.SnapshotAt, r.AgeSeconds, r.SnapshotID,
			string(r.Trust), r.Refused)
	}
	return out.Flush()
}
