package wire

import (
	"crypto"
	"errors"
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
)

// Doc is an unsigned record with the exact bytes that it was read from.
type Doc[T any] struct {
	Body   T
	Bytes  []byte
	Digest Digest
}

// ParseDoc decodes data and keeps it.
func ParseDoc[T any](data []byte) (*Doc[T], error) {
	body, err := Decode[T](data)
	if err != nil {
		return nil, err
	}
	return &Doc[T]{Body: *body, Bytes: data, Digest: DigestOf(data)}, nil
}

// NewDoc encodes body, and refuses it if a reader would.
func NewDoc[T any](body T) (*Doc[T], error) { return ParseDoc[T](Encode(body)) }

// Kind is the KIND of a signed record's typ.
type Kind string

const (
	KindManifest   Kind = "manifest"
	KindAcceptance Kind = "acceptance"
	KindReceipt    Kind = "receipt"
	KindMandate    Kind = "mandate"
	KindPayment    Kind = "payment"
	KindAsset      Kind = "asset"
	KindStatus     Kind = "status"
	KindReport     Kind = "report"
	KindIntake     Kind = "intake"
	KindShipment   Kind = "shipment"
)

const typPrefix, typSuffix = "odexa-", "+jws"

// Record is the payload of a signed record.
type Record interface{ Kind() Kind }

// Citation is what a record signed under the authority says of its signing.
type Citation struct {
	Kind      Kind
	Authority Digest
	At        Time
}

// AuthorityRecord is a record signed under the authority.
type AuthorityRecord interface {
	Record
	Cite() Citation
}

type header struct {
	Alg string `json:"alg"`
	Kid ID     `json:"kid"`
	Typ string `json:"typ"`
}

// Envelope is a well-formed compact JWS. Its signature is not yet checked.
type Envelope struct {
	Token   string
	Kind    Kind
	Kid     ID
	Payload []byte
	// Digest is over the payload, not the token: anyone can turn one valid
	// signature into another, and both must name the same record.
	Digest Digest

	signed    int // the length of the signing input
	signature es256.Signature
}

// ParseEnvelope splits a token without decoding its payload as JSON.
func ParseEnvelope(token string) (Envelope, error) {
	var parts [3][]byte
	if strings.Count(token, ".") != len(parts)-1 {
		return Envelope{}, errors.New("it is not a compact JWS of three parts")
	}
	rest := token
	for i, name := range [...]string{"header", "payload", "signature"} {
		var encoded string
		var ok bool
		encoded, rest, _ = strings.Cut(rest, ".")
		parts[i], ok = decodeBase64(encoded)
		if !ok {
			return Envelope{}, fmt.Errorf("the JWS %s is not canonical base64url (no padding, spaces or line ends)", name)
		}
	}
	h, err := Decode[header](parts[0])
	if err != nil {
		return Envelope{}, fmt.Errorf("in the JWS header, %w", err)
	}
	kind, prefixed := strings.CutPrefix(h.Typ, typPrefix)
	kind, suffixed := strings.CutSuffix(kind, typSuffix)
	switch {
	case h.Alg != "ES256":
		return Envelope{}, fmt.Errorf(`the JWS alg is %s, not "ES256"`, Quote(h.Alg))
	case !prefixed || !suffixed:
		return Envelope{}, fmt.Errorf("the JWS typ is %s, not odexa-KIND+jws", Quote(h.Typ))
	case len(parts[2]) != len(es256.Signature{}):
		return Envelope{}, fmt.Errorf("the signature is %d bytes, not the 64 of raw r and s", len(parts[2]))
	}
	return Envelope{
		Token: token, Kind: Kind(kind), Kid: h.Kid, Payload: parts[1], Digest: DigestOf(parts[1]),
		signed: strings.LastIndexByte(token, '.'), signature: es256.Signature(parts[2]),
	}, nil
}

// Check returns the signature check under key, for a batch.
func (e *Envelope) Check(key JWK) es256.Check {
	return es256.Check{Key: key.Point(), Input: e.Token[:e.signed], Signature: e.signature}
}

// Detach returns the signature without the token.
func (e *Envelope) Detach() es256.Detached {
	return es256.Detach([]byte(e.Token[:e.signed]), e.signature)
}

// SignedBy reports whether the signature verifies under key.
func (e *Envelope) SignedBy(key JWK) bool {
	check := e.Check(key)
	return es256.Verify(check.Key, []byte(check.Input), check.Signature)
}

// Signed is a well-formed signed record. Its signature is not yet checked.
type Signed[T Record] struct {
	Envelope
	Body *T
}

// ParseSigned reads a token of T's kind.
func ParseSigned[T Record](token string) (*Signed[T], error) {
	envelope, err := ParseEnvelope(token)
	if err != nil {
		return nil, err
	}
	return Open[T](envelope)
}

// Open decodes an envelope's payload as T.
func Open[T Record](envelope Envelope) (*Signed[T], error) {
	var zero T
	if envelope.Kind != zero.Kind() {
		return nil, fmt.Errorf("the JWS typ names %s, not %q", Quote(envelope.Kind), zero.Kind())
	}
	body, err := Decode[T](envelope.Payload)
	if err != nil {
		return nil, err
	}
	return &Signed[T]{envelope, body}, nil
}

// Signer is a private key and the kid under which it is listed.
type Signer struct {
	Kid ID
	Key crypto.Signer
}

// input returns the part of a token that is signed.
func (s Signer) input(kind Kind, payload []byte) []byte {
	input := strictBase64.AppendEncode(nil, Encode(header{"ES256", s.Kid, typPrefix + string(kind) + typSuffix}))
	return strictBase64.AppendEncode(append(input, '.'), payload)
}

func tokenOf(input []byte, signature es256.Signature) string {
	return string(strictBase64.AppendEncode(append(input, '.'), signature[:]))
}

// SignPayload signs exact bytes as a record of the given kind.
func (s Signer) SignPayload(kind Kind, payload []byte) (string, error) {
	input := s.input(kind, payload)
	signature, err := es256.Sign(s.Key, input)
	if err != nil {
		return "", err
	}
	return tokenOf(input, signature), nil
}

// Sign encodes and signs body, and refuses it if a reader would.
func Sign[T Record](signer Signer, body T) (*Signed[T], error) {
	token, err := signer.SignPayload(body.Kind(), Encode(body))
	if err != nil {
		return nil, err
	}
	return ParseSigned[T](token)
}

// Draft is [Sign] for a caller that must not wait. Unless the key is in memory, it leaves a signature of zeros, for
// [Complete] to replace. The record's digest and size are final either way.
func Draft[T Record](signer Signer, body T) (*Signed[T], error) {
	if es256.InMemory(signer.Key) {
		return Sign(signer, body)
	}
	return ParseSigned[T](tokenOf(signer.input(body.Kind(), Encode(body)), es256.Signature{}))
}

// IsDraft reports whether the record is still to be signed.
func (e *Envelope) IsDraft() bool { return e.signature == es256.Signature{} }

// Complete signs a draft, and returns any other record as it is.
func Complete[T Record](signer Signer, record *Signed[T]) (*Signed[T], error) {
	if !record.IsDraft() {
		return record, nil
	}
	token, err := signer.SignPayload(record.Kind, record.Payload)
	if err != nil {
		return nil, err
	}
	return ParseSigned[T](token)
}
