// Package exchange holds what every part of the producing side shares: the [Credential] with which a client calls a
// service, and the [Problem] with which a service or gateway refuses. The parts themselves are the packages origin,
// service, gateway, agent and payment; docs/exchange.md shows them together.
package exchange

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Problem is a refusal, as an RFC 9457 problem document. Errors from the exchange's packages wrap one wherever a
// service or gateway refused.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	// Code is stable. docs/exchange-api.md lists every one.
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Retryable says that the very same request may succeed later.
	Retryable bool `json:"retryable"`
}

func (p *Problem) Error() string { return p.Code + ": " + p.Detail }

// Role is what a credential may do.
type Role string

// The roles. Each but Admin signs with a key of its own.
const (
	Agent   Role = "agent"
	Gateway Role = "gateway"
	Payer   Role = "payer"
	Admin   Role = "admin"
)

// UnmarshalText refuses an unknown role.
func (r *Role) UnmarshalText(text []byte) error {
	return wire.OneOf(r, text, Agent, Gateway, Payer, Admin)
}

// Credential lets one client call one service. The secret is sent only to BaseURL, and only while Origin appoints that
// service at that address.
//
// Only [Credential.Save] writes the secret. Formatting, logging and encoding a credential leave it out, unless package
// fmt finds it in an unexported field, whose methods it cannot call.
type Credential struct {
	Origin       string `json:"origin"`
	ServiceID    string `json:"service_id"`
	Issuer       string `json:"issuer"`
	DelegationID string `json:"delegation_id,omitzero"` // empty when the origin hosts the service
	BaseURL      string `json:"base_url"`
	// Storage says that the service makes storage agreements only.
	Storage bool `json:"storage"`
	// Paid says that the service makes paid agreements only.
	Paid        bool   `json:"paid"`
	ClientID    string `json:"client_id"`
	Role        Role   `json:"role"`
	PrincipalID string `json:"principal_id,omitzero"` // on whose behalf an agent acts
	// KeyIDs are the thumbprints of the client's keys that the service knows. If there are any, nothing is signed with
	// another key.
	KeyIDs []string `json:"key_ids,omitzero"`
	Secret string   `json:"secret" xml:"-" yaml:"-" toml:"-"`
}

// String names the credential without its secret, so that it can be logged.
func (c Credential) String() string {
	return fmt.Sprintf("%s %q of %s", c.Role, c.ClientID, c.BaseURL)
}

// Format is String for every verb, %#v included.
func (c Credential) Format(state fmt.State, verb rune) {
	if verb != 'q' {
		verb = 's'
	}
	fmt.Fprintf(state, fmt.FormatString(state, verb), c.String())
}

// MarshalJSON encodes the credential with an empty secret, since a logger encodes whatever holds one.
func (c Credential) MarshalJSON() ([]byte, error) {
	c.Secret = ""
	return json.Marshal(credentialFields(c))
}

// credentialFields has none of the methods that hide the secret.
type credentialFields Credential

const credentialFormat = "odexa-credential-1"

type credentialFile struct {
	Format string `json:"format"`
	credentialFields
}

// Save writes the credential for its owner only. It never replaces a file.
func (c Credential) Save(path string) error {
	text := wire.Encode(credentialFile{credentialFormat, credentialFields(c)})
	return files.WriteBytes(path, files.Mode{Private: true}, append(text, '\n'))
}

// LoadCredential reads a file that [Credential.Save] wrote.
func LoadCredential(path string) (Credential, error) {
	text, err := files.ReadText(path, 64<<10)
	if err != nil {
		return Credential{}, fmt.Errorf("cannot read the credential: %w", err)
	}
	file, err := wire.Decode[credentialFile](text)
	if err == nil && file.Format != credentialFormat {
		err = errors.New("its format is not " + credentialFormat)
	}
	if err != nil {
		return Credential{}, fmt.Errorf(
			"%s is not a credential: %w; the provider makes one with `odexa-evidence service credential`", path, err)
	}
	return Credential(file.credentialFields), nil
}
