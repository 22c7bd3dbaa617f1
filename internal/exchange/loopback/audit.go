package loopback

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Audit is what an auditor makes of one export.
type Audit struct {
	*metrics.Figures
	Evidence              *verify.Evidence
	BundlePath, TrustPath string // the next audit of the service replaces the bundle
}

// Audit exports an agreement now, and verifies the bundle against the origin's published authority and the agent's kept
// file.
func (s *Service) Audit(ctx context.Context, agreement *agent.Agreement) (*Audit, error) {
	return s.AuditID(ctx, agreement.Details().AgreementID, agreement.KeptPath())
}

// AuditID is Audit for an agreement that another client made.
func (s *Service) AuditID(ctx context.Context, agreementID, keptPath string) (*Audit, error) {
	d := s.deployment
	audit := &Audit{
		BundlePath: filepath.Join(s.dir, "audit"+bundle.Extension), TrustPath: filepath.Join(d.Dir, "trust.json"),
	}
	if err := d.pinAuthority(ctx, audit.TrustPath); err != nil {
		return nil, err
	}
	if err := s.export(ctx, agreementID, audit.BundlePath); err != nil {
		return nil, err
	}
	roots, err := trust.Load(audit.TrustPath)
	if err != nil {
		return nil, err
	}
	source, err := bundle.Open(audit.BundlePath)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	kept, err := os.Open(keptPath)
	if err != nil {
		return nil, err
	}
	defer kept.Close()
	audit.Evidence, err = verify.Bundle(ctx, source, roots, verify.Options{Profile: d.Profile.String(), Kept: kept})
	if err != nil {
		return nil, err
	}
	audit.Figures, err = metrics.Of(audit.Evidence, time.Time{})
	return audit, err
}

func (s *Service) export(ctx context.Context, agreementID, path string) error {
	store, err := bundle.OpenStore(ctx, s.StorePath)
	if err != nil {
		return err
	}
	defer store.Close()
	return files.Write(path, files.Mode{Replace: true}, func(w io.Writer) error {
		_, err := store.Build(ctx, w, agreementID, s.Key, bundle.BuildOptions{At: s.deployment.Clock()})
		return err
	})
}
