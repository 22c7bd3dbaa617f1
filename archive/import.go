package archive

import (
	"context"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ingest"
	"github.com/odexaevidence/odexa-evidence/internal/archive/review"
	"github.com/odexaevidence/odexa-evidence/internal/archive/transfer"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Import verifies bundles against roots, and stores the very bytes that it verified: each
// wholly or not at all. A snapshot that is already there and intact changes nothing; one
// that is there but damaged is repaired. A fork or a rollback is no error. A snapshot of a
// discarded agreement is skipped, and its result has nothing but Discarded.
//
// It commits in batches and in order. It calls each, in that order, once a bundle is
// stored or refused, and stops at its error. The error that each is given for a bad bundle
// is a [verify.Faults]. A bundle for which each was not called is not stored, unless each
// itself failed.
//
// Once it has added to an archive of an earlier release, it brings the recorded figures up to date.
func (a *Archive) Import(
	ctx context.Context, bundles []types.Incoming, roots *trust.Roots, options types.ImportOptions,
	each func(i int, imported *types.Imported, err error) error,
) error {
	return a.ingest(ctx, roots, options, func(run *ingest.Import) error { return run.Bundles(ctx, bundles, each) })
}

// ImportShipments imports shipments in the order of their sequence, so give it all that are at hand,
// after any bundles. Each snapshot is put together with its base in the archive, and is then taken as
// by [Archive.Import]. A shipment without a fault of its own is recorded. One that is recorded, and
// whose snapshots the archive all has, is not read again unless options ask for a repair.
//
// It opens a shipment twice unless its Size is 0, and uses no stamps.
func (a *Archive) ImportShipments(
	ctx context.Context, shipments []types.Incoming, roots *trust.Roots, options types.ImportOptions,
	results types.ShipmentResults,
) error {
	if roots == nil {
		return errNoRoots
	}
	return a.ingest(ctx, roots, options, func(run *ingest.Import) error { return run.Shipments(ctx, shipments, results) })
}

func (a *Archive) ingest(
	ctx context.Context, roots *trust.Roots, options types.ImportOptions, take func(*ingest.Import) error,
) error {
	if !a.writable {
		return errReadOnly
	}
	options.Decisions = a.decided(options.Decisions)
	run := &ingest.Import{Writer: a.writer(), Roots: roots, Options: options}
	if err := take(run); err != nil || !run.NeedsReview {
		return err
	}
	return review.Run(ctx, a.writer(), roots, options.Decisions)
}

// Copy verifies and adds to another archive what it lacks of this one, in this
// one's order, so that a new archive ends with the same head. It carries on after
// damage. After an error the other archive has some of the snapshots, each whole.
//
// Of a discarded agreement it takes only the links and stamps, unless [Archive.Disposals] would now refuse that.
func (a *Archive) Copy(
	ctx context.Context, to *Archive, roots *trust.Roots, options types.CopyOptions,
) (*types.Copied, error) {
	options.Decisions = a.decided(options.Decisions)
	for _, id := range options.Known { // an acknowledged fork is no open case
		known := types.Decision{As: types.Acknowledged, SnapshotID: id}
		options.Decisions = append(slices.Clip(options.Decisions), known)
	}
	checker, err := a.checker(ctx, roots, types.CheckOptions{
		ReferenceCrypto: options.ReferenceCrypto, Known: options.Known, Decisions: options.Decisions,
	})
	if err != nil {
		return nil, err
	}
	if _, err := to.Create(ctx); err != nil {
		return nil, err
	}
	return transfer.Run(ctx, checker, to.writer(), options)
}
