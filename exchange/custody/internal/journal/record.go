package journal

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// MaxCopyBytes is the size of the largest copy in a custody folder.
const MaxCopyBytes = 16 << 20

// Op is what a record says of its copy.
type Op string

const (
	Writing      Op = "writing"      // the intent to write
	Written      Op = "written"      // with the write and start reports
	Checkpoint   Op = "checkpoint"   // with its report
	Deleting     Op = "deleting"     // the intent to delete
	Removed      Op = "removed"      // it was seen whole and is gone, but its end could not be signed or dated
	Ended        Op = "ended"        // with its report
	Doubted      Op = "doubted"      // its file failed a check
	Cleared      Op = "cleared"      // what was left of it is gone, and no end can be reported
	Settled      Op = "settled"      // as cleared, and it blocks nothing any more
	Acknowledged Op = "acknowledged" // At is the intake's received_at
)

// Record is one line of the journal. At is the clock's own reading, which its reports round to whole seconds.
type Record struct {
	Op      Op        `json:"op"`
	Copy    wire.ID   `json:"copy"`
	At      time.Time `json:"at"`
	Intent  *Intent   `json:"intent,omitzero"`
	Reports []Report  `json:"reports,omitzero"`
	Doubt   string    `json:"doubt,omitzero"`
	EventID wire.ID   `json:"event_id,omitzero"`
}

// Intent is all that is known of a copy before its bytes are written.
type Intent struct {
	SessionID     wire.ID     `json:"session_id"`
	Parent        wire.ID     `json:"parent,omitzero"`
	Medium        wire.Medium `json:"medium"`
	AcquiredAt    time.Time   `json:"acquired_at"`
	ContentDigest wire.Digest `json:"content_digest"`
	Bytes         wire.Int    `json:"bytes"`
	Elsewhere     *Deletion   `json:"elsewhere,omitzero"` // nil for a copy that the executor holds
}

// IsValid reports whether an executor could have written the intent, which may be nil.
func (i *Intent) IsValid() bool {
	if i != nil && i.Elsewhere != nil {
		return len(i.Elsewhere.Command) > 0
	}
	return i != nil && int64(i.Bytes) <= MaxCopyBytes
}

// Deletion is how a copy that lives elsewhere is deleted.
type Deletion struct {
	Command     []string     `json:"command"`
	Dir         string       `json:"dir"`
	LeadSeconds wire.Seconds `json:"lead_seconds"`
}

// EncodedSize returns the bytes that a deletion, which may be nil, adds to an intent's line.
func (d *Deletion) EncodedSize() int64 {
	if d == nil {
		return 0
	}
	return int64(len(`,"elsewhere":`) + len(wire.Encode(d)))
}

// Report is a signed report, exactly as every retry sends it.
type Report struct {
	EventID       wire.ID     `json:"event_id"`
	PayloadDigest wire.Digest `json:"payload_digest"`
	OccurredAt    wire.Time   `json:"occurred_at"`
	JWS           string      `json:"jws"`
}
