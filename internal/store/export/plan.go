package export

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

type file struct {
	path string
	data []byte
	// before is the start of the file, which data lacks. It has no bytes if data is the whole.
	before wire.Listed
}

// plan is the result of the first reading: all that a bundle will hold.
type plan struct {
	*Snapshot
	manifest wire.Manifest
	known    []*wire.Revision // what an auditor would know: from the oldest cited to the newest
	head     []file           // the files before the logs
	assets   []wire.Digest    // each after its dependencies
	earlier  *earlier         // nil if every row is read
}

func (s *Snapshot) authority() (*rules.Chain, error) {
	return s.Authority(s.Receipt.Binding.Origin, s.At)
}

func (s *Snapshot) plan(ctx context.Context, authority *rules.Chain, earlier *earlier) (*plan, error) {
	profile := s.exporter.source.Kind().Profile(s.offer)
	p := &plan{Snapshot: s, earlier: earlier, manifest: wire.Manifest{
		Profile: profile.ManifestName(), SourceScope: profile.SourceScope(), Binding: s.Receipt.Binding,
		AgreementID: s.row.ID, SnapshotAt: s.At,
	}}
	reach := s.reachOfAgreement()
	earlier.addTo(reach)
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
	parties, err := p.partiesOf(reach)
	if err != nil {
		return nil, err
	}
	if err := p.takeAuthority(authority, reach, parties); err != nil {
		return nil, err
	}
	if err := p.takeAgreement(parties); err != nil {
		return nil, err
	}
	for _, f := range p.head {
		p.manifest.Members = append(p.manifest.Members, wire.List(f.path, f.data))
	}
	slices.SortFunc(segments, func(a, b wire.Listed) int { return wire.ComparePaths(a.Path, b.Path) })
	p.manifest.Members = append(p.manifest.Members, segments...)
	return p, nil
}

func (p *plan) partiesOf(reach *reach) ([]wire.Party, error) {
	var parties []wire.Party
	for _, id := range slices.Sorted(maps.Keys(reach.parties)) {
		keys, err := p.party(id)
		if err != nil {
			return nil, err
		}
		parties = append(parties, keys...)
	}
	return parties, nil
}

// takeAuthority takes the revisions from the oldest that a row cites to the one
// that the manifest cites: the newest, or the last before a clash of keys.
func (p *plan) takeAuthority(authority *rules.Chain, reach *reach, parties []wire.Party) error {
	all := authority.Revisions()
	cited := authority.Newest()
	clash := authority.ClashAfter(p.Receipt.AuthorityDigest, parties)
	if clash != nil {
		// A row that cites the clash cannot be saved. The verifier names it.
		citesTheClash := slices.ContainsFunc(all, func(r *wire.Revision) bool {
			return reach.authority[r.Digest] && !clash.Admits(r)
		})
		if !citesTheClash {
			p.Clash, cited = clash, clash.Before
		}
	}
	oldest := slices.IndexFunc(all, func(r *wire.Revision) bool { return reach.authority[r.Digest] || r == cited })
	if err := authority.CheckUnbroken(all[oldest].Body.Revision); err != nil {
		return wire.Faultf(wire.UntrustedAuthority, "the store's authority revisions are not one unbroken chain: %v", err)
	}
	p.known = all[oldest:]
	p.manifest.AuthorityDigest = cited.Digest
	for _, revision := range all[oldest : slices.Index(all, cited)+1] {
		p.head = append(p.head, file{path: wire.AuthoritySection.Path(int(revision.Body.Revision)), data: revision.Bytes})
	}
	return nil
}

func (p *plan) takeAgreement(parties []wire.Party) error {
	for _, document := range []struct {
		path   string
		digest wire.Digest
	}{{wire.PolicyPath, p.offer.PolicyDigest}, {wire.TermsPath, p.offer.TermsDigest}} {
		body, err := p.document(document.digest)
		if errors.Is(err, tables.ErrAbsent) {
			return wire.At(document.path, 0, wire.Faultf(wire.InventoryMismatch,
				"the store lacks the document %s, which the offer names", document.digest))
		} else if err != nil {
			return err
		}
		p.head = append(p.head, file{path: document.path, data: body})
	}
	p.head = append(p.head, file{path: wire.PartiesPath, data: wire.Encode(wire.Parties{Parties: parties})},
		file{path: wire.RequestPath, data: p.row.Request}, file{path: wire.OfferPath, data: p.row.Offer})
	if p.row.Mandate != nil {
		p.head = append(p.head, file{path: wire.MandatePath, data: []byte(*p.row.Mandate)})
	}
	p.head = append(p.head, file{path: wire.AcceptancePath, data: []byte(p.row.Acceptance)},
		file{path: wire.ReceiptPath, data: []byte(p.row.Receipt)})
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
			token, err := p.reader.Asset(digest)
			if errors.Is(err, tables.ErrAbsent) {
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
