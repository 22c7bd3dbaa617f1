// Package keyfile reads and writes P-256 keys in the forms that common tools
// save: PKCS#8, SEC1 and SPKI as PEM or DER, and JWK. It also reads certificates.
package keyfile

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const maxBytes = 64 << 10

// Generate writes a new private key as PKCS#8. It never replaces a file.
func Generate(path string) (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return key, Save(path, key)
}

// Save writes key as PKCS#8, with mode 0600, which does nothing on Windows. It never replaces a file.
func Save(path string, key *ecdsa.PrivateKey) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return files.WriteBytes(path, files.Mode{Private: true}, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// Private reads a private key.
func Private(path string) (*ecdsa.PrivateKey, error) {
	key, err := load(path)
	if err != nil {
		return nil, err
	}
	if key.private == nil {
		return nil, fmt.Errorf("key file %s holds a public key, and signing needs the private one", path)
	}
	return key.private, nil
}

// Public reads a public key, or the public half of a private one.
func Public(path string) (wire.JWK, error) {
	key, err := load(path)
	return key.public, err
}

type pair struct {
	public  wire.JWK
	private *ecdsa.PrivateKey
}

func load(path string) (pair, error) {
	data, err := files.Read(path, maxBytes)
	if err != nil {
		return pair{}, fmt.Errorf("cannot read the key: %w", err)
	}
	key, err := parse(data)
	if err != nil {
		return pair{}, fmt.Errorf("key file %s %w", path, err)
	}
	return key, nil
}

func parse(data []byte) (pair, error) {
	if key, ok := parseDER(data); ok {
		return pairOf(key)
	}
	text, err := textOf(data)
	if err != nil {
		return pair{}, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return parseJWK(text)
	}
	// Key management services print DER as base64.
	if der, err := base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(text), nil))); err == nil {
		if key, ok := parseDER(der); ok {
			return pairOf(key)
		}
	}
	return parsePEM(text)
}

func parseDER(der []byte) (any, bool) {
	if key, err := x509.ParsePKIXPublicKey(der); err == nil {
		return key, true
	}
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, true
	}
	key, err := x509.ParseECPrivateKey(der)
	return key, err == nil
}

func wrongKind(kind string) error {
	return fmt.Errorf("holds %s key, and ES256 needs a P-256 one; make one with `odexa-evidence keygen`", kind)
}

// indentation comes with a key pasted from a YAML file or a message.
var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

// textOf keeps every line, so that a message can name one.
func textOf(data []byte) ([]byte, error) {
	text, err := io.ReadAll(files.Text(bytes.NewReader(data)))
	return indentation.ReplaceAll(text, nil), err
}

// pemCauses ends a complaint about a PEM file that cannot be read.
const pemCauses = "a PEM needs its BEGIN and END lines and its line breaks, which pasting can lose, " +
	"as can joining files that have no final line end or differ in encoding; a CR alone is no line end"

func parsePEM(text []byte) (pair, error) {
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "EC PARAMETERS" { // `openssl ecparam -genkey` writes these first
			blocks = append(blocks, block)
		}
	}
	if len(blocks) == 0 {
		return pair{}, errors.New("holds no key: expected PKCS#8, SEC1 or SPKI as PEM or DER, or a JWK " +
			"with no comment or code fence around it; " + pemCauses)
	}
	if len(blocks) > 1 {
		return pair{}, fmt.Errorf("holds %d PEM blocks; keep the one key in a file of its own", len(blocks))
	}
	var key any
	var err error
	switch block := blocks[0]; {
	case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
		return pair{}, errors.New("is encrypted; decrypt it with `openssl pkey -in KEY -out PLAIN`")
	case block.Type == "PRIVATE KEY":
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	case block.Type == "PUBLIC KEY":
		key, err = x509.ParsePKIXPublicKey(block.Bytes)
	case block.Type == "RSA PRIVATE KEY" || block.Type == "RSA PUBLIC KEY":
		return pair{}, wrongKind("an RSA")
	default:
		return pair{}, fmt.Errorf("holds a PEM block of type %s; expected PRIVATE KEY, EC PRIVATE KEY or PUBLIC KEY", wire.Quote(block.Type))
	}
	if err != nil {
		return pair{}, fmt.Errorf("is damaged, or is not an uncompressed key on the named curve P-256: %w", err)
	}
	return pairOf(key)
}

func pairOf(key any) (pair, error) {
	switch key := key.(type) {
	case *ecdsa.PrivateKey:
		result, err := pairOf(&key.PublicKey)
		result.private = key
		return result, err
	case *ecdsa.PublicKey:
		public, err := wire.JWKOf(key)
		if err != nil {
			return pair{}, wrongKind("a " + key.Params().Name)
		}
		return pair{public: public}, nil
	case *rsa.PrivateKey, *rsa.PublicKey:
		return pair{}, wrongKind("an RSA")
	case ed25519.PrivateKey, ed25519.PublicKey:
		return pair{}, wrongKind("an Ed25519")
	}
	return pair{}, wrongKind("another kind of")
}
