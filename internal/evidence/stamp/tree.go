package stamp

import (
	"crypto"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Tree lets one token stamp many manifests. Archives keep only the leaves, so
// its shape is a stored format: neighbours are paired in the order given, and
// an odd one out is carried up as it is.
type Tree struct {
	levels [][]wire.Digest // from the leaves to the root
}

// NewTree takes the digest of each manifest.jws. It needs at least one.
func NewTree(leaves []wire.Digest) *Tree {
	level := slices.Clone(leaves)
	tree := &Tree{levels: [][]wire.Digest{level}}
	for len(level) > 1 {
		parents := make([]wire.Digest, 0, (len(level)+1)/2)
		for pair := range slices.Chunk(level, 2) {
			parent := pair[0]
			if len(pair) == 2 {
				parent = wire.Digest(join(crypto.SHA256, [][]byte{pair[0][:], pair[1][:]}))
			}
			parents = append(parents, parent)
		}
		level = parents
		tree.levels = append(tree.levels, level)
	}
	return tree
}

// Root is the digest to have stamped.
func (t *Tree) Root() wire.Digest { return t.levels[len(t.levels)-1][0] }

// StampedBy reports whether a token is over the root. It checks no signature.
func (t *Tree) StampedBy(token []byte) bool {
	parsed, err := parseToken(token)
	root := t.Root()
	return err == nil && parsed.isOver(root[:])
}

// Record returns the evidence record of leaf i, given a token over the root.
func (t *Tree) Record(i int, token []byte) []byte {
	sha256 := encode(func(b *cryptobyte.Builder) { b.AddASN1ObjectIdentifier(oidSHA256) })
	timestamp := element(asn1.SEQUENCE, element(field(0), sha256), t.reduced(i), token)
	chain := element(asn1.SEQUENCE, timestamp)
	return element(asn1.SEQUENCE,
		element(asn1.INTEGER, []byte{1}),
		element(asn1.SEQUENCE, element(asn1.SEQUENCE, sha256)),
		element(asn1.SEQUENCE, chain))
}

// reduced encodes the way from leaf i to the root. It has one value a list,
// since other software disagrees about longer ones.
func (t *Tree) reduced(i int) []byte {
	if len(t.levels) == 1 {
		return nil
	}
	list := func(value wire.Digest) []byte {
		return element(asn1.SEQUENCE, element(asn1.OCTET_STRING, value[:]))
	}
	lists := [][]byte{list(t.levels[0][i])}
	for _, level := range t.levels {
		if sibling := i ^ 1; sibling < len(level) {
			lists = append(lists, list(level[sibling]))
		}
		i /= 2
	}
	return element(field(2), lists...)
}

func element(tag asn1.Tag, contents ...[]byte) []byte {
	return encode(func(b *cryptobyte.Builder) {
		b.AddASN1(tag, func(b *cryptobyte.Builder) {
			for _, part := range contents {
				b.AddBytes(part)
			}
		})
	})
}

func encode(add cryptobyte.BuilderContinuation) []byte {
	var builder cryptobyte.Builder
	add(&builder)
	return builder.BytesOrPanic()
}
