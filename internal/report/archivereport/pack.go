package archivereport

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/pack"

	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// Pack says what the pack in dir holds, and what it leaves out.
func Pack(w io.Writer, dir string, p *pack.Pack) {
	fmt.Fprintf(w, "packed %s of %s of %s; open %s\n", report.Count(p.Bundles, "bundle"), report.Count(p.Agreements, "agreement"),
		report.Plain(p.PrincipalID), report.Plain(filepath.Join(dir, "index.html")))
	if p.Forks > 0 {
		fmt.Fprintf(w, "  forks and rollbacks: %s, with %s left out\n", report.Number(p.Forks), report.Count(p.Withheld, "side"))
	}
	fmt.Fprintf(w, "  its SHA256SUMS is %s; give that to the reader by another way than the pack\n", p.SumsDigest)
	if p.Trust == types.TrustNotChecked {
		fmt.Fprintln(w, "  trust was not looked at, so no bundle was verified, and the pack has no reports and no trust file")
		return
	}
	fmt.Fprintf(w, "  left out for lack of trust: %s\n", report.Count(p.Untrusted, "agreement"))
	if p.Fallbacks > 0 {
		fmt.Fprintf(w, "  by an older snapshot, since the trust file refuses the newest: %s\n", report.Count(p.Fallbacks, "agreement"))
	}
	fmt.Fprintf(w, "  its trust.json is %s; keep that, since the reader is told to confirm it with the publisher\n", p.TrustDigest)
}

// PackCSV writes a row for each snapshot, also for one that is left out.
func PackCSV(w io.Writer, p *pack.Pack) error {
	out := report.NewCSV(w, "principal_id", "origin", "service_id", "agreement_id", "snapshot_id", "snapshot_at_utc",
		"counts", "left_out", "refused", "forks", "rollbacks", "bundle", "stamp", "report", "earlier_proof")
	for _, s := range p.Snapshots {
		out.Row(p.PrincipalID, s.Origin, s.ServiceID, s.AgreementID, s.SnapshotID, s.SnapshotAt,
			s.Counts, s.LeftOut, s.Doubts.Refused, s.Doubts.Forks, s.Doubts.Rollbacks, s.Bundle, s.Stamp, s.Report, s.EarlierProof)
	}
	return out.Flush()
}
