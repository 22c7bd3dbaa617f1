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
	var algorithms, cryptoInfos, encryptionInfo, sequence cryptobyte.String
	all := record
	ok := readVersion(&record, 1) &&
		record.ReadASN1(&algorithms, asn1.SEQUENCE) && isAlgorithmList(algorithms) &&
		record.ReadOptionalASN1(&cryptoInfos, nil, field(0)) &&
		record.ReadOptionalASN1(&encryptionInfo, nil, field(1)) && isFramed(cryptoInfos, encryptionInfo)
	header := all[:len(all)-len(record)]
	ok = ok && record.ReadASN1(&sequence, asn1.SEQUENCE) && record.Empty()
	if !ok {
		return nil, malformed("evidence record")
	}
	chains, ok := elements(sequence, asn1.SEQUENCE)
	if !ok || len(chains) == 0 || !isFramed(chains[1:]...) {
		return nil, malformed("list of timestamp chains")
	}
	timestamps, ok := elements(chains[0], asn1.SEQUENCE)
	if !ok || len(timestamps) == 0 || !isFramed(timestamps[1:]...) {
		return nil, malformed("timestamp chain")
	}
	first, err := parseArchiveTimestamp(timestamps[0])
	if err != nil {
		return nil, err
	}
	s := &Stamp{header: header, timestamps: []*timestamp{first}}
	for _, contents := range timestamps[1:min(len(timestamps), MaxChain)] {
		if s.badRenewal = s.addRenewal(contents); s.badRenewal != nil {
			break
		}
	}
	return s, nil
}

func (s *Stamp) addRenewal(contents cryptobyte.String) error {
	renewal, err := parseArchiveTimestamp(contents)
	previous := s.timestamps[len(s.timestamps)-1].token
	switch {
	case err != nil:
		return err
	case renewal.token.imprintHash != previous.imprintHash:
		return errors.New("uses another hash than the timestamp before it")
	case !renewal.covers(previous.der):
		return errors.New("does not cover the timestamp before it")
	}
	s.timestamps = append(s.timestamps, renewal)
	return nil
}

func parseArchiveTimestamp(body cryptobyte.String) (_ *timestamp, err error) {
	t := &timestamp{contents: body}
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
	t.token, err = parseToken(token)
	if err != nil {
		return nil, err
	}
	if namesHash && treeHash.hash() != t.token.imprintHash {
		return nil, errMixedHashes
	}
	if hasTree {
		t.lists, err = parseTree(tree, t.token.imprintHash)
		if err != nil {
			return nil, err
		}
	}
	return t, nil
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
