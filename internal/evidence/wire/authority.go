package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Where an origin publishes its documents.
const (
	AuthorityURLPath = "/odexa-service.json"
	PolicyURLPath    = "/odexa.json"
)

// RevisionURLPath is where an origin keeps one revision of its authority.
func RevisionURLPath(revision Int) string { return fmt.Sprintf("/odexa-service/%06d.json", revision) }

// The capabilities that an authority can grant a service.
const (
	IssueAgreements Word = "issue_agreements"
	IssueStatus     Word = "issue_status"
	ReceiveEvents   Word = "receive_events"
	ExportEvidence  Word = "export_evidence"
	VerifyPayments  Word = "verify_payments"
	PublishAssets   Word = "publish_assets"
)

const maxRevision = 999_999

// Authority is one revision of an origin's appointments.
type Authority struct {
	ProtocolVersion Version   `json:"protocol_version"`
	Origin          Origin    `json:"origin"`
	Revision        Int       `json:"revision"`
	PreviousDigest  *Digest   `json:"previous_digest"`
	IssuedAt        Time      `json:"issued_at"`
	ExpiresAt       Time      `json:"expires_at"`
	Services        []Service `json:"services"`
}

// Revision is an authority document with its exact bytes.
type Revision = Doc[Authority]

// Service is one appointment.
type Service struct {
	ServiceID        ID           `json:"service_id"`
	Issuer           Origin       `json:"issuer"`
	BaseURL          URL          `json:"base_url"`
	DelegationID     *ID          `json:"delegation_id"`
	Capabilities     Words        `json:"capabilities"`
	ResourcePrefixes []URL        `json:"resource_prefixes"`
	Keys             []ServiceKey `json:"keys"`
}

// ServiceKey is a key that a service may sign with during a window.
type ServiceKey struct {
	Kid       ID   `json:"kid"`
	JWK       JWK  `json:"jwk"`
	NotBefore Time `json:"not_before"`
	NotAfter  Time `json:"not_after"`
}

func (a *Authority) Validate() error {
	if a.Revision < 1 || a.Revision > maxRevision {
		return errors.New("must have a revision from 1 to 999,999")
	}
	if (a.PreviousDigest == nil) != (a.Revision == 1) {
		return errors.New("must have a null previous_digest in revision 1, and in no other")
	}
	services, kids := map[ID]bool{}, map[ID]bool{}
	for _, service := range a.Services {
		if services[service.ServiceID] {
			return fmt.Errorf("repeats the service_id %q", service.ServiceID)
		}
		services[service.ServiceID] = true
		for _, key := range service.Keys {
			if kids[key.Kid] {
				return fmt.Errorf("repeats the kid %q", key.Kid)
			}
			kids[key.Kid] = true
		}
	}
	return nil
}

func (s *Service) Validate() error {
	for _, url := range append([]URL{s.BaseURL}, s.ResourcePrefixes...) {
		if !strings.HasSuffix(string(url), "/") {
			return fmt.Errorf("must end its base_url and every prefix in a slash, unlike %s", Quote(url))
		}
	}
	return nil
}

// Binding returns the binding of agreements that the service makes for origin.
func (s *Service) Binding(origin Origin) Binding {
	return Binding{ProtocolVersion, origin, s.ServiceID, s.Issuer, s.DelegationID}
}

// Covers reports whether one of the service's prefixes begins resource.
func (s *Service) Covers(resource URL) bool {
	return slices.ContainsFunc(s.ResourcePrefixes, resource.Under)
}

// EventsEndpoint is where the service collects reports.
func (s *Service) EventsEndpoint() URL { return s.BaseURL + "events" }

// Bound returns the service that binding names, or nil.
func (a *Authority) Bound(binding Binding) *Service {
	for i := range a.Services {
		if a.Services[i].Binding(a.Origin).Equal(binding) {
			return &a.Services[i]
		}
	}
	return nil
}

// Key returns the key listed as kid and its service, or two nils.
func (a *Authority) Key(kid ID) (*Service, *ServiceKey) {
	for i := range a.Services {
		service := &a.Services[i]
		for j := range service.Keys {
			if service.Keys[j].Kid == kid {
				return service, &service.Keys[j]
			}
		}
	}
	return nil, nil
}

// Role is what a party does in an agreement.
type Role string

const (
	RoleAgent   Role = "agent"
	RoleGateway Role = "gateway"
	RolePayer   Role = "payer"
)

func (r *Role) UnmarshalText(text []byte) error {
	return OneOf(r, text, RoleAgent, RoleGateway, RolePayer)
}

// Parties is agreement/parties.json.
type Parties struct {
	Parties []Party `json:"parties"`
}

// Party is one key of an agent, gateway or payer.
type Party struct {
	PartyID ID   `json:"party_id"`
	Role    Role `json:"role"`
	Kid     ID   `json:"kid"`
	JWK     JWK  `json:"jwk"`
}
