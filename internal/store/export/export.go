// Package export turns one agreement in a provider's store into a bundle. The
// manifest comes first in a bundle, so the rows are read twice in one
// transaction: once to list them, and once to pack and verify them.
package export

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// Exporter reads one store. It is safe for concurrent use.
type Exporter struct {
	store     *store.Store
	revisions sync.Map // the digest column → *wire.Revision; rows never change
}

// Open opens a store read-only.
func Open(ctx context.Context, path string) (*Exporter, error) {
	s, err := store.OpenReadOnly(ctx, path)
	if err != nil {
		return nil, err
	}
	return &Exporter{store: s}, nil
}

// Close closes the store.
func (e *Exporter) Close() error { return e.store.Close() }

// Agreements lists the store's agreement ids, sorted.
func (e *Exporter) Agreements(ctx context.Context) (ids []string, err error) {
	err = e.store.Read(ctx, func(tx *store.Tx) error {
		ids, err = tx.AgreementIDs()
		return err
	})
	return ids, e.explain(err)
}

// Reports estimates an agreement's number of reports, to share out work. An
// agreement that cannot be read counts as empty: its export will say why.
func (e *Exporter) Reports(ctx context.Context, id string) (count int64) {
	_ = e.store.Read(ctx, func(tx *store.Tx) (err error) {
		count, err = tx.LastSequence(wire.ID(id))
		return err
	})
	return max(count, 0)
}

// explain addresses an error to the provider: it names the store in what SQLite
// said, and replaces hints that were written for an auditor.
func (e *Exporter) explain(err error) error {
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		for i := range faults {
			faults[i].Hint = providerHint(faults[i])
		}
	} else if sqlite.Code(err) != 0 || errors.Is(err, store.ErrUnfit) {
		return fmt.Errorf("cannot read the store %s: %w; see docs/format.md, section 9, for its tables", e.store.Path, err)
	}
	return err
}

// Options apply to one export.
type Options struct {
	At              time.Time // the snapshot's time; zero for now
	Profile         string    // the one demanded, if any
	ReferenceCrypto bool
}

// Snapshot is one agreement as a read transaction sees it.
type Snapshot struct {
	Receipt *wire.Receipt
	// Latest is the time of the agreement's latest row; At is never earlier.
	Latest, At wire.Time

	exporter *Exporter
	tx       *store.Tx
	row      store.Agreement
	offer    *wire.Offer
	options  Options
}

// With calls use with a snapshot, which is valid only during the call.
func (e *Exporter) With(ctx context.Context, id string, options Options, use func(*Snapshot) error) error {
	// Taken before the transaction: no row that it misses can then be older.
	now := time.Now()
	return e.explain(e.store.Read(ctx, func(tx *store.Tx) error {
		s := &Snapshot{exporter: e, tx: tx, options: options}
		if err := s.load(id); err != nil {
			return err
		}
		if s.At = max(wire.TimeOf(now), s.Latest); !options.At.IsZero() {
			s.At = wire.TimeOf(options.At)
		}
		if s.At < s.Latest {
			return fmt.Errorf("a snapshot at %s would be older than the agreement's latest row, of %s; a bundle takes every row, so choose a time from then on", s.At, s.Latest)
		}
		return use(s)
	}))
}

func (s *Snapshot) load(id string) (err error) {
	if s.row, err = s.tx.Agreement(wire.ID(id)); errors.Is(err, store.ErrAbsent) {
		return fmt.Errorf("the store %s has no agreement %s; `build --all --dry-run` lists those that it has", s.exporter.store.Path, wire.Quote(id))
	} else if err != nil {
		return err
	}
	if s.offer, err = wire.Decode[wire.Offer](s.row.Offer); err != nil {
		return wire.At(wire.OfferPath, 0, wire.Malformed("offer", err))
	}
	receipt, err := wire.ParseSigned[wire.Receipt](s.row.Receipt)
	if err != nil {
		return wire.At(wire.ReceiptPath, 0, wire.Malformed(wire.KindReceipt, err))
	}
	if s.Receipt = receipt.Body; s.Receipt.AgreementID != s.row.ID {
		return wire.At(wire.ReceiptPath, 0, wire.Faultf(wire.RecordMismatch, "the receipt is of agreement %q, but its row is %s", s.Receipt.AgreementID, wire.Quote(id)))
	}
	s.Latest, err = s.tx.LatestTime(s.Receipt)
	return err
}

