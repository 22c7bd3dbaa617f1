package wire

// OfferLifetime is how long an offer may be accepted.
const OfferLifetime Seconds = 60

// Binding names the origin and the service that an agreement is made with.
type Binding struct {
	ProtocolVersion Version `json:"protocol_version"`
	Origin          Origin  `json:"origin"`
	ServiceID       ID      `json:"service_id"`
	Issuer          Origin  `json:"issuer"`
	DelegationID    *ID     `json:"delegation_id"`
}

// SameService reports whether both are of one origin and service id.
func (b Binding) SameService(other Binding) bool {
	return b.Origin == other.Origin && b.ServiceID == other.ServiceID
}

// Equal compares by value, which == does not for the delegation.
func (b Binding) Equal(other Binding) bool {
	if !Same(b.DelegationID, other.DelegationID) {
		return false
	}
	b.DelegationID = other.DelegationID
	return b == other
}

// Same reports whether two nullable members are both null or both equal.
func Same[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

// Request is what an agent asks for.
type Request struct {
	Binding          Binding `json:"binding"`
	ClientID         ID      `json:"client_id"`
	PrincipalID      ID      `json:"principal_id"`
	ResourceURL      URL     `json:"resource_url"`
	Actions          Words   `json:"actions"`
	Purposes         Words   `json:"purposes"`
	AccessSeconds    Seconds `json:"access_seconds"`
	UseSeconds       Seconds `json:"use_seconds"`
	ReportingProfile *string `json:"reporting_profile,omitzero"`
}

// Offer repeats a request, and adds the service's terms.
type Offer struct {
	Request
	OfferID          ID            `json:"offer_id"`
	Nonce            ID            `json:"nonce"`
	RequestDigest    Digest        `json:"request_digest"`
	AuthorityDigest  Digest        `json:"authority_digest"`
	PolicyID         ID            `json:"policy_id"`
	PolicyRevision   Int           `json:"policy_revision"`
	PolicyDigest     Digest        `json:"policy_digest"`
	TermsDigest      Digest        `json:"terms_digest"`
	IssuedAt         Time          `json:"issued_at"`
	ExpiresAt        Time          `json:"expires_at"`
	RetentionSeconds Seconds       `json:"retention_seconds"`
	ReportUsage      []Destination `json:"report_usage"`
	Price            *Price        `json:"price,omitzero"`
	AssetDigest      *Digest       `json:"asset_digest,omitzero"`
}

// Destination is a duty to report to an endpoint within a deadline.
type Destination struct {
	Endpoint        URL     `json:"endpoint"`
	DeadlineSeconds Seconds `json:"deadline_seconds"`
}

// Price is in minor units.
type Price struct {
	Amount   Int      `json:"amount"`
	Currency Currency `json:"currency"`
	PayeeID  ID       `json:"payee_id"`
}

// Intent is an acceptance's intent, of which there is one.
type Intent string

// Accept is the only Intent.
const Accept Intent = "accept"

func (i *Intent) UnmarshalText(text []byte) error { return OneOf(i, text, Accept) }

// Acceptance is the agent's signed assent to an exact offer.
type Acceptance struct {
	Binding          Binding `json:"binding"`
	ClientID         ID      `json:"client_id"`
	ReporterID       ID      `json:"reporter_id"`
	PrincipalID      ID      `json:"principal_id"`
	OfferDigest      Digest  `json:"offer_digest"`
	Nonce            ID      `json:"nonce"`
	IdempotencyKey   ID      `json:"idempotency_key"`
	Intent           Intent  `json:"intent"`
	ReportingProfile *string `json:"reporting_profile,omitzero"`
	MandateDigest    *Digest `json:"mandate_digest,omitzero"`
}

func (Acceptance) Kind() Kind { return KindAcceptance }

// Receipt is the service's signed record that an agreement was made.
type Receipt struct {
	Binding          Binding `json:"binding"`
	AuthorityDigest  Digest  `json:"authority_digest"`
	AgreementID      ID      `json:"agreement_id"`
	ClientID         ID      `json:"client_id"`
	OfferDigest      Digest  `json:"offer_digest"`
	AcceptanceDigest Digest  `json:"acceptance_digest"`
	IssuedAt         Time    `json:"issued_at"`
	AccessExpiresAt  Time    `json:"access_expires_at"`
	UseExpiresAt     Time    `json:"use_expires_at"`
	ReportingProfile *string `json:"reporting_profile,omitzero"`
}

func (Receipt) Kind() Kind       { return KindReceipt }
func (r Receipt) Cite() Citation { return Citation{KindReceipt, r.AuthorityDigest, r.IssuedAt} }

// Mandate is a payer's signed leave to pay for an exact offer.
type Mandate struct {
	Binding     Binding  `json:"binding"`
	PayerID     ID       `json:"payer_id"`
	ClientID    ID       `json:"client_id"`
	OfferDigest Digest   `json:"offer_digest"`
	Currency    Currency `json:"currency"`
	MaxAmount   Int      `json:"max_amount"`
	ExpiresAt   Time     `json:"expires_at"`
}

func (Mandate) Kind() Kind { return KindMandate }
