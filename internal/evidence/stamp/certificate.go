package stamp

import (
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

const (
	oidExtendedKeyUsage = "2.5.29.37"

	// A larger key would let a stranger's token take minutes to check.
	maxRSABits = 16384
)

// NameOf returns the name of a certificate's holder, as one short printable line.
func NameOf(certificate *x509.Certificate) string {
	name := certificate.Subject.CommonName
	if name == "" {
		name = certificate.Subject.String()
	}
	return printable(fmt.Sprintf("%.200s", name))
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func parseCertificates(set cryptobyte.String) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for !set.Empty() {
		var der cryptobyte.String
		var tag asn1.Tag
		if !set.ReadAnyASN1Element(&der, &tag) {
			return nil, malformed("list of certificates")
		}
		switch tag {
		case field(0), field(1), field(2), field(3):
			continue // attribute certificates and the like, which hold no key
		}
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("holds a certificate that cannot be read: %s", printable(err.Error()))
		}
		if key, ok := certificate.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() > maxRSABits {
			return nil, fmt.Errorf("holds an RSA key over the limit of %d bits", maxRSABits)
		}
		certificates = append(certificates, certificate)
	}
	return certificates, nil
}

// CheckUsage applies RFC 3161, section 2.3, to the certificate that signs tokens.
func CheckUsage(certificate *x509.Certificate) error {
	critical := false
	for _, extension := range certificate.Extensions {
		if extension.Id.String() == oidExtendedKeyUsage {
			critical = extension.Critical
		}
	}
	usages := certificate.ExtKeyUsage
	if !critical || len(usages) != 1 || usages[0] != x509.ExtKeyUsageTimeStamping || len(certificate.UnknownExtKeyUsage) > 0 {
		return errors.New("its certificate does not have time stamping as its one, critical, extended key usage")
	}
	return nil
}
