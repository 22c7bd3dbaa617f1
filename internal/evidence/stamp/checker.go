package stamp

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Checker checks tokens against pinned certificates, each distinct token once.
// It is safe for concurrent use.
type Checker struct {
	pinned []*x509.Certificate
	roots  *x509.CertPool
	thefts []theft

	results sync.Map // the token's wire.Digest → func() (Result, error)
	checked atomic.Int64
}

// NewChecker takes nil anchors to trust no authority.
func NewChecker(anchors *rules.Anchors) *Checker {
	anchors = cmp.Or(anchors, new(rules.Anchors))
	// The pool is never nil, which would mean the system's roots.
	c := &Checker{roots: x509.NewCertPool()}
	for _, der := range anchors.TimestampAuthorities {
		certificate, err := parseCertificate(der)
		if err != nil {
			continue // it vouches for nothing, and no trust file holds such a one
		}
		c.pinned = append(c.pinned, certificate)
		c.roots.AddCert(certificate)
	}
	for _, listed := range anchors.CompromisedAuthorities {
		if certificate, err := parseCertificate(listed.Certificate); err == nil {
			c.thefts = append(c.thefts, theft{certificate, listed.Since})
		}
	}
	return c
}

// checkOnce checks one token by itself. A compromised one comes back Trusted, with its Since.
func (c *Checker) checkOnce(token []byte) (Result, error) {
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
	paths, err := c.pathsOf(certificate, carried, token.time)
	if err != nil {
		result.Distrust = printable(err.Error())
		return result, nil
	}
	result.Trusted, result.Since = true, c.earliestTheft(paths)
	return result, nil
}

const (
	adviceOtherAuthority = "; check the token with `openssl ts -verify`, and stamp with another authority"
	unknownAuthority     = "an unknown authority"
)

// withoutCertificate judges a token whose signer has no certificate that can be read.
func withoutCertificate(token *token, carried *carriedCertificates) (Result, error) {
	result := Result{At: token.latest, Authority: unknownAuthority}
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

// pathsOf returns every valid path from a signer to a pinned certificate, or why there is none.
func (c *Checker) pathsOf(
	certificate *x509.Certificate, carried *carriedCertificates, at time.Time,
) ([][]*x509.Certificate, error) {
	if err := CheckUsage(certificate); err != nil {
		return nil, err
	}
	if err := checkExtensions(certificate); err != nil {
		return nil, fmt.Errorf("its certificate %w%s", err, adviceOtherAuthority)
	}
	intermediates := x509.NewCertPool()
	for _, other := range carried.readable {
		intermediates.AddCert(other)
	}
	paths, err := certificate.Verify(x509.VerifyOptions{
		Roots:         c.roots,
		Intermediates: intermediates,
		CurrentTime:   at,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageTimeStamping},
	})
	if err != nil {
		return nil, c.explainPath(err, certificate, carried)
	}
	return paths, nil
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
