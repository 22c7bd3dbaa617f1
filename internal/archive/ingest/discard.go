package ingest

import (
	"context"
	"errors"
	"io"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/repair"
	"github.com/odexaevidence/odexa-evidence/internal/archive/stamps"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// This file skips the snapshots of discarded agreements, and stores what a copy keeps of one.

// errDiscarded stands for a snapshot that is skipped, until its result is told.
var errDiscarded = errors.New("the agreement is discarded")

// weighDiscards suspends those that the archive does not bear out.
func (m *Import) weighDiscards(ctx context.Context) error {
	if !m.known.HasDiscards() {
		return nil
	}
	rows, err := m.Writer.Backend.Read(ctx, storage.ReadOptions{})
	if errors.Is(err, storage.ErrAbsent) {
		return nil
	}
	if err == nil {
		m.known, err = history.InForce(m.known, rows)
	}
	return storage.UnlessFault(err)
}

// screen is a bundle that ends after its manifest, if that is of a discarded agreement.
type screen struct {
	verify.Source
	known *cases.Book

	entries  int
	manifest []byte
}

func (s *screen) Next() (string, int64, error) {
	if s.entries++; s.entries == 2 && s.isDiscarded() {
		return "", 0, io.EOF
	}
	return s.Source.Next()
}

func (s *screen) Read(buffer []byte) (int, error) {
	n, err := s.Source.Read(buffer)
	if s.entries == 1 && len(s.manifest) < wire.MaxManifestBytes {
		s.manifest = append(s.manifest, buffer[:n]...)
	}
	return n, err
}

// isDiscarded takes the manifest at its word. A false one gains only that its own bundle is not stored.
func (s *screen) isDiscarded() bool {
	manifest, err := wire.ParseSigned[wire.Manifest](string(s.manifest))
	return err == nil && s.known.IsDiscarded(storage.AgreementOf(manifest.Body.Binding, manifest.Body.AgreementID))
}

// verifyUnlessDiscarded is [Import.verify] for a bundle. A discarded one is skipped also if it is no longer trusted.
func (m *Import) verifyUnlessDiscarded(
	ctx context.Context, a *arrival, src verify.Source, options verify.Options,
) error {
	if !m.known.HasDiscards() {
		return m.verify(ctx, a, src, options)
	}
	screened := &screen{Source: src, known: m.known}
	err := m.verify(ctx, a, screened, options)
	if err != nil && screened.isDiscarded() {
		return errDiscarded
	}
	return err
}

// StoreHole gives a snapshot its link and its stamps, and no evidence. Any that the archive has stays.
func (t *Tx) StoreHole(id wire.Digest, all []stamps.Stamp, result *types.Imported) error {
	isOrdinary, err := t.isOrdinary(id)
	if err != nil {
		return err
	}
	entry, err := t.rows.Entry(id)
	switch {
	case err != nil:
	case isOrdinary:
		entry.Link = t.end.Next(id)
		*t.end = entry.Link
	case !entry.Exists():
		t.end = nil
		entry.Link, result.Repaired, err = repair.Relink(t.rows, id)
	default:
		result.Repaired = len(entry.Faults()) > 0
	}
	if err == nil && entry.Import == nil {
		err = t.rows.Append(storage.NewImport(entry.Link))
	}
	if err == nil && entry.Summary == nil && entry.Discard == nil {
		err = t.rows.Append(&storage.Discard{Link: entry.Link})
	}
	if err != nil {
		return err
	}
	t.added = t.added || !entry.Exists()
	return t.storeStamps(entry.Link, all, result)
}
