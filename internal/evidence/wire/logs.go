package wire

import "errors"

// State is the stage that an agreement has reached.
type State string

const (
	Active  State = "active"
	Revoked State = "revoked"
	Expired State = "expired"
)

func (s *State) UnmarshalText(text []byte) error { return OneOf(s, text, Active, Revoked, Expired) }

// Status is the service's signed statement of an agreement's state.
type Status struct {
	Binding         Binding `json:"binding"`
	AuthorityDigest Digest  `json:"authority_digest"`
	AgreementID     ID      `json:"agreement_id"`
	ReceiptDigest   Digest  `json:"receipt_digest"`
	Version         Int     `json:"version"`
	State           State   `json:"state"`
	EffectiveAt     Time    `json:"effective_at"`
	IssuedAt        Time    `json:"issued_at"`
}

func (Status) Kind() Kind       { return KindStatus }
func (s Status) Cite() Citation { return Citation{KindStatus, s.AuthorityDigest, s.IssuedAt} }

// Admission records that the service let a gateway deliver once.
type Admission struct {
	RequestID  ID    `json:"request_id"`
	GatewayID  ID    `json:"gateway_id"`
	Actions    Words `json:"actions"`
	Purposes   Words `json:"purposes"`
	AdmittedAt Time  `json:"admitted_at"`
}

// PaymentState is the outcome of one attempt to pay.
type PaymentState string

const (
	Failed    PaymentState = "failed"
	Confirmed PaymentState = "confirmed"
)

func (s *PaymentState) UnmarshalText(text []byte) error { return OneOf(s, text, Failed, Confirmed) }

// Payment is a payment service's signed statement.
type Payment struct {
	Binding         Binding      `json:"binding"`
	AuthorityDigest Digest       `json:"authority_digest"`
	AgreementID     ID           `json:"agreement_id"`
	MandateDigest   Digest       `json:"mandate_digest"`
	PaymentID       ID           `json:"payment_id"`
	State           PaymentState `json:"state"`
	Amount          Int          `json:"amount"`
	Currency        Currency     `json:"currency"`
	IssuedAt        Time         `json:"issued_at"`
}

func (Payment) Kind() Kind       { return KindPayment }
func (p Payment) Cite() Citation { return Citation{KindPayment, p.AuthorityDigest, p.IssuedAt} }

// Asset is a signed publication of one version of a resource.
type Asset struct {
	ProtocolVersion Version  `json:"protocol_version"`
	Origin          Origin   `json:"origin"`
	AuthorityDigest Digest   `json:"authority_digest"`
	AssetID         ID       `json:"asset_id"`
	VersionID       ID       `json:"version_id"`
	ResourceURL     URL      `json:"resource_url"`
	ContentDigest   Digest   `json:"content_digest"`
	Bytes           Int      `json:"bytes"`
	PublishedAt     Time     `json:"published_at"`
	Dependencies    []Digest `json:"dependencies"`
}

func (Asset) Kind() Kind       { return KindAsset }
func (a Asset) Cite() Citation { return Citation{KindAsset, a.AuthorityDigest, a.PublishedAt} }

func (a *Asset) Validate() error {
	if len(a.Dependencies) > 256 {
		return errors.New("must have at most 256 dependencies")
	}
	return nil
}

// The lines of the signed logs. An admission is its own line.
type (
	PaymentLine struct {
		Payment string `json:"payment"`
	}
	AssetLine struct {
		Asset string `json:"asset"`
	}
	StatusLine struct {
		Status string `json:"status"`
	}
	ReportLine struct {
		Report string `json:"report"`
		Intake string `json:"intake"`
	}
)

func (l PaymentLine) Token() string { return l.Payment }
func (l AssetLine) Token() string   { return l.Asset }
func (l StatusLine) Token() string  { return l.Status }

// Token returns the intake, which commits to its report.
func (l ReportLine) Token() string { return l.Intake }
