package check

import (
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ledger"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Head requires that an archive still has the imports, stamps, renewals and shipments that a head
// commits to. A hole needs a decision. It verifies no snapshot, and returns the number of those imports.
func Head(rows storage.Reader, head wire.Digest, known *cases.Book) (imports int64, err error) {
	inspection, err := rows.Inspect(storage.Quick)
	if err != nil {
		return 0, err
	}
	postings, err := ledger.Read(rows)
	if err != nil {
		return 0, err
	}
	at, isHeld, err := history.FindHead(rows, postings, head)
	if err == nil && isHeld {
		_, isHeld, err = storage.End(rows)
	}
	if err == nil && isHeld {
		var lacks bool
		lacks, err = postings.LacksStamps(rows, at.Posting, 0)
		isHeld = !lacks
	}
	switch {
	case err != nil:
		return 0, err
	case !isHeld:
		return 0, storage.Capped(history.HeadNotInChain(head), rows.Damage(), inspection.Faults)
	case inspection.WritesLost:
		return 0, storage.Capped(rows.Damage(), inspection.Faults)
	}
	renewals, err := stamps.NewIndex(rows, nil).Renewals()
	if err != nil {
		return 0, err
	}
	holes, err := known.Holes(rows)
	if err != nil {
		return 0, err
	}
	return at.Number, storage.AsError(renewals.Damage, holes.Damage)
}
