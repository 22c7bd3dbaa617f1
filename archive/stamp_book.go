package archive

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// stampBook reads an archive's stamps, and checks each token once. It is safe for
// concurrent use.
type stampBook struct {
	rows    storage.Reader
	checker *stamp.Checker

	mu     sync.Mutex
	files  *blobs.Store
	tokens map[wire.Digest]*stamp.Result // nil for one that is lost or bad
	// batch is the last one used. A batch's stamps are stored together.
	batch stampBatch
	runs  *stampRuns // nil until they are needed
}

type stampBatch struct {
	proof, token wire.Digest
	leaves       []wire.Digest
	tree         *stamp.Tree // nil unless the token is over it
}

// newStampBook takes nil anchors to trust no authority.
func newStampBook(rows storage.Reader, anchors *rules.Anchors) *stampBook {
	var pinned [][]byte
	if anchors != nil {
		pinned = anchors.TimestampAuthorities
	}
	return &stampBook{rows: rows, checker: stamp.NewChecker(pinned), files: blobs.New(rows), tokens: map[wire.Digest]*stamp.Result{}}
}

// dated is a stamp with what its token says.
type dated struct {
	*storage.Stamp
	*stamp.Result
}

// of returns an import's stamps, the trusted first and then the earliest, and the
// number whose row or token is lost. It does not look at their proofs.
func (b *stampBook) of(number int64) (stamps []dated, lost int, err error) {
	rows, lost, err := b.rowsOf(number)
	if err != nil {
		return nil, 0, err
	}
	for _, row := range rows {
		result, err := b.token(row.Token)
		if err != nil {
			return nil, 0, err
		}
		if result == nil {
			lost++
			continue
		}
		stamps = append(stamps, dated{row, result})
	}
	slices.SortStableFunc(stamps, func(a, b dated) int {
		if a.Trusted == b.Trusted {
			return cmp.Compare(a.At, b.At)
		}
		if a.Trusted {
			return -1
		}
		return 1
	})
	return stamps, lost, nil
}

// counting returns the stamp that dates a snapshot under its first signature, or nil.
func counting(stamps []dated) *dated {
	for i, s := range stamps {
		if s.Trusted && !s.OtherKey {
			return &stamps[i]
		}
	}
	return nil
}

func (d *dated) time() *wire.Time {
	if d == nil {
		return nil
	}
	return &d.At
}

func (b *stampBook) token(digest wire.Digest) (*stamp.Result, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if result, known := b.tokens[digest]; known {
		return result, nil
	}
	token, _, err := b.files.Get(storage.StampBlob, digest)
	if err != nil {
		return nil, err
	}
	b.tokens[digest] = nil
	if result, bad := b.checker.CheckToken(token); bad == nil {
		b.tokens[digest] = &result
	}
	return b.tokens[digest], nil
}

// load returns a stamp as it is stored, or nil unless its token is over the
// manifest that it claims to cover. A whole stamp needs that manifest's bytes.
func (b *stampBook) load(row *storage.Stamp, manifests []string) (*incomingStamp, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	loaded := &incomingStamp{Stamp: *row}
	var err error
	loaded.token, _, err = b.files.Get(storage.StampBlob, row.Token)
	if err != nil {
		return nil, err
	}
	loaded.proof, _, err = b.files.Get(storage.StampBlob, row.Proof)
	if err != nil {
		return nil, err
	}
	loaded.manifest = covered(row, manifests)
	if row.Leaf == storage.WholeStamp {
		parsed, bad := stamp.Parse(loaded.proof)
		if bad != nil || !parsed.Covers([]byte(loaded.manifest)) || !bytes.Equal(parsed.Token(), loaded.token) {
			return nil, nil
		}
		return loaded, nil
	}
	if b.batch.proof != row.Proof || b.batch.token != row.Token {
		b.batch = newStampBatch(loaded)
	}
	if b.batch.tree == nil || row.Leaf < 0 || row.Leaf >= int64(len(b.batch.leaves)) || b.batch.leaves[row.Leaf] != row.Covers {
		return nil, nil
	}
	loaded.tree = b.batch.tree
	return loaded, nil
}

// covered returns "" if the stamp is over none of these.
func covered(row *storage.Stamp, manifests []string) string {
	for _, manifest := range manifests {
		if wire.DigestOf([]byte(manifest)) == row.Covers {
			return manifest
		}
	}
	return ""
}

func newStampBatch(s *incomingStamp) stampBatch {
	batch := stampBatch{proof: s.Proof, token: s.Token}
	const size = len(wire.Digest{})
	if len(s.proof) == 0 || len(s.proof)%size != 0 {
		return batch
	}
	for leaf := range slices.Chunk(s.proof, size) {
		batch.leaves = append(batch.leaves, wire.Digest(leaf))
	}
	if tree := stamp.NewTree(batch.leaves); tree.StampedBy(s.token) {
		batch.tree = tree
	}
	return batch
}

// file returns the stamp as it would lie beside a bundle.
func (s *incomingStamp) file() []byte {
	if s.tree == nil {
		return s.proof
	}
	return s.tree.Record(int(s.Leaf), s.token)
}

// hasProof reports whether a stamp could be handed over. It does not read the manifest.
func (b *stampBook) hasProof(row *storage.Stamp) (bool, error) {
	if remote, ok := b.rows.(storage.Remote); ok && row.Leaf == storage.WholeStamp { // spares a request for each
		heads, err := remote.Heads(storage.StampBlob, row.Proof)
		return len(heads) > 0, err
	}
	if row.Leaf == storage.WholeStamp {
		b.mu.Lock()
		defer b.mu.Unlock()
		_, found, err := b.files.Get(storage.StampBlob, row.Proof)
		return found, err
	}
	loaded, err := b.load(row, nil)
	return loaded != nil, err
}

const hintLostStamp = "import the snapshot again with its stamp beside it; without that, `archive copy` takes all the rest"

func lostStamp() wire.Faults {
	return storage.Damage(hintLostStamp, "a stamp of this snapshot is missing or changed")
}

func lostStampOf(snapshot wire.Digest) wire.Faults {
	return storage.Damage(hintLostStamp, "a stamp of snapshot %s is missing or changed", snapshot)
}
