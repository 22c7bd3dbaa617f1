package archive

import (
	"context"
	"errors"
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
	rows, err := a.readToStamp(ctx, roots)
	if err != nil {
		return nil, err
	}
	anchors := derive.Anchors(roots)
	unstamped, err := stamps.FindUnstamped(rows, anchors, int64(imports))
	if err != nil {
		return nil, err
	}
	uncovered, err := a.uncovered(rows)
	if err != nil {
		return nil, err
	}
	unstamped.Damage = append(unstamped.Damage, uncovered...)
	leaves := unstamped.Leaves()
	result := &types.Stamped{
		Stamped: len(leaves), Already: unstamped.Already, Left: unstamped.Left,
		Discarded: unstamped.Discarded,
	}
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

// Renew has one token cover every chain of tokens in the archive, so that each stamp keeps its date if the key of its
// authority is stolen later. It costs for each old token, and not for each snapshot. With no stamp it asks nobody.
// After damage it renews those that it can, and returns the result with the error.
func (a *Archive) Renew(ctx context.Context, authority stamp.Authority, roots *trust.Roots) (*types.Renewed, error) {
	rows, err := a.readToStamp(ctx, roots)
	if err != nil {
		return nil, err
	}
	anchors := derive.Anchors(roots)
	unrenewed, err := stamps.FindUnrenewed(rows, anchors)
	if err != nil {
		return nil, err
	}
	result := &types.Renewed{Chains: len(unrenewed.Leaves), Left: unrenewed.Left}
	if unrenewed.Reason != nil {
		result.Reason = unrenewed.Reason.Error()
	}
	if result.Chains == 0 {
		return result, storage.AsError(unrenewed.Damage)
	}
	batch, err := tsa.StampBatch(ctx, tsa.Authority(authority), anchors, unrenewed.Leaves)
	if err != nil {
		return nil, err
	}
	if !batch.Tree.RenewedBy(batch.Token) {
		return nil, errors.New("the authority's token is not DER throughout, as a renewal must be; use another authority")
	}
	latest, err := unrenewed.LatestDatedBy(batch.At)
	if err != nil {
		return nil, err
	}
	if err := batch.CheckDate(latest); err != nil {
		return nil, fmt.Errorf("%w; nothing was renewed", err)
	}
	outcome, err := a.writer().Write(ctx, storage.WriteOptions{}, func(t *ingest.Tx) error {
		return t.StoreRenewal(unrenewed.Renewal(batch.Token))
	})
	if err != nil {
		return nil, err
	}
	result.At, result.Authority, result.Upgraded = batch.At.Std(), batch.Authority, outcome.Upgraded
	return result, storage.AsError(unrenewed.Damage)
}

func (a *Archive) readToStamp(ctx context.Context, roots *trust.Roots) (storage.Reader, error) {
	switch {
	case roots == nil:
		return nil, errNoRoots
	case !a.writable:
		return nil, errReadOnly
	case !roots.HasTimestampAuthority():
		return nil, tsa.ErrNonePinned
	}
	return a.read(ctx)
}
