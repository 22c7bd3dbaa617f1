package stamp

import (
	"bytes"
	"crypto"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Tree lets one token stamp many manifests, or renew many chains. Archives keep
// only the leaves, so its shape is a stored format: neighbours are paired in the
// order given, and an odd one out is carried up as it is.
type Tree struct {
	levels [][]wire.Digest // from the leaves to the root
}

// NewTree takes the digest of each manifest.jws, or the [Chain.Leaf] of each chain. It needs at least one.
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

var (
	sha256Algorithm = encode(func(b *cryptobyte.Builder) { b.AddASN1ObjectIdentifier(oidSHA256) })
	// recordHeader is the version and the list of hashes of a record that this package begins.
	recordHeader = slices.Concat(element(asn1.INTEGER, []byte{1}),
		element(asn1.SEQUENCE, element(asn1.SEQUENCE, sha256Algorithm)))
)

// Record returns the evidence record of leaf i, given a token over the root.
func (t *Tree) Record(i int, token []byte) []byte {
	return encodeRecord(recordHeader, t.timestamp(i, [][]byte{t.levels[0][i][:]}, token))
}

func encodeRecord(header []byte, timestamps ...[]byte) []byte {
	return element(asn1.SEQUENCE, header, element(asn1.SEQUENCE, element(asn1.SEQUENCE, timestamps...)))
}

// timestamp encodes a token with the way to its imprint from the values of leaf i. Each further list has one value,
// since other software disagrees about longer ones.
func (t *Tree) timestamp(i int, first [][]byte, token []byte) []byte {
	lists := [][]byte{encodeList(first...)}
	for _, level := range t.levels {
		if sibling := i ^ 1; sibling < len(level) {
			lists = append(lists, encodeList(level[sibling][:]))
		}
		i /= 2
	}
	var tree []byte
	if len(lists) > 1 || len(first) > 1 {
		tree = element(field(2), lists...)
	}
	return element(asn1.SEQUENCE, element(field(0), sha256Algorithm), tree, token)
}

func encodeList(values ...[]byte) []byte {
	var encoded [][]byte
	for _, value := range slices.SortedFunc(slices.Values(values), bytes.Compare) {
		encoded = append(encoded, element(asn1.OCTET_STRING, value))
	}
	return element(asn1.SEQUENCE, encoded...)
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
