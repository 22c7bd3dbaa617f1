package es256

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/lestrrat-go/jwx/v2/jwa"
	"github.com/lestrrat-go/jwx/v2/jws"
	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// SignerTimeout is how long a key held outside this process has to answer.
const SignerTimeout = 10 * time.Second

// ErrSlowSigner is the cause when it does not.
var ErrSlowSigner = fmt.Errorf("the signer gave no answer within %s", SignerTimeout)

// SignerError says that a key held outside this process gave no valid signature. A later try may succeed.
type SignerError struct{ Err error }

func (e *SignerError) Error() string { return "cannot sign: " + e.Err.Error() }

func (e *SignerError) Unwrap() error { return e.Err }

// InMemory reports whether key signs at once, and cannot fail or lie.
func InMemory(key crypto.Signer) bool {
	_, ok := key.(*ecdsa.PrivateKey)
	return ok
}

// PublicOf returns the public half of a signer, and refuses any but a P-256 key.
func PublicOf(key crypto.Signer) (*ecdsa.PublicKey, error) {
	if private, ok := key.(*ecdsa.PrivateKey); key == nil || ok && private == nil {
		return nil, errors.New("a signing key is needed")
	}
	public, _ := key.Public().(*ecdsa.PublicKey)
	_, err := PointOf(public)
	return public, err
}

// Sign signs input with a P-256 key. The failure of any key but an [ecdsa.PrivateKey] is a [SignerError].
func Sign(key crypto.Signer, input []byte) (Signature, error) {
	// jwx would sign with any curve and still call it ES256.
	public, err := PublicOf(key)
	if err != nil {
		return Signature{}, err
	}
	if private, ok := key.(*ecdsa.PrivateKey); ok {
		return signInMemory(private, input)
	}
	signature, err := signOutside(key, public, input)
	if err != nil {
		return Signature{}, &SignerError{err}
	}
	return signature, nil
}

func signInMemory(key *ecdsa.PrivateKey, input []byte) (Signature, error) {
	signer, err := jws.NewSigner(jwa.ES256)
	if err != nil {
		return Signature{}, err
	}
	signature, err := signer.Sign(input, key)
	if err != nil {
		return Signature{}, err
	}
	return Signature(signature), nil
}

// signOutside verifies what it is given, since one bad signature in a log would spoil every later bundle.
func signOutside(key crypto.Signer, public *ecdsa.PublicKey, input []byte) (signature Signature, err error) {
	der, err := ask(key, input)
	if err != nil {
		return signature, err
	}
	r, s := new(big.Int), new(big.Int)
	var pair cryptobyte.String
	encoded := cryptobyte.String(der)
	hash := sha256.Sum256(input)
	if !encoded.ReadASN1(&pair, asn1.SEQUENCE) || !pair.ReadASN1Integer(r) || !pair.ReadASN1Integer(s) ||
		!ecdsa.Verify(public, hash[:], r, s) {
		return signature, errors.New("the signer returned a signature that its public key does not verify")
	}
	r.FillBytes(signature[:32])
	s.FillBytes(signature[32:])
	return signature, nil
}

// ask gives up on a key that does not answer, since a [crypto.Signer] cannot be cancelled.
func ask(key crypto.Signer, input []byte) ([]byte, error) {
	type answer struct {
		der []byte
		err error
	}
	answered := make(chan answer, 1)
	go func() {
		der, err := crypto.SignMessage(key, rand.Reader, input, crypto.SHA256)
		answered <- answer{der, err}
	}()
	select {
	case a := <-answered:
		return a.der, a.err
	case <-time.After(SignerTimeout):
		return nil, ErrSlowSigner
	}
}
