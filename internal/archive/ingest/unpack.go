package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/shipments"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// unpacking is the import of one shipment.
type unpacking struct {
	*Import
	*queued
	held    *holdings
	results types.ShipmentResults

	result *types.ImportedShipment // nil until the statement is accepted
	items  []shipments.Item
	// reading keeps the first commit, which may upgrade the archive, apart from the reading of bases.
	reading      sync.RWMutex
	hasCommitted bool
}

// errStoreFailed ends the reading of a shipment whose snapshots cannot be stored.
var errStoreFailed = errors.New("the shipment was not recorded")

// run returns as failure what is wrong with this shipment, and as err what ends the whole import.
func (u *unpacking) run(ctx context.Context) (failure, err error) {
	if err := u.held.refresh(ctx); err != nil {
		return err, nil
	}
	if has, err := u.hasAll(); err != nil {
		return err, nil
	} else if has {
		u.result = &types.ImportedShipment{Statement: shipment.Describe(u.statement), Already: true, Recorded: true}
		return u.conclude(true), nil
	}
	if failure := u.authorize(); failure != nil {
		return failure, nil
	}
	wasRecorded := u.held.recorded(u.statement.Digest) != nil
	u.result = &types.ImportedShipment{Statement: shipment.Describe(u.statement), Recorded: wasRecorded}
	u.held.isFresh = false
	if failure, err = u.takeSnapshots(ctx); failure != nil || err != nil {
		return failure, err
	}
	if len(u.reader.Faults) > 0 {
		return u.reader.Faults, nil
	}
	if failure := u.record(ctx); failure != nil {
		return failure, nil
	}
	if failure := u.held.refresh(ctx); failure != nil {
		return failure, nil
	}
	return u.conclude(wasRecorded), nil
}

// hasAll reports whether the shipment need not be read.
func (u *unpacking) hasAll() (bool, error) {
	recorded := u.held.recorded(u.statement.Digest)
	if recorded == nil || u.Options.Repair {
		return false, nil
	}
	return u.held.index.HasAll(recorded)
}

func (u *unpacking) authorize() error {
	if err := u.open(); err != nil {
		return err
	}
	if err := u.reader.Authorize(derive.Anchors(u.Roots)); err != nil {
		return err
	}
	return refuseFuture("shipment", u.statement.Body.ShippedAt)
}

// conclude says where the chain and the unexported agreements stand.
func (u *unpacking) conclude(wasRecorded bool) (err error) {
	u.result.MissingSequence = int64(u.held.index.MissingBefore(u.statement.Body))
	u.result.Outstanding = u.result.Unexported
	if wasRecorded {
		u.result.Outstanding, err = u.held.stillUnexported(u.statement.Body)
	}
	u.result.Outstanding = slices.DeleteFunc(slices.Clone(u.result.Outstanding), func(id string) bool {
		return u.known.IsDiscarded(storage.AgreementOf(u.statement.Body.Binding, wire.ID(id)))
	})
	return cmp.Or(err, u.markDecided())
}

func (u *unpacking) takeSnapshots(ctx context.Context) (failure, err error) {
	var stop error // from a caller, or the context
	commit := func() error {
		failure, stop = u.commitBatch(ctx)
		return cmp.Or(stop, failure)
	}
	readFailure := u.reader.Each(ctx, func(verifying context.Context, part *shipment.Part) func() error {
		next, item := u.verifyPart(verifying, part)
		return func() error {
			u.items = append(u.items, item)
			if isFull := u.add(next); isFull && ctx.Err() == nil {
				return commit()
			}
			return ctx.Err()
		}
	})
	if failure == nil && stop == nil && ctx.Err() == nil { // what was read before a failure is still kept
		commit()
	}
	if failure != nil {
		return fmt.Errorf("%w: %w", errStoreFailed, failure), stop
	}
	return readFailure, stop
}

func (u *unpacking) commitBatch(ctx context.Context) (failure, err error) {
	if u.hasCommitted || u.valid == 0 {
		return u.commit(ctx)
	}
	u.hasCommitted = true
	u.reading.Lock()
	defer u.reading.Unlock()
	failure, err = u.commit(ctx)
	if failure == nil && u.result.Upgraded {
		u.held.rows, failure = u.Writer.Backend.Read(ctx, storage.ReadOptions{})
	}
	return failure, err
}

