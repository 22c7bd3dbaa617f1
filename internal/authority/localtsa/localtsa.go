// Package localtsa is an RFC 3161 timestamp authority in this process, for the
// demo and for tests. Its clock can be set, so its stamps prove nothing.
package localtsa

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/digitorus/timestamp"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const maxRequestBytes = 4 << 10

var (
	oidExtendedKeyUsage = asn1.ObjectIdentifier{2, 5, 29, 37}
	oidTimeStamping     = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 8}
	oidExamplePolicy    = asn1.ObjectIdentifier{2, 999, 1}
)

// Authority is an [http.Handler]. It is safe for concurrent use.
type Authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
	setTime     atomic.Pointer[time.Time]
	requests    atomic.Int64
}

// New makes an authority with a new key, and a certificate that it signs itself.
func New(name string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	usage, err := asn1.Marshal([]asn1.ObjectIdentifier{oidTimeStamping})
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:         pkix.Name{CommonName: name},
		NotBefore:       time.Unix(0, 0),
		NotAfter:        time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage:        x509.KeyUsageDigitalSignature,
		ExtraExtensions: []pkix.Extension{{Id: oidExtendedKeyUsage, Critical: true, Value: usage}},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &Authority{key: key, certificate: certificate}, nil
}

// Certificate is the one to pin.
func (a *Authority) Certificate() *x509.Certificate { return a.certificate }

// PEM is the certificate as a file holds it.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// SetTime stops the clock at t. The zero time means the real clock. Tokens
// state whole seconds, and no accuracy.
func (a *Authority) SetTime(t time.Time) { a.setTime.Store(&t) }

// Requests returns the number of HTTP requests so far.
func (a *Authority) Requests() int { return int(a.requests.Load()) }

func (a *Authority) now() time.Time {
	if t := a.setTime.Load(); t != nil && !t.IsZero() {
		return *t
	}
	return time.Now()
}

func (a *Authority) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.requests.Add(1)
	query, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply, err := a.answer(query)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/timestamp-reply")
	w.Write(reply)
}

func (a *Authority) answer(query []byte) ([]byte, error) {
	request, err := timestamp.ParseRequest(query)
	if err != nil {
		return timestamp.CreateErrorResponse(timestamp.Rejection, timestamp.BadDataFormat)
	}
	return a.grant(request)
}

func (a *Authority) grant(request *timestamp.Request) ([]byte, error) {
	granted := timestamp.Timestamp{
		HashAlgorithm:     request.HashAlgorithm,
		HashedMessage:     request.HashedMessage,
		Nonce:             request.Nonce,
		AddTSACertificate: request.Certificates,
		Time:              a.now().UTC(),
		Policy:            oidExamplePolicy,
	}
	return granted.CreateResponseWithOpts(a.certificate, a.key, crypto.SHA256)
}

// Token stamps a digest without a request.
func (a *Authority) Token(digest wire.Digest) ([]byte, error) {
	reply, err := a.grant(&timestamp.Request{HashAlgorithm: crypto.SHA256, HashedMessage: digest[:], Certificates: true})
	if err != nil {
		return nil, err
	}
	parsed, err := stamp.Parse(reply)
	if err != nil {
		return nil, err
	}
	return parsed.Token(), nil
}

// Record stamps one manifest.jws without a request, and returns its evidence record.
func (a *Authority) Record(manifest []byte) ([]byte, error) {
	tree := stamp.NewTree([]wire.Digest{wire.DigestOf(manifest)})
	token, err := a.Token(tree.Root())
	if err != nil {
		return nil, err
	}
	return tree.Record(0, token), nil
}
