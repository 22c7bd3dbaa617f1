package check

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// checkLedger requires that the archive has the stamps that its ledger counts: now, and as of each
// head that was given. A repair may have posted a loss since, and that head must still show it.
func (k *Checker) checkLedger() error {
	k.note(k.Ledger.Faults())
	var checked int64 // by an earlier check
	if k.isOnlyRecent() {
		checked = k.since.Posting
	}
	lacks, err := k.Ledger.LacksStamps(k.Rows, k.Ledger.Last().Number, checked)
	if lacks {
		k.note(storage.Damage(stamps.HintLost, "the archive has fewer stamps than its ledger counts"))
	}
	for head, posting := range k.passed {
		if lacks || err != nil {
			break
		}
		if lacks, err = k.Ledger.LacksStamps(k.Rows, posting, max(checked, posting)); lacks {
			k.note(history.HeadNotInChain(head))
		}
	}
	return err
}

// checkShipments verifies the records that this check covers, and says where the chains stand.
func (k *Checker) checkShipments() error {
	k.note(k.Shipments.Damage)
	if len(k.Shipments.All) == 0 {
		return nil
	}
	report := &types.ShipmentReport{Recorded: len(k.Shipments.All), Chains: k.Shipments.Chains()}
	k.report.Shipments = report
	posted, files := k.Ledger.Claims(storage.ShipmentPosting, k.Ledger.Last().Number), blobs.New(k.Rows)
	for _, r := range k.Shipments.All {
		if !k.covers(r, posted[r.Digest]) {
			continue
		}
		report.Verified++
		faults, err := storage.Split(k.Shipments.Verify(r, files))
		if err != nil {
			return err
		}
		if len(faults) > 0 && !slices.Contains(k.report.Faults, faults[0]) {
			k.note(faults)
		}
	}
	var err error
	report.Outstanding, err = k.Shipments.Outstanding()
	for i, outstanding := range report.Outstanding {
		of := storage.Agreement{
			Origin: outstanding.Origin, ServiceID: outstanding.ServiceID, AgreementID: outstanding.AgreementID,
		}
		report.Outstanding[i].Flagged = k.options.MaxAge != 0 && time.Since(outstanding.Since) > k.options.MaxAge &&
			!k.Known.Closes(of, types.OutstandingKind, types.Extent{Since: outstanding.Since})
	}
	return err
}

// covers reports whether a shipment's record is to be verified. The parts share them out by their rows' ids.
func (k *Checker) covers(r *shipments.Recorded, posting storage.Posting) bool {
	isRecent := k.since != nil && (posting.Number == 0 || posting.Number > k.since.Posting)
	parts := int64(k.options.Parts)
	return !k.report.Partial || isRecent || parts > 0 && (r.Row.ID-1)%parts+1 == int64(k.options.Part)
}