// verifyPart is safe for concurrent use.
func (u *unpacking) verifyPart(ctx context.Context, part *shipment.Part) (*arrival, shipments.Item) {
	u.reading.RLock()
	defer u.reading.RUnlock()
	shipped := part.Describe()
	next := &arrival{tell: func(imported *types.Imported, err error) error { return u.tell(shipped, imported, err) }}
	item := shipments.Item{Line: part.Line, Agreement: part.Agreement}
	if len(part.Faults) == 0 && u.known.IsDiscarded(storage.AgreementOf(u.statement.Body.Binding, part.Agreement)) {
		item.Mask()
		next.err = errDiscarded
		return next, item
	}
	next.err = part.Explain(u.assemble(ctx, next, part))
	if next.err == nil {
		item.Held, item.AtRest = true, next.snapshot.AtRest
	} else {
		item.AtRest = u.isHeldAtRest(ctx, part.Snapshot)
	}
	return next, item
}

// assemble puts a snapshot together with its base, and verifies it.
func (u *unpacking) assemble(ctx context.Context, a *arrival, part *shipment.Part) error {
	if len(part.Faults) > 0 {
		return part.Faults
	}
	if part.BaseID == nil {
		return u.verify(ctx, a, part.Source(nil), u.Options.Verify)
	}
	base, err := u.findBase(*part.BaseID)
	if err != nil {
		return err
	}
	if faults := part.CheckBase(base.Body); len(faults) > 0 {
		return faults
	}
	if err := u.verify(ctx, a, part.Source(storedBase{base}), u.Options.Verify); err != nil {
		return explainDamage(err, base.Digest)
	}
	a.snapshot.base = base
	return nil
}

func (u *unpacking) findBase(id wire.Digest) (*blobs.Snapshot, error) {
	if rows := u.held.rows; rows != nil {
		base, err := blobs.New(rows).Snapshot(id)
		if !wire.IsVerdict(err) {
			return base, err
		}
		if entry, failure := rows.Entry(id); failure != nil || entry.Exists() {
			return nil, cmp.Or(failure, explainDamage(err, id))
		}
	}
	return nil, fmt.Errorf("%w, snapshot %s, which the archive lacks; import the earlier shipment or the base as a "+
		"bundle, and then this shipment again, or ask the provider for a new chain", verify.ErrNeedsBase, id)
}

// explainDamage says that the archive is at fault, if it is, and not the provider.
func explainDamage(err error, base wire.Digest) error {
	faults, _ := storage.Split(err)
	if !slices.ContainsFunc(faults, func(fault wire.Fault) bool { return fault.Code == storage.Damaged }) {
		return err
	}
	const hint = "import a good copy of the base, or the shipments before this one with --repair, and then this one again"
	return storage.Damage(hint, "the archive's copy of the base, snapshot %s, is missing or changed", base)
}

// isHeldAtRest looks at a snapshot that could not be taken, in case it has come another way.
func (u *unpacking) isHeldAtRest(ctx context.Context, id wire.Digest) bool {
	return u.held.rows != nil && derive.IsAtRest(ctx, blobs.New(u.held.rows), id)
}

// storedBase is a [shipment.Base].
type storedBase struct{ *blobs.Snapshot }

func (b storedBase) Manifest() *wire.Manifest          { return b.Body }
func (b storedBase) CanExtend(listed wire.Listed) bool { return b.HasRow(listed) }

// tell counts a snapshot's result, and passes it on.
func (u *unpacking) tell(shipped verify.Shipped, imported *types.Imported, err error) error {
	switch r := u.result; {
	case wire.IsVerdict(err):
		r.Refused++
	case err != nil:
		r.Unchecked++
	case imported.Discarded:
		r.Discarded++
	default:
		r.Stored++
		if imported.Added {
			r.Added++
		}
		r.Created, r.Upgraded = r.Created || imported.Created, r.Upgraded || imported.Upgraded
		r.Repaired = r.Repaired || imported.Repaired
	}
	if u.results.Snapshot == nil {
		return nil
	}
	return u.results.Snapshot(u.place, shipped, imported, err)
}

func (u *unpacking) record(ctx context.Context) error {
	record := &shipments.Record{Statement: u.statement, Authority: u.reader.Authority.Bytes, Items: u.items}
	var repaired bool
	outcome, err := u.write(ctx, storage.WriteOptions{}, func(t *Tx) (err error) {
		_, repaired, err = t.StoreShipment(record)
		return err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", errStoreFailed, err)
	}
	r := u.result
	r.Recorded = true
	r.Created, r.Upgraded = r.Created || outcome.Created, r.Upgraded || outcome.Upgraded
	r.Repaired = r.Repaired || repaired || outcome.Repaired
	return nil
}
