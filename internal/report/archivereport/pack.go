package archivereport

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/pack"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// Pack says what the pack in dir holds, and what it leaves out.
func Pack(w io.Writer, dir string, p *pack.Pack) {
	fmt.Fprintf(w, "packed %s of %s of %s; open %s\n", text.Count(p.Bundles, "bundle"),
		text.Count(p.Agreements, "agreement"),
		text.Plain(p.PrincipalID), text.Plain(filepath.Join(dir, "index.html")))
	if p.Forks > 0 {
		fmt.Fprintf(w, "  forks and rollbacks: %s, with %s left out\n",
			text.Number(p.Forks), text.Count(p.Withheld, "side"))
	}
	text.WriteLines(w, "  ", Discarded(types.Coverage{Discarded: p.Discarded}))
	fmt.Fprintf(w, "  its SHA256SUMS is %s; give that to the reader by another way than the pack\n", p.SumsDigest)
	if p.Trust == types.TrustNotChecked {
		fmt.Fprintln(w,
			"  trust was not looked at, so no bundle was verified, and the pack has no reports and no trust file")
		return
	}
	fmt.Fprintf(w, "  left out for lack of trust: %s\n", text.Count(p.Untrusted, "agreement"))
	if p.Fallbacks > 0 {
		fmt.Fprintf(w, "  by an older snapshot, since the trust file refuses the newest: %s\n",
			text.Count(p.Fallbacks, "agreement"))
	}
	fmt.Fprintf(w, "  its trust.json is %s; keep that, since the reader is told to confirm it with the publisher\n",
		p.TrustDigest)
}

// PackColumns is the table of `archive pack --csv`. It has each snapshot, also one that is left out.
func PackColumns(p *pack.Pack) []text.Column[pack.Snapshot] {
	type row = pack.Snapshot
	return []text.Column[row]{
		text.Field("principal_id", func(s row) any { return p.PrincipalID }),
		text.Field("origin", func(s row) any { return s.Origin }),
		text.Field("service_id", func(s row) any { return s.ServiceID }),
		text.Field("agreement_id", func(s row) any { return s.AgreementID }),
		text.Field("snapshot_id", func(s row) any { return s.SnapshotID }),
		text.Field("snapshot_at_utc", func(s row) any { return s.SnapshotAt }),
		text.Field("counts", func(s row) any { return s.Counts }),
		text.Field("left_out", func(s row) any { return s.LeftOut }),
		text.Field("refused", func(s row) any { return s.Doubts.Refused }),
		text.Field("forks", func(s row) any { return s.Doubts.Forks }),
		text.Field("rollbacks", func(s row) any { return s.Doubts.Rollbacks }),
		text.Field("bundle", func(s row) any { return s.Bundle }),
		text.Field("stamp", func(s row) any { return s.Stamp }),
		text.Field("report", func(s row) any { return s.Report }),
		text.Field("earlier_proof", func(s row) any { return s.EarlierProof }),
	}
}
