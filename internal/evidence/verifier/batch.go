package verifier

import (
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// The most that a batch remembers, so that its memory does not grow with the run.
const (
	maxTrustFiles    = 64
	maxThumbprints   = 16 << 10
	maxRevisionBytes = 8 << 20
	maxSharedBytes   = 8 << 20
)

// Batch is the work that many bundles share. It holds only what follows from a
// key, a document or a trust file alone, so no bundle can change another's
// verdict. The zero value is ready, and safe for concurrent use.
type Batch struct {
	signatures  es256.Checker
	trustFiles  memo[*rules.Anchors, *trustFile]
	thumbprints memo[wire.JWK, wire.Bytes32]
	revisions   memo[wire.Digest, *wire.Revision] // those that the trust file does not hold
	files       memo[wire.Digest, []byte]         // those that agreements share
}

// NewBatch returns a batch for many bundles.
func NewBatch() *Batch { return &Batch{signatures: es256.Checker{Eager: true}} }

// trustFile is what has been worked out from one set of anchors.
type trustFile struct {
	stamps  func() *stamp.Checker
	origins sync.Map // wire.Origin → *pinnedAuthority
}

// pinnedAuthority is the revisions that a trust file holds for one origin.
type pinnedAuthority struct {
	chain   *rules.Chain
	vouched vouchedDigests
}

func (b *Batch) trustFile(anchors *rules.Anchors) *trustFile {
	if known, ok := b.trustFiles.load(anchors); ok {
		return known
	}
	stamps := sync.OnceValue(func() *stamp.Checker { return stamp.NewChecker(anchors) })
	return b.trustFiles.store(anchors, &trustFile{stamps: stamps}, 1, maxTrustFiles)
}

// Stamps returns the checker that the batch uses for tokens under those anchors.
func (b *Batch) Stamps(anchors *rules.Anchors) *stamp.Checker { return b.trustFile(anchors).stamps() }

func (b *Batch) pinnedAuthority(anchors *rules.Anchors, origin wire.Origin) *pinnedAuthority {
	origins := &b.trustFile(anchors).origins
	if known, ok := origins.Load(origin); ok {
		return known.(*pinnedAuthority)
	}
	revisions := anchors.Origins[origin].Revisions
	pinned := &pinnedAuthority{rules.NewChain(revisions), vouchedBy(revisions)}
	if len(revisions) > 0 { // a sender can name any number of other origins
		origins.Store(origin, pinned)
	}
	return pinned
}

func (b *Batch) thumbprint(key wire.JWK) wire.Bytes32 {
	if known, ok := b.thumbprints.load(key); ok {
		return known
	}
	return b.thumbprints.store(key, key.Thumbprint(), 1, maxThumbprints)
}

// parseRevision takes a document and its digest.
func (b *Batch) parseRevision(document []byte, digest wire.Digest) (*wire.Revision, error) {
	if known, ok := b.revisions.load(digest); ok {
		return known, nil
	}
	revision, err := wire.ParseDoc[wire.Authority](document)
	if err != nil {
		return nil, err
	}
	return b.revisions.store(digest, revision, len(document), maxRevisionBytes), nil
}

// memo is a map that starts afresh when it is full.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
	size   int
}

func (m *memo[K, V]) load(key K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok := m.values[key]
	return value, ok
}

// store returns the value now held, which is an earlier one if another caller won.
func (m *memo[K, V]) store(key K, value V, size, limit int) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier, ok := m.values[key]; ok {
		return earlier
	}
	if m.values == nil || m.size+size > limit {
		m.values, m.size = map[K]V{}, 0
	}
	m.values[key] = value
	m.size += size
	return value
}
