package keyfile

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const maxCertificateBytes = 16 << 20

// Purpose is the extended key usage for which certificates are to be trusted.
type Purpose asn1.ObjectIdentifier

// The purposes of RFC 5280, section 4.2.1.12.
var (
	TLSServers   = Purpose{1, 3, 6, 1, 5, 5, 7, 3, 1}
	Timestamping = Purpose{1, 3, 6, 1, 5, 5, 7, 3, 8}
	anyPurpose   = asn1.ObjectIdentifier{2, 5, 29, 37, 0}
)

// Certificates reads every certificate in a PEM or DER file: at least one, and
// all of them or none. It refuses a file that marks one as not for the purpose,
// unless that is nil.
func Certificates(path string, purpose Purpose) ([]*x509.Certificate, error) {
	data, err := files.Read(path, maxCertificateBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the certificate: %w", err)
	}
	certificates, err := x509.ParseCertificates(data)
	if err != nil || len(certificates) == 0 {
		certificates, err = parsePEMCertificates(data, purpose)
	}
	if err != nil {
		return nil, fmt.Errorf("certificate file %s %w", path, err)
	}
	return certificates, nil
}

// ServerRoots reads a file of certificate authorities, as [Certificates] does.
func ServerRoots(path string) (*x509.CertPool, error) {
	certificates, err := Certificates(path, TLSServers)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

var (
	// boundary finds what is left of a block's BEGIN or END line, outside a comment.
	boundary = regexp.MustCompile(`(?m)(^|\r)[^#\r\n]*\b(BEGIN|END) [A-Z0-9 ]*(CERT|CRL|KEY|PARAMETERS|PKCS7|CMS)`)
	// derTags are in every DER certificate, and in no text.
	derTags = "\x02\x03\x06"
)

func parsePEMCertificates(data []byte, purpose Purpose) (certificates []*x509.Certificate, err error) {
	text, err := textOf(data)
	if err != nil {
		return nil, err
	}
	if bytes.ContainsAny(text, derTags) {
		return nil, errors.New("is neither PEM text nor whole DER certificates that can be read; " + pkcs7Cause + "; " + curveCause)
	}
	// Files that were joined end to end keep each one's byte order mark.
	text = bytes.ReplaceAll(text, []byte("\uFEFF"), nil)
	blocks := 0
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks++
		// A server's key often shares the file of its certificate.
		if strings.HasSuffix(block.Type, "PRIVATE KEY") || strings.HasSuffix(block.Type, " PARAMETERS") {
			continue
		}
		certificate, err := certificateIn(block, purpose)
		if err != nil {
			return nil, fmt.Errorf("cannot be taken whole: block %d %w", blocks, err)
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, errors.New("holds no PEM certificate that can be read, and is not DER; " + pemCauses)
	}
	// pem.Decode passes over a damaged block without a word.
	// Without its zeros, a part in UTF-16 shows its boundaries beside a part in UTF-8.
	if len(boundary.FindAllIndex(bytes.ReplaceAll(data, []byte{0}, nil), -1)) > 2*blocks {
		return nil, fmt.Errorf("has a damaged block beside the %d that can be read; %s", blocks, pemCauses)
	}
	return certificates, nil
}

const (
	curveCause = "an EC key must have a named NIST curve, not explicit parameters or a Brainpool curve"
	pkcs7Cause = "take the certificates out of a PKCS #7 file (.p7b) with `openssl pkcs7 -print_certs`, adding `-inform DER` if it is binary"
)

func certificateIn(block *pem.Block, purpose Purpose) (*x509.Certificate, error) {
	der := block.Bytes
	switch block.Type {
	case "CERTIFICATE", "X509 CERTIFICATE", "X.509 CERTIFICATE":
	case "TRUSTED CERTIFICATE":
		var certificate asn1.RawValue
		settings, err := asn1.Unmarshal(der, &certificate)
		if err != nil {
			return nil, fmt.Errorf("is damaged: %w", err)
		}
		if err := checkTrustSettings(settings, purpose); err != nil {
			return nil, err
		}
		der = certificate.FullBytes
	case "PKCS7", "CMS":
		return nil, fmt.Errorf("is of type %s, and no certificate; %s", wire.Quote(block.Type), pkcs7Cause)
	default:
		return nil, fmt.Errorf("is of type %s, and no certificate; keep the certificates in a file of their own", wire.Quote(block.Type))
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("is a certificate that cannot be read (%w); remove it or replace it, and note that %s", err, curveCause)
	}
	return certificate, nil
}

// checkTrustSettings reads what OpenSSL puts after a TRUSTED CERTIFICATE. Such a
// block may exist only to distrust its certificate.
func checkTrustSettings(der []byte, purpose Purpose) error {
	if len(der) == 0 || purpose == nil {
		return nil
	}
	var settings struct {
		Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
		Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
	}
	if rest, err := asn1.Unmarshal(der, &settings); err != nil || len(rest) > 0 {
		return errors.New("has trust settings that cannot be read")
	}
	covers := func(usage asn1.ObjectIdentifier) bool {
		return usage.Equal(asn1.ObjectIdentifier(purpose)) || usage.Equal(anyPurpose)
	}
	isForOthers := len(settings.Trusted) > 0 && !slices.ContainsFunc(settings.Trusted, covers)
	if isForOthers || slices.ContainsFunc(settings.Rejected, covers) {
		return errors.New("is marked as not trusted for this use; remove it, or drop the mark with `openssl x509 -in OLD -out NEW`")
	}
	return nil
}
