package keyfile

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/filestest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func block(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func pkcs8(key any) string { return block("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))) }

func spki(key *ecdsa.PrivateKey) string {
	return block("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(&key.PublicKey)))
}

// jwk takes its private part from d, unless that is nil.
func jwk(key, d *ecdsa.PrivateKey) string {
	public, private := must(wire.JWKOf(&key.PublicKey)), ""
	if d != nil {
		private = fmt.Sprintf(",\n  \"d\": %q", wire.Bytes32(must(d.Bytes())))
	}
	return fmt.Sprintf("{\n  \"kid\": \"k\", \"key_ops\": [\"sign\"], \"kty\": \"EC\", \"crv\": \"P-256\",\n  \"x\": %q,\n  \"y\": %q%s\n}\n", public.X, public.Y, private)
}

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryFormOfAKeyIsTheSameKey(t *testing.T) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	sec1 := block("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key)))
	for form, text := range map[string]string{
		"PKCS#8": pkcs8(key), "SEC1": sec1, "private JWK": jwk(key, key), "public SPKI": spki(key), "public JWK": jwk(key, nil),
		"SEC1 after its parameters": block("EC PARAMETERS", []byte("\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07")) + sec1,
		"public JWK set of one":     `{"keys": [` + jwk(key, nil) + `]}`,
		"public SPKI in base64":     base64.StdEncoding.EncodeToString(must(x509.MarshalPKIXPublicKey(&key.PublicKey))) + "\n",
		"PKCS#8 out of PKCS#12":     "Bag Attributes\n    localKeyID: 01\n" + pkcs8(key),
		"PKCS#8 pasted indented":    "  " + strings.ReplaceAll(pkcs8(key), "\n", "\n  "),
	} {
		for way, text := range filestest.Resaved(text) {
			path := saved(t, text)
			if public, err := Public(path); err != nil || public != must(wire.JWKOf(&key.PublicKey)) {
				t.Errorf("%s, %s: Public gave %v, %v", form, way, public, err)
			}
			private, err := Private(path)
			if strings.HasPrefix(form, "public") {
				if err == nil || !strings.Contains(err.Error(), "holds a public key, and signing needs the private one") {
					t.Errorf("%s, %s: Private gave %v", form, way, err)
				}
			} else if err != nil || !private.Equal(key) {
				t.Errorf("%s, %s: Private gave another key, or %v", form, way, err)
			}
		}
	}
}

func TestAKeyInDERIsTheSameKey(t *testing.T) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	for form, der := range map[string][]byte{
		"SPKI":   must(x509.MarshalPKIXPublicKey(&key.PublicKey)),
		"PKCS#8": must(x509.MarshalPKCS8PrivateKey(key)),
		"SEC1":   must(x509.MarshalECPrivateKey(key)),
	} {
		public, err := Public(saved(t, string(der)))
		if err != nil || public != must(wire.JWKOf(&key.PublicKey)) {
			t.Errorf("%s gave %v, %v", form, public, err)
		}
	}
}

func TestEachWrongKeyHasItsOwnMessage(t *testing.T) {
	key, other := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	large, rsaKey := must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), must(rsa.GenerateKey(rand.Reader, 1024))
	for _, c := range [][2]string{
		{block("ENCRYPTED PRIVATE KEY", []byte("x")), "is encrypted; decrypt it with"},
		{string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Headers: map[string]string{"DEK-Info": "AES-128-CBC,00"}})), "is encrypted"},
		{pkcs8(rsaKey), "holds an RSA key"},
		{block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey)), "holds an RSA key"},
		{`{"kty":"RSA"}`, "holds an RSA key"},
		{pkcs8(large), "holds a P-384 key"},
		{spki(large), "holds a P-384 key"},
		{`{"kty":"EC","crv":"P-384"}`, "P-384"},
		{pkcs8(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))), "holds an Ed25519 key"},
		{block("CERTIFICATE", []byte("x")), `type "CERTIFICATE"`},
		{block("PRIVATE KEY", []byte("x")), "is damaged"},
		{pkcs8(key) + pkcs8(other), "holds 2 PEM blocks"},
		{pkcs8(key)[:100], "holds no key"},
		{"", "holds no key"},
		{strings.ReplaceAll(pkcs8(key), "\n", " "), "line breaks"},
		{"```json\n{\"kty\":\"EC\"}\n```", "code fence"},
		{strings.ReplaceAll(pkcs8(key), "\n", `\n`), "line breaks"},
		{`{"keys":[` + jwk(key, nil) + "," + jwk(other, nil) + `]}`, "a JWK set of 2 keys"},
		{`{"keys":[]}`, "a JWK set of 0 keys"},
		{`{"kty":"EC","keys":[` + jwk(key, nil) + `]}`, "both a JWK and a JWK set"},
		{`{"kid":"k"}`, "without a kty"},
		{string(must(x509.MarshalPKIXPublicKey(&large.PublicKey))), "holds a P-384 key"},
		{jwk(key, nil) + jwk(other, nil), "is not one JSON object"},
		{"\n{\n\"kty\": \"EC\",\n}", "see line 3"},
		{`{"kty":2}`, "not a string"},
		{jwk(key, other), "d that does not match"},
		{strings.NewReplacer(`"x"`, `"y"`, `"y"`, `"x"`).Replace(jwk(key, nil)), "not a P-256 point"},
		{strings.Repeat("x", maxBytes+1), "larger than the limit"},
	} {
		path := saved(t, c[0])
		if _, err := Private(path); err == nil || !strings.Contains(err.Error(), c[1]) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the file's name and %q", err, c[1])
		}
	}
}
