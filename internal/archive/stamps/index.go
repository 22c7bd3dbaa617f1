// Package stamps reads an archive's timestamps: which one dates a snapshot, whether any
// is lost, how each was renewed, and which snapshots still need one.
package stamps

import (
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Index reads an archive's stamps, and checks each token once. It is safe for concurrent use.
type Index struct {
	rows    storage.Reader
	checker *stamp.Checker

	mu     sync.Mutex
	files  *blobs.Store
	chains map[wire.Digest][]chain // by a row's token; nil for one that is lost or bad
	// batch is the last one used. A batch's stamps are stored together.
	batch batch
	// These two are nil until they are needed.
	runs     *runs
	renewals *Renewals
}

// batch is the snapshots that one token covers.
type batch struct {
	proof, token wire.Digest
	leaves       []wire.Digest
	tree         *stamp.Tree // nil unless the token is over it
}

// NewIndex takes nil anchors to trust no authority.
func NewIndex(rows storage.Reader, anchors *rules.Anchors) *Index {
	chains := map[wire.Digest][]chain{}
	return &Index{rows: rows, checker: stamp.NewChecker(anchors), files: blobs.New(rows), chains: chains}
}

// Checked is a stamp's row, with what its best chain says.
type Checked struct {
	Row *storage.Stamp
	*stamp.Result
}

// Time returns nil for no stamp.
func (c *Checked) Time() *wire.Time {
	if c == nil {
		return nil
	}
	return &c.At
}

// Covered returns the signed manifest that the stamp is over, or "" if that signature is lost.
func (c Checked) Covered(s *blobs.Snapshot) string {
	manifest := covered(c.Row, s.Tokens)
	if manifest == "" || c.Row.OtherKey != (blobs.KeyID(manifest) != s.Kid) {
		return ""
	}
	return manifest
}

// covered returns "" if the stamp is over none of the manifests.
func covered(row *storage.Stamp, manifests []string) string {
	for _, manifest := range manifests {
		if wire.DigestOf([]byte(manifest)) == row.Covers {
			return manifest
		}
	}
	return ""
}

// Of returns an import's stamps, the trusted first and then the earliest, and the
// number whose row or token is lost. It does not look at their proofs.
func (x *Index) Of(number int64) (found []Checked, lost int, err error) {
	rows, lost, err := x.rowsOf(number)
	if err != nil {
		return nil, 0, err
	}
	for _, row := range rows {
		chains, err := x.chainsUnder(row.Token)
		if err != nil {
			return nil, 0, err
		}
		if chains == nil {
			lost++
			continue
		}
		found = append(found, Checked{row, &chains[0].Result})
	}
	slices.SortStableFunc(found, func(a, b Checked) int { return bestFirst(a.Result, b.Result) })
	return found, lost, nil
}

// Intact is [Index.Of] without the stamps that fail a further test. It reports whether any is lost or fails.
func (x *Index) Intact(number int64, test func(Checked) (bool, error)) (intact []Checked, damaged bool, err error) {
	found, lost, err := x.Of(number)
	for _, one := range found {
		passes, err := test(one)
		if err != nil {
			return nil, false, err
		}
		if passes {
			intact = append(intact, one)
		}
	}
	return intact, lost > 0 || len(intact) < len(found), err
}

// OfHole returns the sound stamps of a snapshot whose manifest is not at hand, and reports whether it has others.
func (x *Index) OfHole(number int64) (sound []Stamp, damaged bool, err error) {
	_, damaged, err = x.Intact(number, func(one Checked) (bool, error) {
		loaded, err := x.Load(one.Row, nil)
		if loaded != nil {
			sound = append(sound, *loaded)
		}
		return loaded != nil, err
	})
	return sound, damaged, err
}

// Effective returns the stamp that dates a snapshot under its first signature, or nil.
func Effective(found []Checked) *Checked {
	for i, s := range found {
		if s.Trusted && !s.Row.OtherKey {
			return &found[i]
		}
	}
	return nil
}

// chainsUnder is [Index.chainsOf] for a row's token.
func (x *Index) chainsUnder(digest wire.Digest) ([]chain, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if chains, known := x.chains[digest]; known {
		return chains, nil
	}
	tokens, _, err := x.files.Get(storage.StampBlob, digest)
	if err != nil {
		return nil, err
	}
	var chains []chain
	if own := stamp.SplitChain(tokens); own != nil {
		if chains, err = x.chainsOf(own); err != nil {
			return nil, err
		}
	}
	x.chains[digest] = chains
	return chains, nil
}

// Stamp is a sound stamp with its blobs.
type Stamp struct {
	Row          storage.Stamp
	Token, Proof []byte
	// Manifest is the signed manifest that it covers. It is "" for one that is known to be stored.
	Manifest string

	tree *stamp.Tree // nil for a stamp that came as a file
	// chain has its own tokens. Where an earlier release stored its file, Token has only the first of them.
	chain stamp.Chain
}

// CoversAny reports whether the stamp is over one of some signed manifests.
func (s Stamp) CoversAny(manifests []string) bool { return covered(&s.Row, manifests) != "" }

// FromFiles takes stamps that the verifier has passed.
func FromFiles(given *verify.Stamps, manifest string) (all []Stamp, err error) {
	if given == nil || sealed.Open(given) == nil {
		return nil, nil
	}
	for _, file := range *sealed.Open(given) {
		parsed, err := stamp.Parse(file)
		if err != nil {
			return nil, err
		}
		tokens := slices.Concat(parsed.Chain()...)
		row := storage.Stamp{
			Covers: wire.DigestOf([]byte(manifest)), Token: wire.DigestOf(tokens),
			Proof: wire.DigestOf(file), Leaf: storage.WholeStamp,
		}
		all = append(all, Stamp{Row: row, Token: tokens, Proof: file, Manifest: manifest})
	}
	return all, nil
}

// Load returns a stored stamp, or nil unless its token is over the manifest that it
// claims to cover. Of one that came as a file, that is tested only if manifests are given.
func (x *Index) Load(row *storage.Stamp, manifests []string) (loaded *Stamp, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	loaded = &Stamp{Row: *row, Manifest: covered(row, manifests)}
	loaded.Token, _, err = x.files.Get(storage.StampBlob, row.Token)
	if err != nil {
		return nil, err
	}
	loaded.Proof, _, err = x.files.Get(storage.StampBlob, row.Proof)
	if err != nil {
		return nil, err
	}
	if loaded.chain = stamp.SplitChain(loaded.Token); loaded.chain == nil {
		return nil, nil
	}
	if row.Leaf == storage.WholeStamp {
		parsed, bad := stamp.Parse(loaded.Proof)
		if bad != nil || manifests != nil && !parsed.Covers([]byte(loaded.Manifest)) ||
			!parsed.Chain().StartsWith(loaded.chain) {
			return nil, nil
		}
		loaded.chain = parsed.Chain()
		return loaded, nil
	}
	if x.batch.proof != row.Proof || x.batch.token != row.Token {
		x.batch = newBatch(loaded)
	}
	leaves := x.batch.leaves
	if x.batch.tree == nil || row.Leaf < 0 || row.Leaf >= int64(len(leaves)) || leaves[row.Leaf] != row.Covers {
		return nil, nil
	}
	loaded.tree = x.batch.tree
	return loaded, nil
}

const leafBytes = len(wire.Digest{})

// leavesIn returns nil unless a proof is some leaves.
func leavesIn(proof []byte) (leaves []wire.Digest) {
	if len(proof)%leafBytes != 0 {
		return nil
	}
	for leaf := range slices.Chunk(proof, leafBytes) {
		leaves = append(leaves, wire.Digest(leaf))
	}
	return leaves
}

func newBatch(s *Stamp) batch {
	b := batch{proof: s.Row.Proof, token: s.Row.Token, leaves: leavesIn(s.Proof)}
	if b.leaves == nil {
		return b
	}
	if tree := stamp.NewTree(b.leaves); tree.StampedBy(s.Token) {
		b.tree = tree
	}
	return b
}

// hasProof reports whether a stamp could be handed over. It does not read the manifest.
func (x *Index) hasProof(one Checked) (bool, error) {
	row := one.Row
	if row.Leaf != storage.WholeStamp {
		loaded, err := x.Load(row, nil)
		return loaded != nil, err
	}
	if remote, ok := x.rows.(storage.Remote); ok { // spares a request for each
		heads, err := remote.Heads(storage.StampBlob, row.Proof)
		return len(heads) > 0, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	_, found, err := x.files.Get(storage.StampBlob, row.Proof)
	return found, err
}

// HintLost is the way out of a lost stamp.
const HintLost = "import the snapshot again with its stamp beside it; without that, `archive copy` takes all the rest"

// Lost is the fault of a snapshot that has lost a stamp.
func Lost(snapshot wire.Digest) wire.Faults {
	return storage.Damage(HintLost, "a stamp of snapshot %s is missing or changed", snapshot)
}
