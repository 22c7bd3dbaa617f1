package metrics

import "time"

// Figures is the metrics object of docs/format.md, section 8, and marshals to
// exactly that JSON. Totals that can pass 2^64 are exact decimal strings.
type Figures struct {
	Label string `json:"label"`
	// These two are always false: no figure shows what a client did beyond its
	// reports, and none grants access.
	DownstreamUseVerified bool `json:"downstream_use_verified"`
	ReactivatesAccess     bool `json:"reactivates_access"`

	SnapshotID  *string   `json:"snapshot_id"` // nil over a provider's own store
	Profile     string    `json:"profile"`     // as the manifest names it
	AgreementID string    `json:"agreement_id"`
	AsOf        time.Time `json:"as_of"`
	State       string    `json:"state"` // active, revoked or expired

	Terms      Terms        `json:"terms"`
	Reports    Reports      `json:"reports"`
	Deliveries Deliveries   `json:"deliveries"`
	Storage    *Storage     `json:"storage"` // nil without storage
	Payment    *Payment     `json:"payment"` // nil when free
	Assets     *Assets      `json:"assets"`  // nil without assets
	Unresolved []Unresolved `json:"unresolved"`
	Findings   []Finding    `json:"findings"`
	Gaps       []Gap        `json:"gaps"`
}

// Terms come from the offer and the receipt alone.
type Terms struct {
	ReportDeadlineSeconds *int64    `json:"report_deadline_seconds"` // nil if no report is owed to the service
	RetentionSeconds      int64     `json:"retention_seconds"`
	UseExpiresAt          time.Time `json:"use_expires_at"`
}

// Reports counts the reports received.
type Reports struct {
	Total   int `json:"total"`
	Client  int `json:"client"`
	Gateway int `json:"gateway"`
}

// Deliveries covers the listed gateways only: no other boundary is observed.
type Deliveries struct {
	Admitted   int      `json:"admitted"`
	Sent       int      `json:"sent"`
	Partial    int      `json:"partial"`
	Unreported int      `json:"unreported"`
	Bytes      string   `json:"bytes"`
	Gateways   []string `json:"gateways"`
}

// Retention is the verdict on the copies that were reported. An [Answer] builds on it.
type Retention string

// The first of these that applies is the verdict.
const (
	Exceeded        Retention = "exceeded"         // a copy was reported after its deadline
	Unaccounted     Retention = "unaccounted"      // an end is overdue, or a copy is unresolved
	Pending         Retention = "pending"          // a copy has not ended yet
	Within          Retention = "within"           // every copy ended in time
	NothingReported Retention = "nothing_reported" // no copy was reported
)

// Storage is the custody figures. The last four count resolved copies only.
type Storage struct {
	Retention          Retention `json:"retention"`
	Copies             int       `json:"copies"`
	Ended              int       `json:"ended"`
	Open               int       `json:"open"`
	Unstarted          int       `json:"unstarted"`
	Unresolved         int       `json:"unresolved"`
	MaxLineage         int       `json:"max_lineage"`
	ByteSeconds        string    `json:"byte_seconds"`
	PeakCopies         int       `json:"peak_copies"`
	PeakBytes          string    `json:"peak_bytes"`
	MissingCheckpoints int64     `json:"missing_checkpoints"`
}

// Payment is the price, and the last payment's state or "none".
type Payment struct {
	State    string `json:"state"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
}

// Assets counts the published assets, and the reports that derive from others.
type Assets struct {
	Published   int `json:"published"`
	Derivations int `json:"derivations"`
}

// Unresolved is a copy about which authentic claims contradict each other.
type Unresolved struct {
	EventID string   `json:"event_id"` // of its write
	CopyID  *string  `json:"copy_id"`  // nil when the write is not in view
	Reasons []string `json:"reasons"`
}

// Finding is an authentic claim that breaches the terms, or an absent report.
type Finding struct {
	Kind    FindingKind `json:"kind"`
	Subject string      `json:"subject"`          // an event_id, request_id, payment_id or kid
	Seconds int64       `json:"seconds,omitzero"` // how far over, where the kind has that
	Count   int64       `json:"count,omitzero"`   // days or records, where the kind has that
}

// FindingKind is the stable name of a kind of finding.
type FindingKind string

// The kinds of finding. docs/format.md, section 8, says when each arises.
const (
	AcquiredOutsideAccess FindingKind = "acquired_outside_access"
	CheckpointsMissing    FindingKind = "checkpoints_missing"
	DeliveryUnreported    FindingKind = "delivery_unreported"
	EndMissing            FindingKind = "end_missing"
	OutsideScope          FindingKind = "outside_scope"
	PaidAfterMandate      FindingKind = "paid_after_mandate"
	ReportLate            FindingKind = "report_late"
	RetentionExceeded     FindingKind = "retention_exceeded"
	SignedAfterWithdrawal FindingKind = "signed_after_withdrawal"
	StartMissing          FindingKind = "start_missing"
	UsedAfterExpiry       FindingKind = "used_after_expiry"
)

// FindingKinds lists every kind of finding, sorted.
func FindingKinds() []FindingKind {
	return []FindingKind{
		AcquiredOutsideAccess, CheckpointsMissing, DeliveryUnreported, EndMissing, OutsideScope, PaidAfterMandate,
		ReportLate, RetentionExceeded, SignedAfterWithdrawal, StartMissing, UsedAfterExpiry,
	}
}

// Party says whose a finding is.
type Party string

// The parties. An agent acts for a company.
const (
	Agent   Party = "agent"
	Gateway Party = "gateway"
	Service Party = "service" // whose key signed; it may be a payment or asset service
)

// Party returns the party that a finding of this kind counts against.
func (k FindingKind) Party() Party {
	switch k {
	case DeliveryUnreported:
		return Gateway
	case PaidAfterMandate, SignedAfterWithdrawal:
		return Service
	}
	return Agent
}

// MayBeOutage reports whether a finding of this kind also arises if the service
// was down, refused the report or had been withdrawn. No bundle can show that.
func (k FindingKind) MayBeOutage() bool {
	switch k {
	case CheckpointsMissing, DeliveryUnreported, EndMissing, ReportLate, StartMissing:
		return true
	}
	return false
}
