// Package export turns one agreement in a provider's store into a bundle. The
// manifest comes first in a bundle, so the rows are read twice in one
// transaction: once to list them, and once to pack and verify them.
package export

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// Exporter reads one store. It is safe for concurrent use.
type Exporter struct {
	source    tables.Source
	revisions sync.Map // the digest column → *wire.Revision; rows never change
	anchors   sync.Map // the digests of the oldest and the newest revision → *rules.Anchors
	batch     *verifier.Batch
}

// New exports from source, which the caller closes.
func New(source tables.Source) *Exporter {
	return &Exporter{source: source, batch: verifier.NewBatch()}
}

// Read runs read on one consistent snapshot of the store, and addresses its error
// to the provider: it names the store, and replaces hints written for an auditor.
func (e *Exporter) Read(ctx context.Context, read func(*tables.Reader) error) error {
	err := e.source.Read(ctx, read)
	if err != nil && ctx.Err() != nil {
		return ctx.Err() // each driver has its own words for it
	}
	return e.explain(err)
}

func (e *Exporter) explain(err error) error {
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		for i := range faults {
			faults[i].Hint = providerHint(faults[i])
		}
	}
	if failed, ok := errors.AsType[*tables.ReadError](err); ok {
		err = fmt.Errorf("cannot read the store %s: %w", e.source.Name(), err)
		if failed.Misfit {
			err = fmt.Errorf("%w; see docs/format.md, section 9, for its tables", err)
		}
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
	At      wire.Time
	// Clash is set by Write and Preview if the agreement has to stay under an
	// older revision of the authority.
	Clash *rules.Clash

	*Reading
	row     tables.Agreement
	offer   *wire.Offer
	tails   tables.Tails
	latest  wire.Time // of its rows
	options Options
}

// With calls use with a snapshot, which is valid only during the call.
func (e *Exporter) With(ctx context.Context, id string, options Options, use func(*Snapshot) error) error {
	// Taken before the transaction: no row that it misses can then be older.
	began := time.Now()
	return e.Read(ctx, func(reader *tables.Reader) error {
		now, err := reader.Earlier(began)
		if err != nil {
			return err
		}
		s, err := e.newReading(reader).snapshot(id, wire.TimeOf(now), options)
		if err != nil {
			return err
		}
		if !options.At.IsZero() {
			s.At = wire.TimeOf(options.At)
		}
		if s.At < s.latest {
			return fmt.Errorf("a snapshot at %s would be older than the agreement's latest row, of %s; "+
				"a bundle takes every row, so choose a time from then on", s.At, s.latest)
		}
		return use(s)
	})
}

// snapshot is dated at, or by the agreement's latest row if that is later.
func (r *Reading) snapshot(id string, at wire.Time, options Options) (*Snapshot, error) {
	s := &Snapshot{Reading: r, options: options}
	if err := s.load(id); err != nil {
		return s, err
	}
	s.latest = s.tails.Latest(s.Receipt)
	s.At = max(at, s.latest)
	return s, nil
}

// ErrNoAgreement is the error of an id that the store does not have.
var ErrNoAgreement = errors.New("no agreement")

func (s *Snapshot) load(id string) (err error) {
	s.row, err = s.reader.Agreement(wire.ID(id))
	if errors.Is(err, tables.ErrAbsent) {
		return fmt.Errorf("the store %s has %w %s; `build --all --dry-run` lists those that it has",
			s.exporter.source.Name(), ErrNoAgreement, wire.Quote(id))
	}
	if err != nil {
		return err
	}
	s.offer, err = wire.Decode[wire.Offer](s.row.Offer)
	if err != nil {
		return wire.At(wire.OfferPath, 0, wire.Malformed("offer", err))
	}
	receipt, err := wire.ParseSigned[wire.Receipt](s.row.Receipt)
	if err != nil {
		return wire.At(wire.ReceiptPath, 0, wire.Malformed(wire.KindReceipt, err))
	}
	s.Receipt = receipt.Body
	if s.Receipt.AgreementID != s.row.ID {
		return wire.At(wire.ReceiptPath, 0, wire.Faultf(wire.RecordMismatch,
			"the receipt is of agreement %q, but its row is %s", s.Receipt.AgreementID, wire.Quote(id)))
	}
	s.tails, err = s.reader.Tails(s.row.ID)
	return err
}

