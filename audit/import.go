package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// importInbox raises no alarm for a fork or for what a shipment lacks: those are cases, and so outlast the inbox.
// It is not given the kept records, since a snapshot that omits one is the proof of that.
func (n *night) importInbox(ctx context.Context) error {
	run := &importing{night: n}
	options := types.ImportOptions{Verify: verify.Options{Batch: verify.NewBatch()}, Decisions: n.Decisions}
	err := n.db.ImportInbox(ctx, n.Inbox, n.roots, options, types.InboxResults{
		Invalid: func(name, snapshotID string) { n.invalid[name] = snapshotID },
		Bundle:  run.bundle, Snapshot: run.snapshot, Shipment: run.shipment, PassedOver: run.passOver,
	})
	switch {
	case run.passedOver == 1:
		n.warn("passed over %s", run.firstPassedOver)
	case run.passedOver > 1:
		n.warn("passed over %s in the inbox, such as %s", text.Count(run.passedOver, "name"), run.firstPassedOver)
	}
	if run.repaired {
		n.warn("the import met damaged or outdated rows, and repaired what it could; run `archive check`")
	}
	return err
}

// excuse takes back the refusal of each file whose snapshot the archive has, with a decided loss of trust.
// An inbox that keeps its files would otherwise fail every night after a withdrawal, whatever was decided.
func (n *night) excuse(excused map[string]bool) {
	r := &n.result
	before := len(r.Failures)
	r.Failures = slices.DeleteFunc(r.Failures, func(f Failure) bool {
		return f.Step == Importing && excused[n.invalid[f.Name]]
	})
	r.Imported.Refused -= before - len(r.Failures)
	r.Imported.Already += before - len(r.Failures)
}

// importing takes the results of an import.
type importing struct {
	*night
	repaired        bool
	passedOver      int
	firstPassedOver string
}

func (i *importing) bundle(name string, imported *types.Imported, err error) error {
	counts := &i.result.Imported
	switch {
	case err != nil:
		if name != i.Inbox {
			counts.Refused++
		}
		i.fail(Importing, name, err)
		return nil
	case imported.Discarded:
		counts.Discarded++
	case imported.Added:
		counts.Added++
	default:
		counts.Already++
	}
	i.noteWrite(imported.Repaired, imported.Upgraded)
	if imported.Uncompared > 0 {
		i.fail(Importing, name, storage.Damage(storage.HintEachSnapshot,
			"damage keeps it from being compared with %s", text.Count(imported.Uncompared, "snapshot")))
	}
	return nil
}

func (i *importing) snapshot(name string, shipped verify.Shipped, imported *types.Imported, err error) error {
	switch {
	case errors.Is(err, verify.ErrNeedsBase):
		i.result.Imported.NeedBase++
		return nil
	case err != nil:
		name = fmt.Sprintf("%s (agreement %q)", name, shipped.AgreementID)
		if wire.IsVerdict(err) {
			i.invalid[name] = shipped.SnapshotID
		}
	}
	return i.bundle(name, imported, err)
}

func (i *importing) shipment(name string, imported *types.ImportedShipment, err error) error {
	switch {
	case err != nil:
		i.fail(Importing, name, err)
	case imported.Already:
		i.result.Imported.KnownShipments++
	case imported.Recorded:
		i.result.Imported.Shipments++
	}
	if imported != nil {
		i.noteWrite(imported.Repaired, imported.Upgraded)
	}
	return nil
}

func (i *importing) noteWrite(repaired, upgraded bool) {
	i.repaired = i.repaired || repaired
	i.result.Upgraded = i.result.Upgraded || upgraded
}

func (i *importing) passOver(name, reason string) {
	if i.passedOver++; i.passedOver == 1 {
		i.firstPassedOver = name + ": " + reason
	}
}
