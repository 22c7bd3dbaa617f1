package export

import (
	"cmp"
	"context"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// Reading is one read transaction. It reads once what its agreements share.
type Reading struct {
	exporter *Exporter
	reader   *tables.Reader

	revisions []*wire.Revision // nil until they are read
	documents map[wire.Digest][]byte
	parties   map[wire.ID][]wire.Party
}

func (e *Exporter) newReading(reader *tables.Reader) *Reading {
	return &Reading{exporter: e, reader: reader, documents: map[wire.Digest][]byte{}, parties: map[wire.ID][]wire.Party{}}
}

// Together calls use with one transaction, for any number of agreements.
func (e *Exporter) Together(ctx context.Context, use func(*Reading) error) error {
	return e.Read(ctx, func(reader *tables.Reader) error {
		err := use(e.newReading(reader))
		// A store that changed under the reader would explain any fault.
		return cmp.Or(reader.Confirm(), err)
	})
}

// Revisions returns the store's authority revisions, of every origin.
func (r *Reading) Revisions() ([]*wire.Revision, error) {
	if r.revisions != nil {
		return r.revisions, nil
	}
	digests, err := r.reader.AuthorityDigests()
	if err != nil {
		return nil, err
	}
	revisions := make([]*wire.Revision, len(digests))
	for i, digest := range digests {
		if revisions[i], err = r.revision(digest); err != nil {
			return nil, err
		}
	}
	r.revisions = revisions
	return revisions, nil
}

// Authority returns an origin's revisions that were issued by a time.
func (r *Reading) Authority(origin wire.Origin, at wire.Time) (*rules.Chain, error) {
	all, err := r.Revisions()
	if err != nil {
		return nil, err
	}
	issued := slices.DeleteFunc(slices.Clone(all), func(revision *wire.Revision) bool {
		return revision.Body.Origin != origin || revision.Body.IssuedAt > at
	})
	if len(issued) == 0 {
		return nil, wire.Faultf(wire.UntrustedAuthority, "the store has no authority of %s issued by %s", origin, at)
	}
	return rules.NewChain(issued), nil
}

func (r *Reading) document(digest wire.Digest) (body []byte, err error) {
	return remember(r.documents, digest, r.reader.Document)
}

func (r *Reading) party(id wire.ID) ([]wire.Party, error) {
	return remember(r.parties, id, r.reader.Party)
}

func remember[K comparable, V any](known map[K]V, key K, read func(K) (V, error)) (V, error) {
	if value, ok := known[key]; ok {
		return value, nil
	}
	value, err := read(key)
	if err == nil {
		known[key] = value
	}
	return value, err
}

func (r *Reading) revision(column string) (*wire.Revision, error) {
	if known, ok := r.exporter.revisions.Load(column); ok {
		return known.(*wire.Revision), nil
	}
	digest, err := wire.Parse[wire.Digest](column)
	if err != nil {
		return nil, wire.Faultf(wire.UntrustedAuthority, "the digest of a stored authority, %v", err)
	}
	body, err := r.reader.Document(digest)
	if err != nil {
		return nil, err
	}
	revision, err := wire.ParseDoc[wire.Authority](body)
	if err != nil {
		return nil, wire.Faultf(wire.UntrustedAuthority, "in the stored authority %s, %v", digest, err)
	}
	r.exporter.revisions.Store(column, revision)
	return revision, nil
}
