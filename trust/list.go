package trust

import (
	"crypto/x509"
	"encoding/pem"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/trustfile"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Listing is what a trust file pins and revokes, as `trust list --json` prints it.
type Listing struct {
	Origins              []Origin             `json:"origins"`
	RevokedKeys          []string             `json:"revoked_keys"` // thumbprints
	CompromisedKeys      []Compromise         `json:"compromised_keys"`
	TimestampAuthorities []TimestampAuthority `json:"timestamp_authorities"`

	CompromisedAuthorities []CompromisedAuthority `json:"compromised_authorities"`
}

// Origin is what is pinned for one publisher.
type Origin struct {
	Origin        string     `json:"origin"`
	Authority     []Revision `json:"authority"` // oldest first
	Parties       []Party    `json:"parties"`
	RequirePinned bool       `json:"require_pinned_parties"`
}

// Revision is one pinned authority document.
type Revision struct {
	Revision  int64        `json:"revision"`
	Digest    string       `json:"digest"`
	IssuedAt  time.Time    `json:"issued_at"`
	ExpiresAt time.Time    `json:"expires_at"`
	Services  []Service    `json:"services"`
	Keys      []ServiceKey `json:"keys"`
}

// Service is one that a revision appoints.
type Service struct {
	ServiceID        string   `json:"service_id"`
	Issuer           string   `json:"issuer"`
	Capabilities     []string `json:"capabilities"`
	ResourcePrefixes []string `json:"resource_prefixes"`
}

// ServiceKey is a key that a revision appoints.
type ServiceKey struct {
	ServiceID  string `json:"service_id"`
	Kid        string `json:"kid"`
	Thumbprint string `json:"thumbprint"`
	// It may sign from NotBefore to NotAfter.
	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
}

// Party is one pinned key of an agent, gateway or payer.
type Party struct {
	PartyID    string `json:"party_id"`
	Thumbprint string `json:"thumbprint"`
	// PrincipalIDs says for whom the party may agree. Nil sets no limit.
	PrincipalIDs []string `json:"principal_ids,omitzero"`
}

// Compromise is a key that is doubted from a time on.
type Compromise struct {
	Thumbprint string    `json:"thumbprint"`
	Since      time.Time `json:"since"`
}

// TimestampAuthority is a pinned certificate.
type TimestampAuthority struct {
	Name      string    `json:"name"`
	Digest    string    `json:"digest"` // as [Editor.UnpinTimestampAuthority] takes it
	CA        bool      `json:"ca"`     // it vouches for every authority under it
	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
	PEM       string    `json:"pem"` // the certificate itself
}

// CompromisedAuthority is a certificate whose key is doubted from a time on.
type CompromisedAuthority struct {
	TimestampAuthority
	Since time.Time `json:"since"`
}

// List describes the roots, in sorted order. Its names and ids hold no control characters.
func (r *Roots) List() Listing {
	file := trustfile.Of(sealed.Open(r))
	var listing Listing
	for _, origin := range file.Origins {
		listing.Origins = append(listing.Origins, listOrigin(origin))
	}
	for _, thumbprint := range file.RevokedKeys {
		listing.RevokedKeys = append(listing.RevokedKeys, thumbprint.String())
	}
	for _, key := range file.CompromisedKeys {
		listing.CompromisedKeys = append(listing.CompromisedKeys, Compromise{key.Thumbprint.String(), key.Since.Std()})
	}
	for _, der := range file.TimestampAuthorities {
		// A file with one that does not parse is never loaded.
		if certificate, err := x509.ParseCertificate(der); err == nil {
			listing.TimestampAuthorities = append(listing.TimestampAuthorities, TimestampAuthorityOf(certificate))
		}
	}
	for _, listed := range file.CompromisedAuthorities {
		if certificate, err := x509.ParseCertificate(listed.Certificate); err == nil {
			listing.CompromisedAuthorities = append(listing.CompromisedAuthorities,
				CompromisedAuthority{TimestampAuthorityOf(certificate), listed.Since.Std()})
		}
	}
	return listing
}

// TimestampAuthorityOf describes a certificate as [Roots.List] does.
func TimestampAuthorityOf(certificate *x509.Certificate) TimestampAuthority {
	return TimestampAuthority{
		Name:      stamp.NameOf(certificate),
		Digest:    wire.DigestOf(certificate.Raw).String(),
		CA:        certificate.IsCA,
		NotBefore: certificate.NotBefore,
		NotAfter:  certificate.NotAfter,
		PEM:       string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})),
	}
}

func listOrigin(entry trustfile.Origin) Origin {
	origin := Origin{Origin: string(entry.Origin), RequirePinned: entry.RequirePinned}
	for _, pinned := range entry.Authority {
		origin.Authority = append(origin.Authority, listRevision(pinned.Parsed()))
	}
	for _, pin := range entry.Parties {
		party := Party{PartyID: string(pin.PartyID), Thumbprint: pin.JWK.Thumbprint().String()}
		if pin.PrincipalIDs != nil {
			party.PrincipalIDs = []string{}
		}
		for _, id := range pin.PrincipalIDs {
			party.PrincipalIDs = append(party.PrincipalIDs, string(id))
		}
		origin.Parties = append(origin.Parties, party)
	}
	return origin
}

func listRevision(document *wire.Revision) Revision {
	revision := Revision{
		Revision:  int64(document.Body.Revision),
		Digest:    document.Digest.String(),
		IssuedAt:  document.Body.IssuedAt.Std(),
		ExpiresAt: document.Body.ExpiresAt.Std(),
	}
	for _, service := range document.Body.Services {
		id := string(service.ServiceID)
		revision.Services = append(revision.Services,
			Service{id, string(service.Issuer), asStrings(service.Capabilities), asStrings(service.ResourcePrefixes)})
		for _, key := range service.Keys {
			revision.Keys = append(revision.Keys,
				ServiceKey{id, string(key.Kid), key.JWK.Thumbprint().String(), key.NotBefore.Std(), key.NotAfter.Std()})
		}
	}
	return revision
}

func asStrings[T ~string](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}
