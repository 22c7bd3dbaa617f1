package kept

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Claim is the gist of a report.
type Claim struct {
	Type    wire.EventType
	EventID wire.ID
	// About is the event id of a lifecycle report's write, or a delivery's request id.
	About wire.ID
	// Parent is the event id of the write from which a write made its copy.
	Parent      wire.ID
	OccurredAt  wire.Time
	IsRetrieval bool
}

// ParseClaim reads the payload of a report, and checks no more of it than it takes.
func ParseClaim(payload []byte) (Claim, error) {
	var report struct {
		Type       wire.EventType `json:"event_type"`
		EventID    wire.ID        `json:"event_id"`
		OccurredAt wire.Time      `json:"occurred_at"`
		Action     wire.Word      `json:"action"`
		Session    *wire.Session  `json:"session"`
		Delivery   *wire.Delivery `json:"delivery"`
		Copy       struct {
			Parent *wire.Ref `json:"parent_write"`
		} `json:"copy_context"`
	}
	err := json.Unmarshal(payload, &report)
	claim := Claim{Type: report.Type, EventID: report.EventID, OccurredAt: report.OccurredAt}
	claim.IsRetrieval = wire.IsRetrieval(report.Type, report.Action)
	if report.Session != nil {
		claim.About = report.Session.Write.EventID
	} else if report.Delivery != nil {
		claim.About = report.Delivery.RequestID
	}
	if parent := report.Copy.Parent; parent != nil {
		claim.Parent = parent.EventID
	}
	return claim, err
}

// claimOf returns nil unless a report is the very one that an intake acknowledges. The service's
// signature then covers it, so its own is not looked at.
func claimOf(token string, acknowledged wire.Digest) *Claim {
	if token == "" {
		return nil
	}
	report, err := wire.ParseEnvelope(token)
	if err != nil || report.Digest != acknowledged {
		return nil
	}
	claim, err := ParseClaim(report.Payload)
	if err != nil {
		return nil
	}
	return &claim
}

var claimWords = map[wire.EventType]string{
	wire.StorageStarted:    "the agent's report that it held copy %s from %s",
	wire.StorageCheckpoint: "the agent's report that it still held copy %s at %s",
	wire.StorageEnded:      "the agent's report that it deleted copy %s at %s",
	wire.DeliverySent:      "the gateway's report that it delivered request %s at %s",
	wire.DeliveryPartial:   "the gateway's report that it delivered part of request %s at %s",
}

// String says what was reported. It names a copy by the event id of its write, as findings do.
func (c Claim) String() string {
	if words := claimWords[c.Type]; words != "" {
		return fmt.Sprintf(words, wire.Quote(c.About), c.OccurredAt)
	}
	if c.IsRetrieval {
		return fmt.Sprintf("the agent's report %s that it retrieved the content at %s", wire.Quote(c.EventID), c.OccurredAt)
	}
	return fmt.Sprintf("the agent's report %s of what it did at %s", wire.Quote(c.EventID), c.OccurredAt)
}