// Write signs the snapshot and writes its bundle, passing every byte through
// the verifier under the store's own authority. After an error, whatever was
// written is to be thrown away.
func (s *Snapshot) Write(ctx context.Context, w io.Writer, key *ecdsa.PrivateKey) (*claims.Facts, error) {
	authority, err := s.authority()
	if err != nil {
		return nil, err
	}
	signer, err := s.signer(authority, key)
	if err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, authority)
	if err != nil {
		return nil, err
	}
	token, err := signer.SignPayload(wire.KindManifest, wire.Encode(p.manifest))
	if err != nil {
		return nil, err
	}
	packer, err := container.NewWriter(w)
	if err != nil {
		return nil, err
	}
	p.head = append([]file{{wire.ManifestPath, []byte(token)}}, p.head...)
	facts, err := p.verify(ctx, nil, packer.Add)
	if err != nil {
		return nil, err
	}
	return facts, packer.Close()
}

// Preview checks the snapshot without signing it, and lets refs stay unresolved.
func (s *Snapshot) Preview(ctx context.Context) (*claims.Facts, error) {
	authority, err := s.authority()
	if err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, authority)
	if err != nil {
		return nil, err
	}
	return p.verify(ctx, &p.manifest, func(string, []byte) error { return nil })
}

func (s *Snapshot) signer(authority *rules.Chain, key *ecdsa.PrivateKey) (wire.Signer, error) {
	if key == nil {
		return wire.Signer{}, errors.New("no signing key was given")
	}
	public, err := wire.JWKOf(&key.PublicKey)
	if err != nil {
		return wire.Signer{}, err
	}
	scope := rules.Scope{Binding: s.Receipt.Binding, Resource: s.offer.ResourceURL}
	kid, err := rules.SigningKid(&authority.Newest().Body, wire.KindManifest, public, scope, s.At)
	if err != nil {
		return wire.Signer{}, fmt.Errorf("the key cannot sign this export: %w; %s", err, s.remedy(&authority.Newest().Body))
	}
	return wire.Signer{Kid: kid, Key: key}, nil
}

// remedy tells what only the origin can mend from a wrong key.
func (s *Snapshot) remedy(newest *wire.Authority) string {
	const refresh = "then bring its new revision into the store, as `service refresh` does"
	id := s.Receipt.Binding.ServiceID
	switch service := newest.Bound(s.Receipt.Binding); {
	case service == nil:
		return fmt.Sprintf("the origin has withdrawn service %q, and must appoint it again as it was, with `origin appoint --capability %s`; %s", id, wire.ExportEvidence, refresh)
	case !service.Capabilities.Has(wire.ExportEvidence):
		return fmt.Sprintf("the origin must grant service %q %s, with `origin appoint --capability`; %s", id, wire.ExportEvidence, refresh)
	case !service.Covers(s.offer.ResourceURL):
		return fmt.Sprintf("the origin has narrowed service %q, and must give it a prefix of the resource again, with `origin appoint --prefix`; %s", id, refresh)
	case s.At >= newest.ExpiresAt:
		return "the authority has ended, so the origin must renew it, with `origin renew`; " + refresh
	}
	return fmt.Sprintf("use a current key of service %q, and check that the store holds the origin's newest revision", id)
}

func (p *plan) verify(ctx context.Context, unsigned *wire.Manifest, pack func(path string, data []byte) error) (*claims.Facts, error) {
	anchors := &rules.Anchors{Origins: map[wire.Origin]rules.OriginAnchors{p.manifest.Binding.Origin: {Revisions: p.revisions}}}
	config, err := verifier.NewConfig(anchors, p.options.Profile)
	if err != nil {
		return nil, err
	}
	config.Unsigned, config.ReferenceCrypto = unsigned, p.options.ReferenceCrypto
	src := newSource(p, pack)
	defer src.stop()
	return verifier.Run(ctx, src, config)
}

func providerHint(fault wire.Fault) string {
	switch {
	case fault.Code == wire.UnauthorizedSigner && fault.Member == wire.ReceiptPath:
		return "the service made the agreement without the right to, as happens when the origin uploads a revision over 5 minutes after writing it; it can never be exported, so have the agent make a new one"
	case fault.Code == wire.UntrustedParty && fault.Member == wire.PartiesPath:
		return "each party needs one role and keys of its own; if the origin listed a party's key as a service's, only a snapshot --at a time before that revision is sound, and none if the agreement has a later row"
	}
	switch fault.Code {
	case wire.MissingParent, wire.MissingWrite, wire.MissingRelated:
		return "export again once the agent has sent that report; a service should refuse a report until its refs resolve"
	case wire.UntrustedAuthority:
		return "store every revision of the origin's authority in the documents table, byte for byte"
	case wire.UntrustedParty:
		return "check the parties table: every signer and gateway needs a row, with one role and keys of its own"
	case wire.InventoryMismatch:
		return "store the exact bytes of each policy and terms in the documents table"
	case wire.MissingAsset:
		return "store that asset's signed record in the assets table"
	case wire.ProfileMismatch:
		return "the store's format and the offer's asset_digest decide the profile; a store is never converted"
	}
	return "the store holds a row that the format forbids; line N of a log's first file is the agreement's Nth row in that table"
}
