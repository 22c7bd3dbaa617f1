package keyfile

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const maxCertificateBytes = 1 << 20

// Certificates reads every certificate in a PEM or DER file: at least one, and
// all of them or none.
func Certificates(path string) ([]*x509.Certificate, error) {
	data, err := files.Read(path, maxCertificateBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the certificate: %w", err)
	}
	certificates, err := x509.ParseCertificates(data)
	if err != nil || len(certificates) == 0 {
		certificates, err = parsePEMCertificates(data)
	}
	if err != nil {
		return nil, fmt.Errorf("certificate file %s %w", path, err)
	}
	return certificates, nil
}

func parsePEMCertificates(data []byte) ([]*x509.Certificate, error) {
	text, err := textOf(data)
	if err != nil {
		return nil, err
	}
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("has a certificate that cannot be read, number %d: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, errors.New("holds no X.509 certificate as PEM or DER; " + PEMCauses)
	}
	// pem.Decode passes over a damaged block without a word.
	if begun := bytes.Count(text, []byte("BEGIN CERTIFICATE-")); begun > len(certificates) {
		return nil, fmt.Errorf("begins %d certificates, and only %d can be read; %s", begun, len(certificates), PEMCauses)
	}
	return certificates, nil
}
