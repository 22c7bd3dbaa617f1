package stamp

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Result is what a token without a fault says. Believe it only if it is Trusted.
type Result struct {
	At        wire.Time // the token's time plus its accuracy, rounded up to a second
	Authority string    // the signer's name, printable
	Trusted   bool
	Distrust  string // why it is not trusted, printable
}

// Checker checks tokens against pinned certificates, each distinct token once.
// It is safe for concurrent use.
type Checker struct {
	pinned []*x509.Certificate
	roots  *x509.CertPool

	results sync.Map // the token's wire.Digest → func() (Result, error)
	checked atomic.Int64
}

// NewChecker takes the certificates, in DER, that a trust file pins.
func NewChecker(pinned [][]byte) *Checker {
	// The pool is never nil, which would mean the system's roots.
	c := &Checker{roots: x509.NewCertPool()}
	for _, der := range pinned {
		certificate, err := parseCertificate(der)
		if err != nil {
			continue // it vouches for nothing, and no trust file holds such a one
		}
		c.pinned = append(c.pinned, certificate)
		c.roots.AddCert(certificate)
	}
	return c
}

// Check checks that a stamp covers these bytes of manifest.jws, and then its token.
func (c *Checker) Check(s *Stamp, manifest []byte) (Result, error) {
	if !s.Covers(manifest) {
		return Result{},
			errors.New("does not cover this manifest.jws: it is another bundle's, or one of the two was altered")
	}
	return c.CheckToken(s.Token())
}

// CheckToken checks a token, whatever it is over.
func (c *Checker) CheckToken(token []byte) (Result, error) {
	if len(token) > MaxBytes {
		return Result{}, errTooLarge
	}
	once, _ := c.results.LoadOrStore(wire.DigestOf(token), sync.OnceValues(func() (Result, error) {
		c.checked.Add(1)
		return c.check(token)
	}))
	return once.(func() (Result, error))()
}

// TokensChecked returns the number of times that a token was really checked.
func (c *Checker) TokensChecked() int { return int(c.checked.Load()) }

func (c *Checker) check(der []byte) (Result, error) {
	token, err := parseToken(der)
	if err != nil {
		return Result{}, err
	}
	signer := token.signer
	if !bytes.Equal(sum(signer.hash, token.content), signer.contentDigest) {
		return Result{}, errors.New("was altered after it was signed")
	}
	scheme, err := signer.scheme()
	if err != nil {
		return Result{}, err
	}
	carried, err := parseCertificates(token.certificates)
	if err != nil {
		return Result{}, err
	}
	certificate, err := signer.certificateAmong(slices.Concat(carried.readable, c.pinned))
	if err != nil {
		return Result{}, err
	}
	if certificate == nil {
		return withoutCertificate(token, carried)
	}
	result := Result{At: token.latest, Authority: NameOf(certificate)}
	if err := CheckKey(certificate); err != nil {
		result.Distrust = "its certificate " + err.Error() + adviceOtherAuthority
		return result, nil
	}
	if err := signer.checkSignature(scheme, certificate); err != nil {
		return Result{}, err
	}
	if err := c.checkTrust(certificate, carried, token.time); err != nil {
		result.Distrust = printable(err.Error())
		return result, nil
	}
	result.Trusted = true
	return result, nil
}

const adviceOtherAuthority = "; check the token with `openssl ts -verify`, and stamp with another authority"

// withoutCertificate judges a token whose signer has no certificate that can be read.
func withoutCertificate(token *token, carried *carriedCertificates) (Result, error) {
	result := Result{At: token.latest, Authority: "an unknown authority"}
	if len(carried.unreadable) == 0 {
		// Not a fault, or unpinning an authority would fail the bundles it stamped.
		result.Distrust = "its certificate is neither in the token nor in the trust file"
		return result, nil
	}
	id := token.signer.essIDs[0]
	for _, certificate := range carried.unreadable {
		// The signed hash shows that it is not damaged.
		if bytes.Equal(id.digest, sum(id.hash, certificate.der)) {
			result.Distrust = "it " + certificate.err.Error() + adviceOtherAuthority
			return result, nil
		}
	}
	return Result{}, carried.unreadable[0].err
}

func (c *Checker) checkTrust(certificate *x509.Certificate, carried *carriedCertificates, at time.Time) error {
	if err := CheckUsage(certificate); err != nil {
		return err
	}
	if err := checkExtensions(certificate); err != nil {
		return fmt.Errorf("its certificate %w%s", err, adviceOtherAuthority)
	}
	intermediates := x509.NewCertPool()
	for _, other := range carried.readable {
		intermediates.AddCert(other)
	}
	_, err := certificate.Verify(x509.VerifyOptions{
		Roots:         c.roots,
		Intermediates: intermediates,
		CurrentTime:   at,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageTimeStamping},
	})
	if err != nil {
		return c.explainPath(err, certificate, carried)
	}
	return nil
}

// explainPath puts an error of [x509.Certificate.Verify] in the user's terms.
func (c *Checker) explainPath(err error, certificate *x509.Certificate, carried *carriedCertificates) error {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fmt.Errorf("the certificate of %s was not valid at the token's time", NameOf(invalid.Cert))
	}
	if err := unsupportedLink(certificate, carried.readable, c.pinned); err != nil {
		return fmt.Errorf("%w; %s", err, AdvicePinSigner)
	}
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); !unknown {
		return fmt.Errorf("its certificate path is not valid: %w", err)
	}
	if len(carried.unreadable) > 0 {
		return fmt.Errorf("it %w; %s", carried.unreadable[0].err, AdvicePinSigner)
	}
	return errors.New("no valid path leads from its certificate to one that the trust file pins")
}
