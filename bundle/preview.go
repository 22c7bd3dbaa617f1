//go:build !wasm

package bundle

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
)

//lint:ignore U1000 reached through sealed.Open
type facts = sealed.Box[claims.Facts]

// Preview is an agreement as its provider's own store holds it. It is not
// evidence: no manifest is signed, the only authority is the store's own, and a
// report may name a parent that has not arrived. Pass it to metrics.Measure.
type Preview struct {
	//lint:ignore U1000 reached through sealed.Open
	facts
}

// Preview checks an agreement's rows without signing them. The error is a
// verify.Faults if a row breaks the format.
func (s *Store) Preview(ctx context.Context, agreementID string, options BuildOptions) (*Preview, error) {
	preview := new(Preview)
	err := s.exporter.With(ctx, agreementID, export.Options(options), func(snapshot *export.Snapshot) error {
		checked, err := snapshot.Preview(ctx)
		sealed.Fill(preview, checked)
		return err
	})
	if err != nil {
		return nil, err
	}
	return preview, nil
}
