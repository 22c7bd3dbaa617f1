package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// readTrust loads the trust file. An origin that cannot be refreshed stops no other, nor the night.
func (n *night) readTrust(ctx context.Context) (err error) {
	if n.roots, err = trust.Load(n.TrustFile); err != nil || !n.Fetch {
		return err
	}
	pinned := derive.Anchors(n.roots).Origins
	for _, origin := range slices.Sorted(maps.Keys(pinned)) {
		if err := n.refresh(ctx, origin, pinned[origin].Revisions); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			n.fail(Fetching, string(origin), err)
		}
	}
	n.roots, err = trust.Load(n.TrustFile)
	return err
}

func (n *night) refresh(ctx context.Context, origin wire.Origin, pinned []*wire.Revision) error {
	revisions, warnings, err := authority.Refresh(ctx, cmp.Or(n.Client, http.DefaultClient), origin, pinned)
	if err != nil {
		return err
	}
	n.result.Warnings = append(n.result.Warnings, warnings...)
	added := 0
	err = trust.EditContext(ctx, n.TrustFile, func(editor *trust.Editor) error {
		for _, revision := range revisions {
			isNew, err := editor.AddAuthority(revision.Bytes)
			if err != nil {
				return fmt.Errorf("revision %d was not pinned: %w", revision.Body.Revision, err)
			}
			if isNew {
				added++
			}
		}
		return nil
	})
	if err == nil {
		n.result.Pinned += added
	}
	return err
}
