package archive

import (
	"context"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ingest"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/tsa"
	"github.com/odexaevidence/odexa-evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Stamp has one token cover the snapshots that have no stamp which roots trusts,
// up to a million of them. With none it asks nobody. After damage it stamps those
// that it can, and returns the result with the error.
func (a *Archive) Stamp(ctx context.Context, authority stamp.Authority, roots *trust.Roots) (*types.Stamped, error) {
	return a.StampAfter(ctx, authority, roots, 0)
}

// StampAfter is [Archive.Stamp] for a caller who knows that the first so many imports have a trusted stamp.
func (a *Archive) StampAfter(
	ctx context.Context, authority stamp.Authority, roots *trust.Roots, imports int,
) (*types.Stamped, error) {
	switch {
	case roots == nil:
		return nil, errNoRoots
	case !a.writable:
		return nil, errReadOnly
	case !roots.HasTimestampAuthority():
		return nil, tsa.ErrNonePinned
	}
	rows, err := a.read(ctx)
	if err != nil {
		return nil, err
	}
	anchors := derive.Anchors(roots)
	unstamped, err := stamps.FindUnstamped(rows, anchors, int64(imports))
	if err != nil {
		return nil, err
	}
	leaves := unstamped.Leaves()
	result := &types.Stamped{Stamped: len(leaves), Already: unstamped.Already, Left: unstamped.Left}
	if len(leaves) == 0 {
		return result, storage.AsError(unstamped.Damage)
	}
	batch, err := tsa.StampBatch(ctx, tsa.Authority(authority), anchors, leaves)
	if err != nil {
		return nil, err
	}
	if err := batch.CheckDate(unstamped.Latest); err != nil {
		return nil, fmt.Errorf("%w; nothing was stamped", err)
	}
	outcome, err := a.writer().Write(ctx, storage.WriteOptions{}, func(t *ingest.Tx) error {
		for link, one := range unstamped.Stamps(batch.Token) {
			if _, _, err := t.StoreStamp(link, one); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	result.At, result.Authority, result.Upgraded = batch.At.Std(), batch.Authority, outcome.Upgraded
	return result, storage.AsError(unstamped.Damage)
}
