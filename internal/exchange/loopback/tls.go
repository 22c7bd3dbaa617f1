package loopback

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
)

// TLSFiles names a certificate for 127.0.0.1, its key, and the authority that signed it, whose own key is never kept.
type TLSFiles struct{ CA, Cert, Key string }

// Create writes the three files, valid by the real clock for a day.
func (f TLSFiles) Create() error {
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	key, err := keyfile.Generate(f.Key)
	if err != nil {
		return err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "ephemeral loopback CA"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "loopback"}, NotBefore: from, NotAfter: until,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	write := func(path string, template *x509.Certificate, subject *ecdsa.PrivateKey) error {
		der, err := x509.CreateCertificate(rand.Reader, template, ca, &subject.PublicKey, caKey)
		if err != nil {
			return err
		}
		return files.WriteBytes(path, files.Mode{}, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	return errors.Join(write(f.CA, ca, caKey), write(f.Cert, leaf, key))
}

// Interceptor is called in place of a server's own handler, which it may call as next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Server is one HTTPS origin on 127.0.0.1.
type Server struct {
	URL string // with no final slash

	mux         *http.ServeMux
	server      *http.Server
	clock       func() time.Time
	requests    atomic.Int64
	interceptor atomic.Pointer[Interceptor]
}

func listen(ctx context.Context, certificate tls.Certificate, clock func() time.Time) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "https://" + listener.Addr().String(), mux: http.NewServeMux(), clock: clock}
	s.server = &http.Server{
		Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
	}
	go s.server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}))
	return s, nil
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	w.Header().Set("Date", s.clock().UTC().Format(http.TimeFormat))
	if intercept := s.interceptor.Load(); intercept != nil && *intercept != nil {
		(*intercept)(w, r, s.mux)
	} else {
		s.mux.ServeHTTP(w, r)
	}
}

// Requests counts the requests so far.
func (s *Server) Requests() int64 { return s.requests.Load() }

// Intercept lets a test play an outage or a lost reply, until it is given nil.
func (s *Server) Intercept(intercept Interceptor) { s.interceptor.Store(&intercept) }
