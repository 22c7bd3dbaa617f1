// Package keyfile reads and writes P-256 keys in the forms that common tools
// save: PKCS#8, SEC1, SPKI and JWK.
package keyfile

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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

// Save writes key as PKCS#8, for its owner only. It never replaces a file.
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
	if err == nil && key.private == nil {
		return nil, fmt.Errorf("key file %s holds a public key, and signing needs the private one", path)
	}
	return key.private, err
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
	text, err := files.ReadText(path, maxBytes)
	if err != nil {
		return pair{}, fmt.Errorf("cannot read the key: %w", err)
	}
	parse := parsePEM
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		parse = parseJWK
	}
	key, err := parse(text)
	if err != nil {
		return pair{}, fmt.Errorf("key file %s %w", path, err)
	}
	return key, nil
}

func wrongKind(kind string) error {
	return fmt.Errorf("holds %s key, and ES256 needs a P-256 one; make one with `odexa-evidence keygen`", kind)
}

// indentation comes with a key pasted from a YAML file or a message.
var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

func parsePEM(text []byte) (pair, error) {
	text = indentation.ReplaceAll(text, nil)
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "EC PARAMETERS" { // `openssl ecparam -genkey` writes these first
			blocks = append(blocks, block)
		}
	}
	if len(blocks) == 0 {
		return pair{}, errors.New("holds no key: expected PEM (PKCS#8, SEC1 or SPKI) with its BEGIN and END lines, or a JWK")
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

// parseJWK passes over members such as kid and use, which other tools add.
func parseJWK(text []byte) (pair, error) {
	var members struct {
		Kty string `json:"kty"`
		Crv string `json:"crv"`
		X   string `json:"x"`
		Y   string `json:"y"`
		D   string `json:"d"`
	}
	err := json.Unmarshal(text, &members)
	switch slip, ok := errors.AsType[*jsontext.SyntacticError](err); {
	case ok: // its own message could quote the private key
		line := 1 + bytes.Count(text[:min(int(slip.ByteOffset), len(text))], []byte("\n"))
		return pair{}, fmt.Errorf("is not one JSON object with distinct members, as a JWK is: see line %d", line)
	case err != nil:
		return pair{}, errors.New("has a kty, crv, x, y or d that is not a string")
	case members.Kty == "":
		return pair{}, errors.New("is JSON without a kty member, so not a single JWK")
	case members.Kty == "RSA":
		return pair{}, wrongKind("an RSA")
	case members.Kty != "EC" || members.Crv != "P-256":
		return pair{}, fmt.Errorf(`has kty %s and crv %s, and ES256 needs "EC" and "P-256"`, wire.Quote(members.Kty), wire.Quote(members.Crv))
	}
	public := wire.JWK{Kty: members.Kty, Crv: members.Crv}
	if public.X.UnmarshalText([]byte(members.X)) != nil || public.Y.UnmarshalText([]byte(members.Y)) != nil || public.Validate() != nil {
		return pair{}, errors.New("has an x and y that are not a P-256 point, as 32 bytes each in unpadded base64url")
	}
	if members.D == "" {
		return pair{public: public}, nil
	}
	if d, err := wire.Parse[wire.Bytes32](members.D); err == nil {
		if private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), d[:]); err == nil {
			if key, err := pairOf(private); err == nil && key.public == public {
				return key, nil
			}
		}
	}
	return pair{}, errors.New("has a d that does not match its x and y")
}
