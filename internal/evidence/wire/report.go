package wire

import (
	"errors"
	"fmt"
)

// MaxLineage is the longest chain of writes, the root included.
const MaxLineage = 64

// CheckpointInterval is how often an open copy owes a checkpoint.
const CheckpointInterval Seconds = 86400

// Store is the action of a write and of a lifecycle report.
const Store Word = "store"

// Source says which kind of party made a report.
type Source string

const (
	FromClient  Source = "client"
	FromGateway Source = "gateway"
)

func (s *Source) UnmarshalText(text []byte) error { return OneOf(s, text, FromClient, FromGateway) }

// Role is the role that a reporter of this source must have.
func (s Source) Role() Role {
	if s == FromClient {
		return RoleAgent
	}
	return RoleGateway
}

// EventType says what a report claims.
type EventType string

const (
	ActionCompleted   EventType = "action.completed"
	StorageStarted    EventType = "storage.started"
	StorageCheckpoint EventType = "storage.checkpoint"
	StorageEnded      EventType = "storage.ended"
	DeliverySent      EventType = "delivery.sent"
	DeliveryPartial   EventType = "delivery.partial"
)

func (t *EventType) UnmarshalText(text []byte) error {
	return OneOf(t, text, ActionCompleted, StorageStarted, StorageCheckpoint, StorageEnded, DeliverySent, DeliveryPartial)
}

// IsLifecycle reports whether t is one of the storage.* types.
func (t EventType) IsLifecycle() bool {
	return t == StorageStarted || t == StorageCheckpoint || t == StorageEnded
}

// IsDelivery reports whether t is one of the delivery.* types.
func (t EventType) IsDelivery() bool { return t == DeliverySent || t == DeliveryPartial }

// Medium is where a copy is held.
type Medium string

const (
	Disk   Medium = "disk"
	Memory Medium = "memory"
)

func (m *Medium) UnmarshalText(text []byte) error { return OneOf(m, text, Disk, Memory) }

// Ref names one exact report.
type Ref struct {
	ReporterID    ID     `json:"reporter_id"`
	EventID       ID     `json:"event_id"`
	PayloadDigest Digest `json:"payload_digest"`
}

func (r Ref) String() string {
	return fmt.Sprintf("%q of reporter %q (%s)", r.EventID, r.ReporterID, r.PayloadDigest)
}

// RefTo names a signed report.
func RefTo(report *Signed[Report]) Ref {
	return Ref{report.Body.ReporterID, report.Body.EventID, report.Digest}
}

// Refs is a list of at most 16 refs.
type Refs []Ref

func (refs Refs) Validate() error {
	if len(refs) > 16 {
		return errors.New("must hold at most 16 refs")
	}
	return nil
}

// Report is a client's or a gateway's signed claim. Which of its optional
// members belong depends on the profile, and is checked by package rules.
type Report struct {
	Binding        Binding      `json:"binding"`
	AgreementID    ID           `json:"agreement_id"`
	ReporterID     ID           `json:"reporter_id"`
	EventID        ID           `json:"event_id"`
	Source         Source       `json:"source"`
	EventType      EventType    `json:"event_type"`
	OccurredAt     Time         `json:"occurred_at"`
	ResourceURL    URL          `json:"resource_url"`
	PolicyID       ID           `json:"policy_id"`
	PolicyRevision Int          `json:"policy_revision"`
	Action         Word         `json:"action"`
	Purposes       Words        `json:"purposes"`
	RelatedEvents  Refs         `json:"related_events"`
	EventProfile   *string      `json:"event_profile,omitzero"`
	AssetDigest    *Digest      `json:"asset_digest,omitzero"`
	DerivedFrom    Refs         `json:"derived_from,omitzero"`
	CopyContext    *CopyContext `json:"copy_context,omitzero"`
	Session        *Session     `json:"session,omitzero"`
	Delivery       *Delivery    `json:"delivery,omitzero"`
}

func (Report) Kind() Kind { return KindReport }

// CopyContext describes the copy that a write made.
type CopyContext struct {
	CopyID        ID     `json:"copy_id"`
	ParentWrite   *Ref   `json:"parent_write"`
	AcquiredAt    Time   `json:"acquired_at"`
	ContentDigest Digest `json:"content_digest"`
	Bytes         Int    `json:"bytes"`
	Medium        Medium `json:"medium"`
}

// Session ties a lifecycle report to its write.
type Session struct {
	SessionID ID  `json:"session_id"`
	Write     Ref `json:"write"`
}

// Delivery describes what a gateway sent under one admission.
type Delivery struct {
	RequestID     ID     `json:"request_id"`
	StartedAt     Time   `json:"started_at"`
	Bytes         Int    `json:"bytes"`
	ContentDigest Digest `json:"content_digest"`
}

// Intake is the service's signed, chained acknowledgement of one report.
type Intake struct {
	Binding         Binding `json:"binding"`
	AuthorityDigest Digest  `json:"authority_digest"`
	AgreementID     ID      `json:"agreement_id"`
	Sequence        Int     `json:"sequence"`
	PreviousDigest  *Digest `json:"previous_digest"`
	Ref
	ReceivedAt Time `json:"received_at"`
}

func (Intake) Kind() Kind       { return KindIntake }
func (i Intake) Cite() Citation { return Citation{KindIntake, i.AuthorityDigest, i.ReceivedAt} }

// IsRetrieval reports whether a report of a type and an action says that the content was retrieved.
func IsRetrieval(t EventType, action Word) bool { return t == ActionCompleted && action == "retrieve" }