// ActiveSince reports whether a snapshot taken at that time would not be the last
// that the agreement needs: it has a row from then on, or was not yet finished.
func (s *Snapshot) ActiveSince(since wire.Time) bool {
	if s.latest >= since {
		return true
	}
	cited, err := s.revision(s.offer.AuthorityDigest.String())
	if err != nil {
		return true // so that its export says what is wrong
	}
	agreement := rules.Agreement{Binding: s.Receipt.Binding, Authority: cited, Offer: &wire.Doc[wire.Offer]{Body: *s.offer}}
	reportDeadline, _ := agreement.Due()
	// To know that every copy has ended would take reading all the reports.
	const mayHaveCopyNotEnded = true
	return !rules.Finished(since, s.Receipt.UseExpiresAt, reportDeadline, mayHaveCopyNotEnded)
}

// Write signs the snapshot and writes its bundle, passing every byte through
// the verifier under the store's own authority. After an error, whatever was
// written is to be thrown away.
func (s *Snapshot) Write(ctx context.Context, w io.Writer, key crypto.Signer) (*claims.Facts, error) {
	p, err := s.sign(ctx, key, nil)
	if err != nil {
		return nil, err
	}
	packer, err := container.NewWriter(w)
	if err != nil {
		return nil, err
	}
	pull, stop := iter.Pull2(p.files)
	defer stop()
	facts, err := p.verify(ctx, nil, &source{pull: pull, pack: packer.Add})
	// A store that changed under the reader would explain any fault.
	if changed := s.reader.Confirm(); changed != nil {
		return nil, changed
	}
	if err != nil {
		return nil, err
	}
	return facts, packer.Close()
}

// errCannotSign is the error of a key that the authority does not allow an export.
var errCannotSign = errors.New("the key cannot sign this export")

// sign plans the snapshot, going on from earlier unless that is nil, and puts the signed manifest first.
func (s *Snapshot) sign(ctx context.Context, key crypto.Signer, earlier *earlier) (*plan, error) {
	authority, err := s.authority()
	if err != nil {
		return nil, err
	}
	public, err := wire.PublicOf(key)
	if err != nil {
		return nil, err
	}
	newest, scope := &authority.Newest().Body, rules.Scope{Binding: s.Receipt.Binding, Resource: s.offer.ResourceURL}
	signer := wire.Signer{Key: key}
	signer.Kid, err = rules.SigningKid(newest, wire.KindManifest, public, scope, s.At)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; %s", errCannotSign, err, s.remedy(newest))
	}
	p, err := s.plan(ctx, authority, earlier)
	if err != nil {
		return nil, err
	}
	if s.Clash != nil {
		signer.Kid, err = s.Clash.SigningKid(wire.KindManifest, public, scope, s.At)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errCannotSign, err)
		}
	}
	token, err := signer.SignPayload(wire.KindManifest, wire.Encode(p.manifest))
	p.head = append([]file{{path: wire.ManifestPath, data: []byte(token)}}, p.head...)
	return p, err
}

// Preview checks the snapshot without signing it, and lets refs stay unresolved.
func (s *Snapshot) Preview(ctx context.Context) (*claims.Facts, error) {
	authority, err := s.authority()
	if err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, authority, nil)
	if err != nil {
		return nil, err
	}
	pull, stop := iter.Pull2(p.files)
	defer stop()
	return p.verify(ctx, &p.manifest, &source{pull: pull})
}

func (p *plan) verify(ctx context.Context, unsigned *wire.Manifest, src verifier.Source) (*claims.Facts, error) {
	config, err := verifier.NewConfig(p.exporter.anchorsOf(p.known), p.options.Profile)
	if err != nil {
		return nil, err
	}
	config.Unsigned, config.ReferenceCrypto, config.Batch = unsigned, p.options.ReferenceCrypto, p.exporter.batch
	return verifier.Run(ctx, src, config)
}

// anchorsOf trusts an unbroken run of revisions. The same run gives the same anchors, whose work the batch shares.
func (e *Exporter) anchorsOf(known []*wire.Revision) *rules.Anchors {
	anchors := &rules.Anchors{Origins: map[wire.Origin]rules.OriginAnchors{known[0].Body.Origin: {Revisions: known}}}
	first, _ := e.anchors.LoadOrStore([2]wire.Digest{known[0].Digest, known[len(known)-1].Digest}, anchors)
	return first.(*rules.Anchors)
}

// EachMember gives each file that the snapshot would have to add, and checks nothing.
func (s *Snapshot) EachMember(ctx context.Context, add func(path string, data []byte) error) error {
	authority, err := s.authority()
	if err != nil {
		return err
	}
	p, err := s.plan(ctx, authority, nil)
	if err != nil {
		return err
	}
	for f, err := range p.files {
		if err == nil {
			err = add(f.path, f.data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
