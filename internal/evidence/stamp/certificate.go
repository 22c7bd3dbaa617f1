package stamp

import (
	"crypto/rsa"
	"crypto/x509"
	encoding "encoding/asn1"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

const (
	oidExtendedKeyUsage = "2.5.29.37"
	oidQCStatements     = "1.3.6.1.5.5.7.1.3"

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

// parseCertificate allows critical qcStatements (RFC 3739, section 3.2.6). They
// state a certificate's legal standing, and limit no timestamp.
func parseCertificate(der []byte) (*x509.Certificate, error) {
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	certificate.UnhandledCriticalExtensions = slices.DeleteFunc(certificate.UnhandledCriticalExtensions,
		func(oid encoding.ObjectIdentifier) bool { return oid.String() == oidQCStatements })
	return certificate, nil
}

// carriedCertificates are those in a token. No signature of the token covers them.
type carriedCertificates struct {
	readable   []*x509.Certificate
	unreadable []unreadableCertificate
}

// unreadableCertificate is damaged, or has what Go lacks, such as a Brainpool curve.
type unreadableCertificate struct {
	der []byte
	err error
}

func parseCertificates(set cryptobyte.String) (*carriedCertificates, error) {
	carried := new(carriedCertificates)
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
		certificate, err := parseCertificate(der)
		if err != nil {
			err = fmt.Errorf("holds a certificate that this program cannot read (%.200s)", printable(err.Error()))
			carried.unreadable = append(carried.unreadable, unreadableCertificate{der, err})
			continue
		}
		if key, ok := certificate.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() > maxRSABits {
			return nil, fmt.Errorf("holds an RSA key over the limit of %d bits", maxRSABits)
		}
		carried.readable = append(carried.readable, certificate)
	}
	return carried, nil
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
	if !critical || len(usages) != 1 || usages[0] != x509.ExtKeyUsageTimeStamping ||
		len(certificate.UnknownExtKeyUsage) > 0 {
		return errors.New("its certificate does not have time stamping as its one, critical, extended key usage")
	}
	return nil
}
