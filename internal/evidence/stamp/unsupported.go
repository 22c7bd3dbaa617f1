package stamp

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"slices"
)

// A sound token may use what Go's cryptography lacks. This file names those
// things, so that such a token is called neither forged nor a stranger's.

const minRSABits = 1024

// AdvicePinSigner is the way round a CA that cannot be checked.
const AdvicePinSigner = "get the signer's own certificate from the authority, and pin that with `odexa-evidence trust tsa`"

// CheckKey says why no signature can be checked under a certificate's key, if so.
func CheckKey(certificate *x509.Certificate) error {
	switch key := certificate.PublicKey.(type) {
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return nil
	case *rsa.PublicKey:
		if key.E > math.MaxInt32 {
			return errors.New("has an RSA exponent over 2^31-1, which this program cannot check")
		}
		if key.N.BitLen() < minRSABits {
			return fmt.Errorf("has an RSA key of under %d bits, which this program cannot check", minRSABits)
		}
		return nil
	}
	return errors.New("has a key of a type that this program cannot check, such as RSASSA-PSS")
}

func checkExtensions(certificate *x509.Certificate) error {
	if unknown := certificate.UnhandledCriticalExtensions; len(unknown) > 0 {
		return fmt.Errorf("has a critical extension that this program cannot check (%.60s)", unknown[0])
	}
	return nil
}

// checkLink says why the step from a certificate to its issuer cannot be checked, if so.
func checkLink(child, issuer *x509.Certificate) error {
	for _, check := range []func(*x509.Certificate) error{CheckKey, checkExtensions} {
		if err := check(issuer); err != nil {
			return fmt.Errorf("the certificate of %s %w", NameOf(issuer), err)
		}
	}
	switch child.SignatureAlgorithm {
	case x509.UnknownSignatureAlgorithm:
		return fmt.Errorf("the certificate of %s is signed in a way that this program cannot check, "+
			"such as RSASSA-PSS with a salt of another length than its hash", NameOf(child))
	case x509.MD5WithRSA, x509.SHA1WithRSA, x509.ECDSAWithSHA1:
		return fmt.Errorf("the certificate of %s is signed with %s, which is too weak",
			NameOf(child), child.SignatureAlgorithm)
	}
	return nil
}

// unsupportedLink follows the issuers' names from a certificate to a pinned one,
// and returns a step on that way that cannot be checked, if there is one.
func unsupportedLink(certificate *x509.Certificate, carried, pinned []*x509.Certificate) error {
	type step struct {
		certificate *x509.Certificate
		unsupported error // on the way here
	}
	unvisited := slices.Clone(carried)
	for queue := []step{{certificate, nil}}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		stepTo := func(issuer *x509.Certificate) step {
			if from.unsupported != nil {
				return step{issuer, from.unsupported}
			}
			return step{issuer, checkLink(from.certificate, issuer)}
		}
		for _, issuer := range pinned {
			if namesIssuer(from.certificate, issuer) {
				return stepTo(issuer).unsupported
			}
		}
		unvisited = slices.DeleteFunc(unvisited, func(issuer *x509.Certificate) bool {
			named := namesIssuer(from.certificate, issuer)
			if named {
				queue = append(queue, stepTo(issuer))
			}
			return named
		})
	}
	return nil
}

func namesIssuer(child, issuer *x509.Certificate) bool {
	wanted, id := child.AuthorityKeyId, issuer.SubjectKeyId
	return bytes.Equal(child.RawIssuer, issuer.RawSubject) && (len(wanted) == 0 || len(id) == 0 || bytes.Equal(wanted, id))
}
