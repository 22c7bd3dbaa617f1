package archive

import (
	"context"
	"io"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Export writes a snapshot as a bundle, and returns its earliest stamp. id may be shortened
// to a unique prefix. Every file is compared with its digest, but no signature is checked,
// so that evidence which is no longer trusted can still be handed over.
//
// If the bundle is whole but a stamp may be lost, it returns the result with the error.
// Without a result, discard the output.
func (a *Archive) Export(
	ctx context.Context, id string, w io.Writer, options types.ExportOptions,
) (*types.Exported, error) {
	pair, damage := a.lookUp(ctx, id, options)
	if pair == nil {
		return nil, damage
	}
	tell := progress.Of(ctx)
	tell(blobs.Size(pair.Snapshot.Body), 0)
	if err := pair.Snapshot.Export(w, func(listed wire.Listed) { tell(0, int64(listed.Bytes)) }); err != nil {
		return nil, err
	}
	return &pair.Result, damage
}

// Evidence verifies a snapshot against roots, with its earliest trusted stamp
// unless options has stamps of its own.
func (a *Archive) Evidence(
	ctx context.Context, id string, roots *trust.Roots, options verify.Options,
) (*verify.Evidence, error) {
	readsStamp := options.Stamps == nil && roots != nil && roots.HasTimestampAuthority()
	pair, err := a.lookUp(ctx, id, types.ExportOptions{Roots: roots})
	if pair == nil || err != nil && readsStamp {
		return nil, err
	}
	if readsStamp && pair.Result.Stamp != nil {
		options.Stamps = verify.StampsOf(pair.Result.Stamp)
	}
	return verify.Bundle(ctx, pair.Snapshot.Source(), roots, options)
}

// lookUp finds a snapshot with its stamp. It returns the pair with an error if only a stamp may be lost.
func (a *Archive) lookUp(ctx context.Context, prefix string, options types.ExportOptions) (*stamps.Pair, error) {
	rows, err := a.read(ctx)
	if err != nil {
		return nil, err
	}
	entry, err := history.FindSnapshot(rows, a.backend.Name(), prefix)
	if err != nil {
		return nil, err
	}
	if entry.IsHole() {
		return nil, a.explainHole(entry.Snapshot)
	}
	index := stamps.NewIndex(rows, derive.Anchors(options.Roots))
	pair, damage := index.Pair(blobs.New(rows), entry.Link, false)
	if pair != nil && options.Replaces != "" {
		if err := index.KeepEarlier(pair, options.Replaces); err != nil {
			return nil, err
		}
	}
	if damage != nil || entry.Exists() {
		return pair, damage
	}
	// Stamps are found by the number of the import, which is lost.
	last, err := rows.LastID(storage.Stamps)
	if last > 0 {
		err = entry.Faults()
	}
	return pair, err
}
