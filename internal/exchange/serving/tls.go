package serving

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

const maxPEMBytes = 1 << 20

// WatchCertificate follows a server's certificate chain and its key through renewals.
func WatchCertificate(log *slog.Logger, chainPath, keyPath string) (*Watched[*tls.Certificate], error) {
	load := func() (*tls.Certificate, error) { return loadCertificate(chainPath, keyPath) }
	return Watch(log, load, chainPath, keyPath)
}

func loadCertificate(chainPath, keyPath string) (*tls.Certificate, error) {
	chain, err := readChain(chainPath)
	if err != nil {
		return nil, fmt.Errorf("cannot use the TLS certificate %s: %w", chainPath, err)
	}
	key, err := files.ReadText(keyPath, maxPEMBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the TLS key: %w", err)
	}
	// a joined file keeps each mark
	certificate, err := tls.X509KeyPair(chain, bytes.ReplaceAll(key, []byte("\uFEFF"), nil))
	if err != nil {
		const usualCauses = "the key must be PEM with LF or CRLF line ends, " +
			"be the certificate's and have no passphrase, " +
			"and an EC key must have a named curve, not explicit parameters (openssl req -pkeyopt " +
			"ec_param_enc:named_curve)"
		return nil, fmt.Errorf("cannot use the TLS certificate %s with the key %s: %w; %s",
			chainPath, keyPath, err, usualCauses)
	}
	return &certificate, nil
}

// readChain returns clean PEM, since [tls.X509KeyPair] would pass over a certificate that it cannot read.
func readChain(path string) (chain []byte, err error) {
	certificates, err := keyfile.Certificates(path, nil)
	for _, certificate := range certificates {
		chain = append(chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return chain, err
}

// NewClient is [authority.NewClient] for a process that outlives its CA file.
func NewClient(log *slog.Logger, caPath string) (*http.Client, error) {
	load := func() (*http.Client, error) { return authority.NewClient(caPath) }
	if caPath == "" {
		return load()
	}
	clients, err := Watch(log, load, caPath)
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: currentTransport{clients}}, nil
}

type currentTransport struct{ clients *Watched[*http.Client] }

func (t currentTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return t.clients.Current().Transport.RoundTrip(r)
}
