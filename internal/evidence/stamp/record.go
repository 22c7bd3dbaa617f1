package stamp

import (
	"crypto"
	"errors"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

var errMixedHashes = errors.New("uses one hash for its tree and another for its token")

// parseRecord reads the contents of an EvidenceRecord (RFC 4998, section 3.1).
func parseRecord(record cryptobyte.String) (*Stamp, error) {
	var algorithms, sequence cryptobyte.String
	ok := readVersion(&record, 1) &&
		record.ReadASN1(&algorithms, asn1.SEQUENCE) && isAlgorithmList(algorithms) &&
		record.SkipOptionalASN1(field(0)) && // cryptoInfos
		record.SkipOptionalASN1(field(1)) && // encryptionInfo
		record.ReadASN1(&sequence, asn1.SEQUENCE) &&
		record.Empty()
	if !ok {
		return nil, malformed("evidence record")
	}
	chains, ok := elements(sequence, asn1.SEQUENCE)
	if !ok || len(chains) == 0 {
		return nil, malformed("list of timestamp chains")
	}
	timestamps, ok := elements(chains[0], asn1.SEQUENCE)
	if !ok || len(timestamps) == 0 {
		return nil, malformed("timestamp chain")
	}
	// Every later timestamp is a renewal, which proves no earlier time.
	return parseArchiveTimestamp(timestamps[0])
}

func parseArchiveTimestamp(body cryptobyte.String) (*Stamp, error) {
	var treeHash algorithm
	var tree, token cryptobyte.String
	var hasTree bool
	namesHash := body.PeekASN1Tag(field(0))
	ok := (!namesHash || treeHash.read(&body, field(0))) &&
		body.SkipOptionalASN1(field(1)) && // attributes
		body.ReadOptionalASN1(&tree, &hasTree, field(2)) &&
		body.ReadASN1Element(&token, asn1.SEQUENCE) &&
		body.Empty()
	if !ok {
		return nil, malformed("archive timestamp")
	}
	stamp, err := parseBare(token)
	if err != nil {
		return nil, err
	}
	if namesHash && treeHash.hash() != stamp.token.imprintHash {
		return nil, errMixedHashes
	}
	if hasTree {
		stamp.lists, err = parseTree(tree, stamp.token.imprintHash)
		if err != nil {
			return nil, err
		}
	}
	return stamp, nil
}

func parseTree(tree cryptobyte.String, hash crypto.Hash) ([][][]byte, error) {
	encodedLists, ok := elements(tree, asn1.SEQUENCE)
	if !ok || len(encodedLists) == 0 {
		return nil, malformed("hash tree")
	}
	lists := make([][][]byte, len(encodedLists))
	for i, encoded := range encodedLists {
		values, ok := elements(encoded, asn1.OCTET_STRING)
		if !ok {
			return nil, malformed("hash tree")
		}
		for _, value := range values {
			// Values are joined with no separator, so others could pass off
			// any 32 bytes of a stamped document as a manifest's hash.
			if len(value) != hash.Size() {
				return nil, errMixedHashes
			}
			lists[i] = append(lists[i], value)
		}
	}
	return lists, nil
}
