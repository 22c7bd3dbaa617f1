package verify

import (
	"context"
	"errors"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Statement is what a provider signed of a shipment: its ShipmentID, Origin, ServiceID, Sequence,
// PreviousID, ShippedAt, the number of its Snapshots, and the agreements left Unexported.
type Statement = shipment.Statement

// Shipped names one snapshot of a shipment: its Folder in the file, SnapshotID, AgreementID and any BaseID.
type Shipped = shipment.Shipped

// ErrNeedsBase is the result of a snapshot that goes on from an earlier one, which is not at hand.
// It is no fault, and no success.
var ErrNeedsBase = errors.New("it holds only what is new since its base")

// Shipment reads src once, and verifies what it can of a shipment without an archive. It calls each
// for every snapshot, in order, with what [Bundle] gives or with [ErrNeedsBase], and stops at its
// error. Only an archive can tell whether the chain is unbroken. Options.Stamps is not used.
//
// The statement is nil if it has a fault, and each is then not called. Otherwise a [Faults]
// error is of the file as a whole. The faults of a snapshot go to each alone.
func Shipment(
	ctx context.Context, src Source, roots *trust.Roots, options Options, each func(Shipped, *Evidence, error) error,
) (*Statement, error) {
	if roots == nil {
		return nil, errNoRoots
	}
	options.Stamps = nil
	if options.Batch == nil {
		options.Batch = NewBatch()
	}
	config, err := options.config(ctx, roots)
	if err != nil {
		return nil, err
	}
	reader, err := shipment.Open(src)
	if err != nil {
		return nil, err
	}
	if err := reader.Authorize(config.Anchors); err != nil {
		return nil, err
	}
	err = reader.Each(ctx, func(ctx context.Context, part *shipment.Part) func() error {
		evidence, err := checkAlone(ctx, reader, part, config)
		err = part.Explain(err)
		return func() error { return each(part.Describe(), evidence, err) }
	})
	if err == nil && len(reader.Faults) > 0 {
		err = reader.Faults
	}
	return new(shipment.Describe(reader.Statement)), err
}

func checkAlone(ctx context.Context, reader *shipment.Reader, part *shipment.Part, config verifier.Config) (*Evidence, error) {
	switch {
	case len(part.Faults) > 0:
		return nil, part.Faults
	case part.BaseID == nil:
		return run(ctx, part.Source(nil), config)
	}
	if faults := verifier.CheckManifestAlone(part.Manifest, reader.Authority, config); len(faults) > 0 {
		return nil, faults
	}
	if err := part.CheckEntries(); err != nil {
		return nil, err
	}
	return nil, ErrNeedsBase
}
