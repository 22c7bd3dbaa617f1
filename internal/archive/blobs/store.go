// Package blobs turns the files of snapshots into an archive's blobs, and back.
// A blob holds only what another lacks, so a log line is stored once however
// the snapshots cut the log.
package blobs

import (
	"crypto/sha256"
	"hash"
	"math"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// cacheBytes holds the last segment of every log, which is what the next snapshot extends.
const cacheBytes = 16 << 20

// Store reads contents, and compares each with its digest. It is not safe for concurrent use.
type Store struct {
	rows storage.Reader

	cache  *simplelru.LRU[storage.BlobKey, *content]
	cached int
	// lost spares a long chain of blobs from being walked for each of its snapshots.
	lost      map[storage.BlobKey]bool
	resolving map[storage.BlobKey]bool
	metCycle  bool

	// intact has the files that were read, or are believed. extends has those that are
	// known to start with another, and ends lets a file be extended without being read.
	intact  map[wire.Digest]bool
	extends map[wire.Digest]wire.Listed
	ends    map[wire.Digest]verifier.End
}

type content struct {
	data []byte
	// hashed is the hash's state after data, or nil. The first blob to extend the
	// content takes it over, together with the spare capacity of data.
	hashed   hash.Hash
	rows     []*storage.Blob             // of a manifest or trust inputs
	manifest *wire.Signed[wire.Manifest] // once it is parsed
}

// New returns a store on some rows.
func New(rows storage.Reader) *Store {
	s := &Store{
		rows: rows, lost: map[storage.BlobKey]bool{}, resolving: map[storage.BlobKey]bool{},
		intact: map[wire.Digest]bool{}, extends: map[wire.Digest]wire.Listed{}, ends: map[wire.Digest]verifier.End{},
	}
	s.cache, _ = simplelru.NewLRU(math.MaxInt, func(_ storage.BlobKey, c *content) { s.cached -= len(c.data) })
	return s
}

// Get returns some content, which the caller must not change.
func (s *Store) Get(kind storage.BlobKind, digest wire.Digest) (data []byte, found bool, err error) {
	c, err := s.resolve(kind.Key(digest))
	if c == nil {
		return nil, false, err
	}
	return slices.Clip(c.data), true, nil
}

// resolve returns nil if no row gives the content.
func (s *Store) resolve(k storage.BlobKey) (*content, error) { return s.resolveSized(k, 0) }

// resolveSized is resolve for a caller who knows the size, which is quicker.
func (s *Store) resolveSized(k storage.BlobKey, size int64) (*content, error) {
	if c, ok := s.cache.Get(k); ok {
		return c, nil
	}
	if s.lost[k] {
		return nil, nil
	}
	if s.resolving[k] { // repairs in two orders can leave two blobs that rest on each other
		s.metCycle = true
		return nil, nil
	}
	s.resolving[k] = true
	defer delete(s.resolving, k)
	rows, err := s.rows.Blobs(k.Kind, k.Digest)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		c, err := s.build(row, size)
		if err != nil {
			return nil, err
		}
		if c == nil {
			continue
		}
		if k.Kind != storage.FileBlob {
			c.rows = rows
		}
		s.remember(k, c)
		return c, nil
	}
	s.lost[k] = !s.metCycle
	return nil, nil
}

// build returns nil unless the row gives the content that it claims.
func (s *Store) build(row *storage.Blob, size int64) (*content, error) {
	base := new(content)
	if !row.Base.IsZero() {
		var err error
		base, err = s.resolve(row.Kind.Key(wire.Digest(row.Base)))
		if base == nil {
			return nil, err
		}
	}
	if row.Keep < 0 || row.Keep > int64(len(base.data)) {
		return nil, nil
	}
	tail, err := decompress(row.Frame, dictionary(base.data, row.Keep), size-row.Keep)
	if err != nil || row.Keep+int64(len(tail)) > wire.MaxSegmentBytes {
		return nil, nil
	}
	c := base.extend(int(row.Keep), tail)
	if wire.Digest(c.hashed.Sum(nil)) != row.Digest {
		return nil, nil
	}
	return c, nil
}

// extend returns the first keep bytes and a tail. A log that only grows is neither copied nor hashed again.
func (c *content) extend(keep int, tail []byte) *content {
	if keep > 0 && keep == len(c.data) && c.hashed != nil {
		next := &content{data: append(c.data, tail...), hashed: c.hashed}
		c.hashed = nil
		next.hashed.Write(tail)
		return next
	}
	next := &content{data: tail, hashed: sha256.New()}
	if keep > 0 {
		next.data = append(c.data[:keep:keep], tail...)
	}
	next.hashed.Write(next.data)
	return next
}

func (s *Store) remember(k storage.BlobKey, c *content) {
	s.cache.Remove(k)
	s.cache.Add(k, c)
	s.cached += len(c.data)
	for s.cached > cacheBytes && s.cache.Len() > 2 {
		s.cache.RemoveOldest()
	}
}
