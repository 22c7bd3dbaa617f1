//go:build !wasm

package bundle

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// ExportOptions say which snapshots to write to files, and where.
type ExportOptions struct {
	BuildOptions
	// Out is the file for [Store.Export], and the folder for [Store.ExportAll].
	Out string
	// Replace allows a file that exists to be replaced.
	Replace bool
	// DryRun checks everything and writes nothing.
	DryRun bool
	// ActiveSince, unless zero, gives [ErrInactive] for an agreement that has no row
	// from that time on, and whose use window and report deadline had passed by then.
	ActiveSince time.Time
}

// ErrInactive is the result of an agreement that ExportOptions.ActiveSince leaves out.
var ErrInactive = errors.New("the agreement is not active")

// Exported describes one bundle. After an error only AgreementID is set.
type Exported struct {
	AgreementID string
	Path        string // empty in a dry run
	SnapshotID  string
	SnapshotAt  time.Time
	// Profile is the short name, and ManifestProfile the one that the manifest signs.
	Profile, ManifestProfile string
	Reports                  int
	// Warning says why the bundle cites an older revision of the authority, if it does.
	Warning string
}

// Export is [Store.Build] into a file, which appears whole or not at all.
func (s *Store) Export(
	ctx context.Context, agreementID string, key crypto.Signer, options ExportOptions,
) (Exported, error) {
	return s.export(ctx, agreementID, key, options, func(*export.Snapshot) string { return options.Out })
}

// ExportAll exports every agreement into a folder, under a name that carries its
// id and the snapshot's time. It calls each with the results one at a time, in the
// order of [Store.Agreements], and stops if that returns an error. A store with
// no agreement is an error.
func (s *Store) ExportAll(
	ctx context.Context, key crypto.Signer, options ExportOptions, each func(Exported, error) error,
) error {
	if files.IsURL(options.Out) {
		return errors.New("the folder for the bundles cannot be a URL; give a local path")
	}
	ids, err := s.Agreements(ctx)
	if err != nil {
		return err
	}
	if len(ids) == 0 {
		return fmt.Errorf("the store %s has no agreement, so nothing was built", s.source.Name())
	}
	if !options.DryRun {
		if err := os.MkdirAll(options.Out, 0o777); err != nil {
			return err
		}
	}
	pathOf := func(snapshot *export.Snapshot) string {
		return filepath.Join(options.Out, fileName(snapshot.Receipt, snapshot.At))
	}
	// Small agreements run side by side, and a large one alone.
	const reportsTogether = 64 * wire.SegmentLines
	reports := s.reportCounts(ctx)
	return parallel.Ordered(ctx, reportsTogether, func(ctx context.Context, queue *parallel.Queue) error {
		for _, id := range ids {
			err := queue.Go(reports[id], func() func() error {
				exported, err := s.export(ctx, id, key, options, pathOf)
				return func() error { return each(exported, err) }
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// reportCounts only shares out work. If it fails, each export will say why.
func (s *Store) reportCounts(ctx context.Context) (counts map[string]int64) {
	_ = s.exporter.Read(ctx, func(r *tables.Reader) (err error) {
		counts, err = r.ReportCounts()
		return err
	})
	return counts
}

func (s *Store) export(
	ctx context.Context, id string, key crypto.Signer, options ExportOptions, pathOf func(*export.Snapshot) string,
) (Exported, error) {
	exported := Exported{AgreementID: id}
	var facts *claims.Facts
	err := s.exporter.With(ctx, id, export.Options(options.BuildOptions), func(snapshot *export.Snapshot) error {
		if !options.ActiveSince.IsZero() && !snapshot.ActiveSince(wire.TimeOf(options.ActiveSince)) {
			return ErrInactive
		}
		write := func(w io.Writer) (err error) {
			facts, err = snapshot.Write(ctx, w, key)
			if snapshot.Clash != nil {
				exported.Warning = snapshot.Clash.String()
			}
			return err
		}
		if options.DryRun {
			return write(io.Discard)
		}
		exported.Path = pathOf(snapshot)
		return files.Write(exported.Path, files.Mode{Replace: options.Replace}, write)
	})
	if err != nil {
		return Exported{AgreementID: id}, err
	}
	exported.SnapshotID = facts.Snapshot.String()
	exported.SnapshotAt = facts.Manifest.SnapshotAt.Std()
	exported.Profile = facts.Agreement.Profile.String()
	exported.ManifestProfile = facts.Manifest.Profile
	exported.Reports = facts.Reports.Len()
	return exported, nil
}

var unsafeInName = regexp.MustCompile(`^-|[^A-Za-z0-9_-]`)

// fileName is safe on every system whatever the id holds. The digest keeps
// apart ids that differ only in case or in what was replaced, and other stores'.
func fileName(receipt *wire.Receipt, at wire.Time) string {
	readable := unsafeInName.ReplaceAllString(string(receipt.AgreementID), "_")
	distinct := wire.DigestOf(fmt.Appendln(nil, receipt.AgreementID, receipt.OfferDigest))
	return fmt.Sprintf("%.64s-%.24s-%s%s", readable, distinct.Hex(), at.Std().Format("20060102T150405Z"), Extension)
}
