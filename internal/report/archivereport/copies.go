package archivereport

import (
	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

type copyRow = types.ReportedCopy

// CopyColumns is the table of `archive copies`.
var CopyColumns = []text.Column[copyRow]{
	text.Field("origin", func(c copyRow) any { return c.Origin }),
	text.Field("service_id", func(c copyRow) any { return c.ServiceID }),
	text.Field("agreement_id", func(c copyRow) any { return c.AgreementID }).Under("AGREEMENT"),
	text.Field("principal_id", func(c copyRow) any { return c.PrincipalID }).Under("PRINCIPAL"),
	text.Field("client_id", func(c copyRow) any { return c.ClientID }),
	text.Shown("SIGNED BY", func(c copyRow) any { return signerWord(c.Signer) }),
	text.Field("signer", func(c copyRow) any { return c.SignerID }),
	text.Field("signer_trust", func(c copyRow) any { return c.SignerTrust }),
	text.Field("pinned_for_principal", func(c copyRow) any { return c.PinnedForPrincipal }),
	text.Field("resource_url", func(c copyRow) any { return c.ResourceURL }).Under("RESOURCE"),
	text.Field("event_id", func(c copyRow) any { return c.EventID }),
	text.Field("copy_id", func(c copyRow) any { return c.CopyID }).Under("COPY"),
	text.Field("state", func(c copyRow) any { return c.State }).Under("STATE"),
	text.Field("acquired_at_utc", func(c copyRow) any { return c.AcquiredAt }).Under("ACQUIRED"),
	text.Field("deadline_utc", func(c copyRow) any { return c.Deadline }).Under("DEADLINE"),
	text.Field("ended_at_utc", func(c copyRow) any { return c.EndedAt }).Under("ENDED"),
	text.Field("seconds_over", func(c copyRow) any { return c.SecondsOver }),
	text.Shown("OVER", func(c copyRow) any { return text.ShortExtent(c.SecondsOver, c.EndedAt == nil) }),
	text.Field("seconds_overdue", func(c copyRow) any { return c.SecondsOverdue }),
	text.Shown("OVERDUE", func(c copyRow) any { return text.ShortExtent(c.SecondsOverdue, false) }),
	text.Field("snapshot_id", func(c copyRow) any { return c.SnapshotID }),
	text.Field("snapshot_at_utc", func(c copyRow) any { return c.SnapshotAt }),
	text.Field("trust", func(c copyRow) any { return c.Trust }),
	text.Field("fell_back", func(c copyRow) any { return c.FellBack }),
	text.Field("forked", func(c copyRow) any { return c.Forked }),
}
