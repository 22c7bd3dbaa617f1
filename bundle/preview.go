//go:build !wasm

package bundle

import (
	"context"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

//lint:ignore U1000 reached through sealed.Open
type facts = sealed.Box[claims.Facts]

// Preview is an agreement as its provider's own store holds it. It is not
// evidence: no manifest is signed, the only authority is the store's own, and a
// report may name a parent that has not arrived.
type Preview struct {
	//lint:ignore U1000 reached through sealed.Open
	facts
}

// Preview checks an agreement's rows without signing them. The error is a
// verify.Faults if a row breaks the format.
func (s *Store) Preview(ctx context.Context, agreementID string, options BuildOptions) (*Preview, error) {
	preview := new(Preview)
	err := s.exporter.With(ctx, agreementID, options.forExport(), func(snapshot *export.Snapshot) error {
		checked, err := snapshot.Preview(ctx)
		sealed.Fill(preview, checked)
		return err
	})
	if err != nil {
		return nil, err
	}
	return preview, nil
}

// Figures measures the preview as [metrics.Of] measures evidence. The figures
// have no snapshot id, and their label says that they are assertions.
func (p *Preview) Figures(asOf time.Time) (*metrics.Figures, error) {
	// The carrier never leaves this call, so nobody can take it for verified.
	carrier := new(verify.Evidence)
	sealed.Fill(carrier, sealed.Open(p))
	return metrics.Of(carrier, asOf)
}
