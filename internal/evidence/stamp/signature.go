package stamp

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
)

type scheme int

const (
	schemePKCS1 scheme = iota + 1
	schemePSS
	schemeECDSA
)

// signatureAlgorithms has a hash for those that name one. The rest take the signer's.
var signatureAlgorithms = map[string]struct {
	scheme scheme
	hash   crypto.Hash
}{
	"1.2.840.113549.1.1.1":  {scheme: schemePKCS1},
	"1.2.840.113549.1.1.11": {schemePKCS1, crypto.SHA256},
	"1.2.840.113549.1.1.12": {schemePKCS1, crypto.SHA384},
	"1.2.840.113549.1.1.13": {schemePKCS1, crypto.SHA512},
	"1.2.840.113549.1.1.10": {scheme: schemePSS},
	"1.2.840.10045.2.1":     {scheme: schemeECDSA},
	"1.2.840.10045.4.3.2":   {schemeECDSA, crypto.SHA256},
	"1.2.840.10045.4.3.3":   {schemeECDSA, crypto.SHA384},
	"1.2.840.10045.4.3.4":   {schemeECDSA, crypto.SHA512},
}

func (s *signer) scheme() (scheme, error) {
	named, known := signatureAlgorithms[s.algorithm.oid]
	if !known || named.hash != 0 && named.hash != s.hash {
		return 0, fmt.Errorf("is not signed by RSA or ECDSA with its own %s digest (%.60s)", s.hash, s.algorithm.oid)
	}
	return named.scheme, nil
}

func (s *signer) checkSignature(scheme scheme, certificate *x509.Certificate) error {
	digest := sum(s.hash, s.attributes)
	sound := false
	switch key := certificate.PublicKey.(type) {
	case *ecdsa.PublicKey:
		sound = scheme == schemeECDSA && ecdsa.VerifyASN1(key, digest, s.signature)
	case *rsa.PublicKey:
		switch scheme {
		case schemePKCS1:
			sound = rsa.VerifyPKCS1v15(key, s.hash, digest, s.signature) == nil
		case schemePSS:
			sound = rsa.VerifyPSS(key, s.hash, digest, s.signature, nil) == nil
		}
	}
	if !sound {
		return errors.New("has a signature that fails under the certificate that it names")
	}
	return nil
}
