package export

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

type file struct {
	path string
	data []byte
}

// plan is the result of the first reading: all that a bundle will hold.
type plan struct {
	*Snapshot
	manifest  wire.Manifest
	revisions []*wire.Revision
	head      []file        // the files before the logs
	assets    []wire.Digest // each after its dependencies
}

// authority returns the store's revisions that were issued by the snapshot's time.
func (s *Snapshot) authority() (*rules.Chain, error) {
	digests, err := s.tx.AuthorityDigests()
	if err != nil {
		return nil, err
	}
	var revisions []*wire.Revision
	for _, digest := range digests {
		revision, err := s.revision(digest)
		if err != nil {
			return nil, err
		}
		if revision.Body.Origin == s.Receipt.Binding.Origin && revision.Body.IssuedAt <= s.At {
			revisions = append(revisions, revision)
		}
	}
	if len(revisions) == 0 {
		return nil, wire.Faultf(wire.UntrustedAuthority, "the store has no authority of %s issued by %s", s.Receipt.Binding.Origin, s.At)
	}
	return rules.NewChain(revisions), nil
}

func (s *Snapshot) revision(column string) (*wire.Revision, error) {
	if known, ok := s.exporter.revisions.Load(column); ok {
		return known.(*wire.Revision), nil
	}
	digest, err := wire.Parse[wire.Digest](column)
	if err != nil {
		return nil, wire.Faultf(wire.UntrustedAuthority, "the digest of a stored authority, %v", err)
	}
	body, err := s.tx.Document(digest)
	if err != nil {
		return nil, err
	}
	revision, err := wire.ParseDoc[wire.Authority](body)
	if err != nil {
		return nil, wire.Faultf(wire.UntrustedAuthority, "in the stored authority %s, %v", digest, err)
	}
	s.exporter.revisions.Store(column, revision)
	return revision, nil
}

func (s *Snapshot) plan(ctx context.Context, authority *rules.Chain) (*plan, error) {
	profile := s.exporter.store.Kind.Profile(s.offer)
	p := &plan{Snapshot: s, manifest: wire.Manifest{
		Profile: profile.ManifestName(), SourceScope: profile.SourceScope(), Binding: s.Receipt.Binding,
		AuthorityDigest: authority.Newest().Digest, AgreementID: s.row.ID, SnapshotAt: s.At,
	}}
	reach := s.reachOfAgreement()
	var segments []wire.Listed
	// The assets come last, since the reports say which belong.
	for _, log := range []wire.Section{wire.Payments, wire.Statuses, wire.Admissions, wire.Reports, wire.Assets} {
		if log == wire.Assets && profile.Asset {
			if err := p.orderAssets(reach.assets); err != nil {
				return nil, err
			}
		}
		listed, err := p.survey(ctx, log, reach)
		if err != nil {
			return nil, err
		}
		segments = append(segments, listed...)
	}
	if err := p.takeAuthority(authority, reach); err != nil {
		return nil, err
	}
	if err := p.takeAgreement(reach); err != nil {
		return nil, err
	}
	for _, f := range p.head {
		p.manifest.Members = append(p.manifest.Members, wire.List(f.path, f.data))
	}
	slices.SortFunc(segments, func(a, b wire.Listed) int { return wire.ComparePaths(a.Path, b.Path) })
	p.manifest.Members = append(p.manifest.Members, segments...)
	return p, nil
}

// takeAuthority takes the revisions from the oldest that a row cites.
func (p *plan) takeAuthority(authority *rules.Chain, reach *reach) error {
	all := authority.Revisions()
	oldest := slices.IndexFunc(all, func(r *wire.Revision) bool { return reach.authority[r.Digest] || r == authority.Newest() })
	if err := authority.CheckUnbroken(all[oldest].Body.Revision); err != nil {
		return wire.Faultf(wire.UntrustedAuthority, "the store's authority revisions are not one unbroken chain: %v", err)
	}
	p.revisions = all[oldest:]
	for _, revision := range p.revisions {
		p.head = append(p.head, file{wire.AuthoritySection.Path(int(revision.Body.Revision)), revision.Bytes})
	}
	return nil
}

func (p *plan) takeAgreement(reach *reach) error {
	for _, document := range []struct {
		path   string
		digest wire.Digest
	}{{wire.PolicyPath, p.offer.PolicyDigest}, {wire.TermsPath, p.offer.TermsDigest}} {
		body, err := p.tx.Document(document.digest)
		if errors.Is(err, store.ErrAbsent) {
			return wire.At(document.path, 0, wire.Faultf(wire.InventoryMismatch, "the store lacks the document %s, which the offer names", document.digest))
		} else if err != nil {
			return err
		}
		p.head = append(p.head, file{document.path, body})
	}
	var parties wire.Parties
	for _, id := range slices.Sorted(maps.Keys(reach.parties)) {
		keys, err := p.tx.Party(id)
		if err != nil {
			return err
		}
		parties.Parties = append(parties.Parties, keys...)
	}
	p.head = append(p.head, file{wire.PartiesPath, wire.Encode(parties)}, file{wire.RequestPath, p.row.Request}, file{wire.OfferPath, p.row.Offer})
	if p.row.Mandate != nil {
		p.head = append(p.head, file{wire.MandatePath, []byte(*p.row.Mandate)})
	}
	p.head = append(p.head, file{wire.AcceptancePath, []byte(p.row.Acceptance)}, file{wire.ReceiptPath, []byte(p.row.Receipt)})
	return nil
}

// orderAssets keeps the order in which assets were first named, so that a later
// snapshot only appends. One that is absent or malformed is for the verifier to name.
func (p *plan) orderAssets(named []wire.Digest) error {
	seen := map[wire.Digest]bool{}
	var visit func(digests []wire.Digest) error
	visit = func(digests []wire.Digest) error {
		for _, digest := range digests {
			if seen[digest] {
				continue
			}
			seen[digest] = true
			token, err := p.tx.Asset(digest)
			if errors.Is(err, store.ErrAbsent) {
				continue
			} else if err != nil {
				return err
			}
			if asset, err := wire.ParseSigned[wire.Asset](token); err == nil {
				if err := visit(asset.Body.Dependencies); err != nil {
					return err
				}
			}
			p.assets = append(p.assets, digest)
		}
		return nil
	}
	return visit(named)
}
