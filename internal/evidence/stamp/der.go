package stamp

import (
	"bytes"
	"crypto"
	_ "crypto/sha1" // for certificate ids only
	_ "crypto/sha256"
	_ "crypto/sha512"
	encoding "encoding/asn1"
	"fmt"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var oidSHA256 = encoding.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 2, 1}

var hashes = map[string]crypto.Hash{
	"1.3.14.3.2.26":          crypto.SHA1,
	oidSHA256.String():       crypto.SHA256,
	"2.16.840.1.101.3.4.2.2": crypto.SHA384,
	"2.16.840.1.101.3.4.2.3": crypto.SHA512,
}

func malformed(part string) error { return fmt.Errorf("has a malformed %s", part) }

// field and primitiveField are the tag [number].
func field(number uint8) asn1.Tag          { return primitiveField(number).Constructed() }
func primitiveField(number uint8) asn1.Tag { return asn1.Tag(number).ContextSpecific() }

// whole returns the contents of der, if that is one element and nothing more.
func whole(der cryptobyte.String, tag asn1.Tag) (cryptobyte.String, bool) {
	var contents cryptobyte.String
	ok := der.ReadASN1(&contents, tag) && der.Empty()
	return contents, ok
}

// elements returns the contents of each element of a list, which all have one tag.
func elements(list cryptobyte.String, tag asn1.Tag) ([]cryptobyte.String, bool) {
	var all []cryptobyte.String
	for !list.Empty() {
		var contents cryptobyte.String
		if !list.ReadASN1(&contents, tag) {
			return nil, false
		}
		all = append(all, contents)
	}
	return all, true
}

// isFramed reports whether each list is whole DER elements, and so is every constructed element within it.
func isFramed(lists ...cryptobyte.String) bool {
	for lists = slices.Clone(lists); len(lists) > 0; {
		list := lists[len(lists)-1]
		lists = lists[:len(lists)-1]
		for !list.Empty() {
			var contents cryptobyte.String
			var tag asn1.Tag
			if !list.ReadAnyASN1(&contents, &tag) {
				return false
			}
			if tag == tag.Constructed() {
				lists = append(lists, contents)
			}
		}
	}
	return true
}

func readOID(from *cryptobyte.String, dotted *string) bool {
	var oid encoding.ObjectIdentifier
	if !from.ReadASN1ObjectIdentifier(&oid) {
		return false
	}
	*dotted = oid.String()
	return true
}

func readVersion(from *cryptobyte.String, allowed ...int) bool {
	var version int
	return from.ReadASN1Integer(&version) && slices.Contains(allowed, version)
}

// algorithm is an AlgorithmIdentifier.
type algorithm struct {
	oid        string
	parameters cryptobyte.String // empty if absent or NULL
}

func (a *algorithm) read(from *cryptobyte.String, tag asn1.Tag) bool {
	if !from.ReadASN1(&a.parameters, tag) || !readOID(&a.parameters, &a.oid) {
		return false
	}
	if bytes.Equal(a.parameters, encoding.NullBytes) {
		a.parameters = nil
	}
	return true
}

func isAlgorithmList(list cryptobyte.String) bool {
	for !list.Empty() {
		if !new(algorithm).read(&list, asn1.SEQUENCE) {
			return false
		}
	}
	return true
}

// hash returns 0 for anything but SHA-1, SHA-256, SHA-384 and SHA-512.
func (a algorithm) hash() crypto.Hash {
	if !a.parameters.Empty() {
		return 0
	}
	return hashes[a.oid]
}

func (a algorithm) strongHash(use string) (crypto.Hash, error) {
	hash := a.hash()
	if hash == 0 || hash == crypto.SHA1 {
		return 0, fmt.Errorf("uses another hash than SHA-256, SHA-384 or SHA-512 for its %s (%.60s)", use, a.oid)
	}
	return hash, nil
}

func sum(hash crypto.Hash, data []byte) []byte {
	state := hash.New()
	state.Write(data)
	return state.Sum(nil)
}

// join makes a node of the hash tree. It sorts values in place.
func join(hash crypto.Hash, values [][]byte) []byte {
	slices.SortFunc(values, bytes.Compare)
	return sum(hash, bytes.Join(values, nil))
}

// nodeOf is [join] for a tree's first list, whose one value is carried up as it is.
func nodeOf(hash crypto.Hash, values [][]byte) []byte {
	if len(values) == 1 {
		return values[0]
	}
	return join(hash, values)
}
