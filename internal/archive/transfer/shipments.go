package transfer

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ingest"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// takeShipments hands on the records that the other archive lacks, oldest first. It comes
// after the snapshots, since a record notes those that are lacking.
func (t *transfer) takeShipments() error {
	source := t.source.checker.Shipments
	t.result.Damage = append(t.result.Damage, source.Damage...)
	t.result.Vanished = t.result.Vanished || len(source.Damage) > 0
	if len(source.All) == 0 {
		return nil
	}
	if _, err := t.readTarget(); err != nil {
		return err
	}
	there, err := shipments.Read(t.target, nil)
	if err != nil {
		return err
	}
	for _, r := range slices.Backward(source.All) {
		if recorded := there.Find(r.Digest); recorded != nil && recorded.IsWhole() && !recorded.HasLacked() {
			continue
		}
		record, err := r.Load(t.source.files)
		faults, err := storage.Split(err)
		if err != nil {
			return err
		}
		if len(faults) == 0 && !t.source.keepUntrusted && there.Find(r.Digest) == nil {
			faults = r.Refusal
		}
		if len(faults) > 0 {
			t.leaveShipment(r.Digest, faults)
		} else if err := t.storeShipment(record); err != nil {
			return err
		}
	}
	return nil
}

func (t *transfer) leaveShipment(id wire.Digest, faults wire.Faults) {
	left := types.LeftShipment{ShipmentID: id.String(), Status: statusOf(faults), Faults: faults}
	t.result.LeftShipments = append(t.result.LeftShipments, left)
}

func (t *transfer) storeShipment(record *shipments.Record) error {
	t.mask(record)
	var isNew, repaired bool
	outcome, err := t.writer.Write(t.ctx, storage.WriteOptions{}, func(tx *ingest.Tx) (err error) {
		isNew, repaired, err = tx.StoreShipment(record)
		return err
	})
	if isNew {
		t.result.Shipments++
	}
	t.result.Repaired = t.result.Repaired || repaired || outcome.Repaired
	t.result.Upgraded = t.result.Upgraded || outcome.Upgraded
	return err
}

// takeLedger gives the other archive the head of this one, if it now holds the same.
func (t *transfer) takeLedger() error {
	end, err := t.readTarget()
	if err != nil {
		return err
	}
	postings := t.source.checker.Ledger
	if end != t.sourceEnd || !t.result.Complete() {
		postings = nil
	}
	hasGained := t.result.Added+t.result.Discarded+t.result.Stamps+t.result.Renewals+t.result.Shipments > 0
	outcome, err := t.writer.Write(t.ctx, storage.WriteOptions{}, func(tx *ingest.Tx) error {
		return tx.Follow(postings, hasGained)
	})
	t.result.Upgraded = t.result.Upgraded || outcome.Upgraded
	return err
}

// isAwaitedAtRest reports whether a snapshot is at rest, if the other archive recorded a shipment without it.
func (t *transfer) isAwaitedAtRest(id wire.Digest) (bool, error) {
	notes, err := t.target.Shipped(id)
	return len(notes) > 0 && derive.IsAtRest(t.ctx, t.source.files, id), err
}
