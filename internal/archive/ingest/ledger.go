package ingest

import (
	"github.com/odexaevidence/odexa-evidence/internal/archive/ledger"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// StoreShipment records a shipment, or puts back what is lost of its record.
func (t *Tx) StoreShipment(record *shipments.Record) (isNew, repaired bool, err error) {
	isNew, repaired, err = record.Store(t.rows, t.files)
	t.shipments[record.Statement.Digest] = true
	t.added = t.added || isNew
	t.repairs.Repaired = t.repairs.Repaired || repaired
	return isNew, repaired, err
}

// post is the last step of a write: it has the ledger cover the stamps, renewals and shipments that were stored.
func (t *Tx) post(outcome *storage.Outcome) error {
	repairing := t.repairs.Thorough || t.repairs.Repaired || outcome.Repaired
	if !t.added && !repairing && len(t.shipments) == 0 {
		return nil
	}
	w, err := ledger.NewWriter(t.rows)
	if err != nil {
		return err
	}
	if repairing {
		if err := w.Repair(); err != nil {
			return err
		}
		outcome.Repaired = outcome.Repaired || w.Changed
	}
	switch {
	case t.unposted:
		return nil
	case t.added && w.IsEmpty(): // an earlier format may have left stamps
		return w.PostAll()
	}
	if err := w.Post(storage.StampsPosting, t.tokens); err != nil {
		return err
	}
	if err := w.Post(storage.RenewalPosting, t.renewals); err != nil {
		return err
	}
	return w.Post(storage.ShipmentPosting, t.shipments)
}

// Follow ends a copy, whose writes were [Writer.Unposted]. The archive takes over the ledger of the
// one that was copied, and so its head, if it can. Otherwise it posts what it has gained. other is
// nil unless the two now hold the same.
func (t *Tx) Follow(other *ledger.Ledger, hasGained bool) error {
	w, err := ledger.NewWriter(t.rows)
	if err != nil {
		return err
	}
	followed := false
	if other != nil {
		followed, err = w.Follow(other)
	}
	if err == nil && !followed && (hasGained || !w.IsEmpty()) {
		err = w.PostAll()
	}
	t.added = t.added || w.Changed
	return err
}
