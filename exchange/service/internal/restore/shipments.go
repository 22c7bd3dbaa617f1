package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
)

// Shipment is a file whose statement has been read.
type Shipment struct {
	Path      string
	statement *wire.Signed[wire.Shipment]
}

// Unexported returns the agreements that were owed a snapshot, and have none in the shipment.
func (s Shipment) Unexported() []wire.ID { return s.statement.Body.Unexported }

// Split tells shipments from bundles, and sorts them by time. It refuses a gap between two of them.
func Split(paths []string) (bundles []string, shipments []Shipment, err error) {
	given := map[wire.Digest]bool{}
	for _, path := range paths {
		switch statement, err := statementOf(path); {
		case err == nil:
			shipments, given[statement.Digest] = append(shipments, Shipment{path, statement}), true
		case shipment.IsName(path):
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		default:
			bundles = append(bundles, path)
		}
	}
	slices.SortStableFunc(shipments, func(a, b Shipment) int {
		x, y := a.statement.Body, b.statement.Body
		return cmp.Or(cmp.Compare(x.ShippedAt, y.ShippedAt), cmp.Compare(x.Sequence, y.Sequence))
	})
	for _, s := range shipments {
		body := s.statement.Body
		if s.statement.Digest != shipments[0].statement.Digest && body.Sequence > 1 && !given[*body.PreviousDigest] {
			return nil, nil, fmt.Errorf("%s: the shipment before it, number %d, was not given; give every shipment of "+
				"one chain since the backup", s.Path, body.Sequence-1)
		}
	}
	return bundles, shipments, nil
}

func statementOf(path string) (*wire.Signed[wire.Shipment], error) {
	src, err := container.Open(path)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	reader, err := shipment.Open(src)
	if err != nil {
		return nil, err
	}
	return reader.Statement, nil
}

// Shipment takes each snapshot of a shipment as [Restorer.Bundle] does. The store, whose file is
// storePath, stands in for the bases, so the shipments from before the backup are not needed.
func (r *Restorer) Shipment(ctx context.Context, path, storePath string) error {
	chain, err := r.DB.History.Load(ctx)
	if err != nil {
		return err
	}
	src, err := container.Open(path)
	if err != nil {
		return err
	}
	defer src.Close()
	reader, err := shipment.Open(src)
	if err != nil {
		return err
	}
	binding := r.DB.Tenant.Binding
	if own := reader.Statement.Body.Binding; !own.SameService(binding) {
		return fmt.Errorf("it is of service %s of %s, which is not this store's; leave it out",
			wire.Quote(own.ServiceID), own.Origin)
	}
	anchors := &rules.Anchors{Origins: map[wire.Origin]rules.OriginAnchors{binding.Origin: {Revisions: chain.Revisions()}}}
	if err := reader.Authorize(anchors); err != nil {
		return err
	}
	source, err := export.OpenSource(ctx, storePath)
	if err != nil {
		return err
	}
	defer source.Close()
	u := unpacker{Restorer: r, exporter: export.New(source), beside: filepath.Dir(storePath)}
	var oneAtATime sync.Mutex
	err = reader.Each(ctx, func(ctx context.Context, part *shipment.Part) func() error {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		err := part.Explain(u.take(ctx, part))
		if err != nil {
			err = fmt.Errorf("agreement %s: %w", wire.Quote(part.Manifest.Body.AgreementID), err)
		}
		return func() error { return err }
	})
	if err == nil && len(reader.Faults) > 0 {
		return reader.Faults
	}
	return err
}

// unpacker makes a bundle of each snapshot.
type unpacker struct {
	*Restorer
	exporter *export.Exporter
	beside   string // the folder to work in
}

var errLacksBase = errors.New("the store lacks what the snapshot goes on from; give every shipment since the backup. " +
	"If you have, the history has already forked")

func (u unpacker) take(ctx context.Context, part *shipment.Part) error {
	if len(part.Faults) > 0 {
		return part.Faults
	}
	folder, err := os.MkdirTemp(u.beside, ".unpacking-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	held := heldFiles(folder)
	if part.BaseID != nil {
		err := u.exporter.With(ctx, string(part.Agreement), export.Options{}, func(s *export.Snapshot) error {
			return s.EachMember(ctx, held.add)
		})
		if errors.Is(err, export.ErrNoAgreement) {
			return errLacksBase
		}
		if err != nil || held.hasRecordsOf(part.Manifest.Body) {
			return err
		}
	}
	whole := filepath.Join(folder, "whole")
	if err := writeWhole(whole, part, held); err != nil {
		return err
	}
	return u.Bundle(ctx, whole)
}

func writeWhole(path string, part *shipment.Part, held heldFiles) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	packer, err := container.NewWriter(file)
	if err != nil {
		return err
	}
	if err := packer.Add(wire.ManifestPath, []byte(part.Manifest.Token)); err != nil {
		return err
	}
	if err := part.Complete(held.start, packer.Add); err != nil {
		return err
	}
	return packer.Close()
}

// heldFiles is a folder with the members that the store gives an agreement. A member's path is never used as a name.
type heldFiles string

func (h heldFiles) name(path string) string {
	return filepath.Join(string(h), wire.DigestOf([]byte(path)).Hex())
}

func (h heldFiles) add(path string, data []byte) error {
	return os.WriteFile(h.name(path), data, 0o600)
}

func (h heldFiles) start(path string, size int64) ([]byte, error) {
	data, err := os.ReadFile(h.name(path))
	if errors.Is(err, fs.ErrNotExist) || err == nil && int64(len(data)) < size {
		return nil, errLacksBase
	}
	if err != nil {
		return nil, err
	}
	return data[:size], nil
}

// hasRecordsOf reports whether a snapshot would add nothing, as one from before the backup does.
func (h heldFiles) hasRecordsOf(manifest *wire.Manifest) bool {
	return !slices.ContainsFunc(manifest.Members, func(listed wire.Listed) bool {
		if !listed.IsHistory() {
			return false
		}
		data, err := h.start(listed.Path, int64(listed.Bytes))
		return err != nil || wire.DigestOf(data) != listed.Digest
	})
}
