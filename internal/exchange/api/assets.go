package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// FetchAsset gets the record at one of an origin's asset paths, and verifies it.
func FetchAsset(ctx context.Context, client *http.Client, chain *rules.Chain, path string) (*wire.Signed[wire.Asset], error) {
	token, err := authority.Document(ctx, client, string(chain.Newest().Body.Origin)+path)
	if err != nil {
		return nil, err
	}
	if len(token)+len(`{"asset":""}`) >= wire.MaxLineBytes {
		return nil, fmt.Errorf("the asset's record has %d bytes, too many for a line of a bundle", len(token))
	}
	asset, err := wire.ParseSigned[wire.Asset](string(token))
	if err != nil {
		return nil, Distrust("asset", wire.Malformed(wire.KindAsset, err))
	}
	return asset, Distrust("asset", rules.CheckAsset(chain.Newest().Body.Origin, asset.Body),
		Authentic(chain, asset, rules.Scope{Resource: asset.Body.ResourceURL}))
}
