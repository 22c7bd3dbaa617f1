package service

import (
	"context"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// maxNewAssets bounds how many assets one operation fetches from the origin.
const maxNewAssets = 4096

// assetClosure is verified assets, each after its dependencies, that together with those in the store leave no
// dependency missing.
type assetClosure = []*wire.Signed[wire.Asset]

// assetWalk fetches an asset's dependencies. They name each other by digest, so there is no cycle.
type assetWalk struct {
	ctx     context.Context
	service *Service
	chain   *rules.Chain
	visited map[wire.Digest]bool
	closure assetClosure
}

func (s *Service) walkAssets(ctx context.Context, chain *rules.Chain) *assetWalk {
	return &assetWalk{ctx: ctx, service: s, chain: chain, visited: map[wire.Digest]bool{}}
}

// missingAsset returns the refusal for an asset that cannot be fetched. It may be retried, as the origin may yet
// publish or repair the record.
func missingAsset(what any, cause error) error {
	return api.Postpone(wire.Faultf(wire.MissingAsset, "the origin publishes no valid asset %s: %v", what, cause))
}

func (s *Service) fetchCurrentAsset(ctx context.Context, chain *rules.Chain, resource wire.URL) (assetClosure, error) {
	asset, err := api.FetchAsset(ctx, s.watch.HTTP, chain, api.CurrentAssetPath(resource))
	if err != nil {
		return nil, missingAsset("for "+resource, err)
	}
	walk := s.walkAssets(ctx, chain)
	err = walk.add(asset)
	return walk.closure, err
}

func (s *Service) fetchAssets(ctx context.Context, chain *rules.Chain, digest wire.Digest) (assetClosure, error) {
	walk := s.walkAssets(ctx, chain)
	err := walk.need(digest)
	return walk.closure, err
}

func (w *assetWalk) need(digest wire.Digest) error {
	if w.visited[digest] {
		return nil
	}
	kept, err := w.service.db.Reader(w.ctx).HasAsset(digest)
	if kept || err != nil {
		return err
	}
	w.visited[digest] = true
	if len(w.visited) > maxNewAssets {
		return api.Refuse(wire.Faultf(wire.LimitExceeded,
			"the asset brings over %d dependencies that the service has not seen", maxNewAssets))
	}
	asset, err := api.FetchAsset(w.ctx, w.service.watch.HTTP, w.chain, api.AssetPath(digest))
	if err == nil && asset.Digest != digest {
		err = fmt.Errorf("the record under that name has the digest %s", asset.Digest)
	}
	if err != nil {
		return missingAsset(digest, err)
	}
	return w.add(asset)
}

func (w *assetWalk) add(asset *wire.Signed[wire.Asset]) error {
	for _, dependency := range asset.Body.Dependencies {
		if err := w.need(dependency); err != nil {
			return err
		}
	}
	w.closure = append(w.closure, asset)
	return nil
}

// insertAssets stores new assets, and moves the transaction's time up to the newest one stored. Every operation that
// names an asset calls it, so that a clock that steps back dates no row before an asset.
func (tx *transaction) insertAssets(closure assetClosure) error {
	newest, err := tx.NewestAsset()
	if err != nil {
		return err
	}
	tx.At = max(tx.At, newest)
	for _, asset := range closure {
		if err := tx.InsertAsset(asset); err != nil {
			return err
		}
		if err := tx.notFuture("asset", asset.Body.PublishedAt); err != nil {
			return err
		}
	}
	return nil
}
