package archivereport

import (
	"fmt"
	"io"

	"github.com/odexaevidence/odexa-evidence/archive/types"

	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// CopyTable lists copies.
func CopyTable(w io.Writer, copies []types.ReportedCopy) {
	const header = "AGREEMENT\tPRINCIPAL\tSIGNED BY\tRESOURCE\tCOPY\tSTATE\tACQUIRED\tDEADLINE\tENDED\tOVER\tOVERDUE"
	columns(w, header, copies, func(c types.ReportedCopy) []any {
		return []any{
			c.AgreementID, c.PrincipalID, signerWord(c.Signer), c.ResourceURL, orDash(c.CopyID), c.State,
			orDash(c.AcquiredAt), orDash(c.Deadline), orDash(c.EndedAt), shortExtent(c.SecondsOver, c.EndedAt == nil), shortExtent(c.SecondsOverdue, false),
		}
	})
}

// CopyColumns is the header for [CopyCells].
var CopyColumns = []string{
	"origin", "service_id", "agreement_id", "principal_id", "client_id", "signer", "signer_trust", "pinned_for_principal", "resource_url",
	"event_id", "copy_id", "state", "acquired_at_utc", "deadline_utc", "ended_at_utc", "seconds_over", "seconds_overdue",
	"snapshot_id", "snapshot_at_utc", "trust", "fell_back", "forked",
}

// CopyCells is a copy's row of CSV.
func CopyCells(c types.ReportedCopy) []any {
	return []any{
		c.Origin, c.ServiceID, c.AgreementID, c.PrincipalID, c.ClientID, c.SignerID, c.SignerTrust, c.PinnedForPrincipal, c.ResourceURL,
		c.EventID, c.CopyID, c.State, c.AcquiredAt, c.Deadline, c.EndedAt, c.SecondsOver, c.SecondsOverdue,
		c.SnapshotID, c.SnapshotAt, c.Trust, c.FellBack, c.Forked,
	}
}

// CopyTotals sums every copy that a filter lets through, listed or not.
func CopyTotals(total types.Group, listed int) string {
	return fmt.Sprintf("%s; %s listed", totalOf(total), report.Count(listed, "copy"))
}
