package es256

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"io"
	"testing"
	"testing/synctest"
)

// outside has one key's public half, and answers as it is told to.
type outside struct {
	*ecdsa.PrivateKey
	answer func(digest []byte) ([]byte, error)
}

func (o outside) Sign(_ io.Reader, digest []byte, _ crypto.SignerOpts) ([]byte, error) {
	return o.answer(digest)
}

func TestASignatureFromOutsideIsUsedOnlyIfItVerifies(t *testing.T) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	other, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	by := func(signer *ecdsa.PrivateKey) func([]byte) ([]byte, error) {
		return func(digest []byte) ([]byte, error) { return ecdsa.SignASN1(rand.Reader, signer, digest) }
	}
	point, _ := PointOf(&key.PublicKey)
	input := []byte("header.payload")
	// One in 128 has a short r or s.
	for range 500 {
		if signature, err := Sign(outside{key, by(key)}, input); err != nil || !Verify(point, input, signature) {
			t.Fatalf("a sound signer gave %x, %v", signature, err)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		for name, answer := range map[string]func([]byte) ([]byte, error){
			"another key":     by(other),
			"another message": func([]byte) ([]byte, error) { return by(key)(make([]byte, 32)) },
			"no DER":          func([]byte) ([]byte, error) { return make([]byte, 64), nil },
			"a failure":       func([]byte) ([]byte, error) { return nil, io.EOF },
			"silence":         func([]byte) ([]byte, error) { <-t.Context().Done(); return nil, nil },
		} {
			_, err := Sign(outside{key, answer}, input)
			if _, ok := errors.AsType[*SignerError](err); !ok {
				t.Errorf("%s gave %v", name, err)
			}
		}
	})
}

func TestOnlyAP256KeySigns(t *testing.T) {
	larger, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	for _, key := range []crypto.Signer{nil, (*ecdsa.PrivateKey)(nil), larger, outside{PrivateKey: larger}} {
		if _, err := Sign(key, nil); err == nil {
			t.Errorf("a %T signed", key)
		}
	}
}
