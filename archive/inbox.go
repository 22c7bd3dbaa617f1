package archive

import (
	"context"
	"errors"
	"io"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/inbox"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// ImportInbox imports the bundles, with their stamps, and the shipments in a folder and its
// subfolders, or under s3://BUCKET/PREFIX. An empty inbox is no error.
func (a *Archive) ImportInbox(
	ctx context.Context, name string, roots *trust.Roots, options types.ImportOptions, results types.InboxResults,
) error {
	if roots == nil {
		return errNoRoots
	}
	finder := inbox.Finder{PassedOver: results.PassedOver}
	if finder.PassedOver == nil {
		finder.PassedOver = func(string, string) {}
	}
	defer finder.Close()
	finder.Add(ctx, name)
	var files []types.InboxFile
	for _, file := range finder.Files {
		if errors.Is(file.Err, inbox.ErrEmpty) {
			continue
		}
		isShipment := file.Err == nil && shipment.IsName(file.Name)
		incoming := file.Incoming(ctx, roots.HasTimestampAuthority() && !isShipment)
		files = append(files, types.InboxFile{Name: file.Name, IsShipment: isShipment, Incoming: incoming})
	}
	return a.ImportFiles(ctx, files, roots, options, results)
}

// ImportFiles is [Archive.Import] for the bundles, and then [Archive.ImportShipments] for the shipments.
func (a *Archive) ImportFiles(
	ctx context.Context, files []types.InboxFile, roots *trust.Roots, options types.ImportOptions,
	results types.InboxResults,
) error {
	names, bundles := among(files, false)
	err := a.Import(ctx, bundles, roots, options, func(i int, imported *types.Imported, err error) error {
		if results.Invalid != nil && wire.IsVerdict(err) {
			if id := snapshotOf(bundles[i]); id != "" {
				results.Invalid(names[i], id)
			}
		}
		return results.Bundle(names[i], imported, err)
	})
	if err != nil {
		return err
	}
	names, shipments := among(files, true)
	if len(shipments) == 0 {
		return nil
	}
	return a.ImportShipments(ctx, shipments, roots, options, types.ShipmentResults{
		Snapshot: func(i int, shipped verify.Shipped, imported *types.Imported, err error) error {
			if results.Snapshot == nil {
				return nil
			}
			return results.Snapshot(names[i], shipped, imported, err)
		},
		Shipment: func(i int, imported *types.ImportedShipment, err error) error {
			return results.Shipment(names[i], imported, err)
		},
	})
}

// snapshotOf opens a bundle again, and returns the id that it claims, or "".
func snapshotOf(bundle types.Incoming) string {
	src, _, err := bundle.Open()
	if err != nil {
		return ""
	}
	if closer, ok := src.(io.Closer); ok {
		defer closer.Close()
	}
	manifest, err := verifier.ReadManifest(src)
	if err != nil {
		return ""
	}
	return manifest.Digest.String()
}

// among returns the shipments, or else the bundles.
func among(files []types.InboxFile, shipments bool) (names []string, incoming []types.Incoming) {
	for _, file := range files {
		if file.IsShipment == shipments {
			names, incoming = append(names, file.Name), append(incoming, file.Incoming)
		}
	}
	return names, incoming
}
