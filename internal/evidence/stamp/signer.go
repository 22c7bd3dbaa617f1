package stamp

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"errors"
	"math/big"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// The signed attributes that a token needs.
const (
	oidContentType          = "1.2.840.113549.1.9.3"
	oidMessageDigest        = "1.2.840.113549.1.9.4"
	oidSigningCertificate   = "1.2.840.113549.1.9.16.2.12"
	oidSigningCertificateV2 = "1.2.840.113549.1.9.16.2.47"
)

var errIDsDisagree = errors.New("has a signer id and an ESS certificate id that disagree")

// signer is a SignerInfo (RFC 5652, section 5.3).
type signer struct {
	// The signature does not cover the signer id, which is one of these two.
	issued *issuerSerial
	keyID  cryptobyte.String

	hash          crypto.Hash
	attributes    []byte // as they were signed
	contentDigest cryptobyte.String
	essIDs        []essID // one or two
	algorithm     algorithm
	signature     cryptobyte.String
}

// issuerSerial names a certificate by who issued it.
type issuerSerial struct {
	issuer cryptobyte.String
	serial big.Int
}

func (i *issuerSerial) is(issuer []byte, serial *big.Int) bool {
	return bytes.Equal(i.issuer, issuer) && i.serial.Cmp(serial) == 0
}

// essID is the signed name of the signer's certificate (RFC 2634, RFC 5035).
type essID struct {
	hash   crypto.Hash
	digest cryptobyte.String
	issued *issuerSerial // optional
}

func parseSigner(info cryptobyte.String) (*signer, error) {
	s := new(signer)
	var hash algorithm
	var attributes cryptobyte.String
	ok := readVersion(&info, 1, 3) &&
		s.readID(&info) &&
		hash.read(&info, asn1.SEQUENCE) &&
		info.ReadASN1Element(&attributes, field(0)) &&
		s.algorithm.read(&info, asn1.SEQUENCE) &&
		info.ReadASN1(&s.signature, asn1.OCTET_STRING) &&
		info.SkipOptionalASN1(field(1)) && // unsigned attributes
		info.Empty()
	if !ok {
		return nil, malformed("signer")
	}
	var err error
	s.hash, err = hash.strongHash("signature")
	if err != nil {
		return nil, err
	}
	// The attributes are signed as a SET, and sent under another tag.
	s.attributes = slices.Concat([]byte{byte(asn1.SET)}, attributes[1:])
	if err := s.parseAttributes(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *signer) readID(info *cryptobyte.String) bool {
	if info.PeekASN1Tag(primitiveField(0)) {
		return info.ReadASN1(&s.keyID, primitiveField(0)) && !s.keyID.Empty()
	}
	s.issued = new(issuerSerial)
	var id cryptobyte.String
	return info.ReadASN1(&id, asn1.SEQUENCE) &&
		id.ReadASN1Element(&s.issued.issuer, asn1.SEQUENCE) &&
		id.ReadASN1Integer(&s.issued.serial) &&
		id.Empty()
}

func (s *signer) parseAttributes() error {
	values, ok := attributeValues(s.attributes)
	if !ok {
		return malformed("list of signed attributes")
	}
	var contentType string
	typeValue := values[oidContentType]
	if !readOID(&typeValue, &contentType) || !typeValue.Empty() || contentType != oidTSTInfo {
		return errNotTimestamp
	}
	s.contentDigest, ok = whole(values[oidMessageDigest], asn1.OCTET_STRING)
	if !ok {
		return malformed("message digest")
	}
	for _, oid := range []string{oidSigningCertificate, oidSigningCertificateV2} {
		value, present := values[oid]
		if !present {
			continue
		}
		id, ok := parseESSID(value, oid == oidSigningCertificateV2)
		if !ok {
			return malformed("ESS certificate id")
		}
		if s.issued != nil && id.issued != nil && !s.issued.is(id.issued.issuer, &id.issued.serial) {
			return errIDsDisagree
		}
		s.essIDs = append(s.essIDs, id)
	}
	if len(s.essIDs) == 0 {
		return errors.New("has no ESS certificate id, so its signature names no certificate")
	}
	return nil
}

// attributeValues maps each attribute's type to the contents of its set of values.
func attributeValues(der []byte) (map[string]cryptobyte.String, bool) {
	set, _ := whole(der, asn1.SET)
	attributes, ok := elements(set, asn1.SEQUENCE)
	values := map[string]cryptobyte.String{}
	for _, attribute := range attributes {
		var oid string
		if !readOID(&attribute, &oid) {
			return nil, false
		}
		value, isSet := whole(attribute, asn1.SET)
		if _, repeated := values[oid]; repeated || !isSet {
			return nil, false
		}
		values[oid] = value
	}
	return values, ok
}

// parseESSID reads the first id of a SigningCertificate, which is the signer's.
func parseESSID(value cryptobyte.String, v2 bool) (essID, bool) {
	var ids, first cryptobyte.String
	body, ok := whole(value, asn1.SEQUENCE)
	if !ok || !body.ReadASN1(&ids, asn1.SEQUENCE) || !ids.ReadASN1(&first, asn1.SEQUENCE) {
		return essID{}, false
	}
	id := essID{hash: crypto.SHA1}
	if v2 {
		hash := algorithm{oid: oidSHA256.String()}
		if first.PeekASN1Tag(asn1.SEQUENCE) && !hash.read(&first, asn1.SEQUENCE) {
			return essID{}, false
		}
		id.hash = hash.hash()
	}
	if id.hash == 0 || !first.ReadASN1(&id.digest, asn1.OCTET_STRING) || len(id.digest) != id.hash.Size() {
		return essID{}, false
	}
	if first.Empty() {
		return id, true
	}
	id.issued = new(issuerSerial)
	var names, directoryName cryptobyte.String
	issued, ok := whole(first, asn1.SEQUENCE)
	ok = ok && issued.ReadASN1(&names, asn1.SEQUENCE) &&
		names.ReadASN1(&directoryName, field(4)) &&
		directoryName.ReadASN1Element(&id.issued.issuer, asn1.SEQUENCE) &&
		issued.ReadASN1Integer(&id.issued.serial)
	return id, ok
}

// certificateAmong returns the certificate that all the signer's ids name, or
// nil if none of them names any of the candidates.
func (s *signer) certificateAmong(candidates []*x509.Certificate) (*x509.Certificate, error) {
	var err error
	for _, candidate := range candidates {
		named := []bool{s.idNames(candidate)}
		for _, id := range s.essIDs {
			named = append(named, bytes.Equal(id.digest, sum(id.hash, candidate.Raw)))
			if id.issued != nil {
				named = append(named, id.issued.is(candidate.RawIssuer, candidate.SerialNumber))
			}
		}
		if !slices.Contains(named, false) {
			return candidate, nil
		}
		if slices.Contains(named, true) {
			err = errIDsDisagree
		}
	}
	return nil, err
}

func (s *signer) idNames(certificate *x509.Certificate) bool {
	if s.issued != nil {
		return s.issued.is(certificate.RawIssuer, certificate.SerialNumber)
	}
	return bytes.Equal(s.keyID, certificate.SubjectKeyId)
}
