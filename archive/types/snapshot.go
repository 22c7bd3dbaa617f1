package types

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Snapshot is what an import recorded about a snapshot. The figures are as of
// SnapshotAt, and leave out signed_after_withdrawal, which depends on the trust file.
type Snapshot struct {
	SnapshotID   string    `json:"snapshot_id"`
	Import       int64     `json:"import"` // its number in the chain, from 1
	Origin       string    `json:"origin"`
	ServiceID    string    `json:"service_id"`
	AgreementID  string    `json:"agreement_id"`
	SnapshotAt   time.Time `json:"snapshot_at"`
	Profile      string    `json:"profile"` // the short name, such as "storage-free"
	ClientID     string    `json:"client_id"`
	PrincipalID  string    `json:"principal_id"`
	ResourceURL  string    `json:"resource_url"`
	UseExpiresAt time.Time `json:"use_expires_at"`

	State       string             `json:"state"`
	Retention   *metrics.Retention `json:"retention"` // nil without storage
	Reports     int64              `json:"reports"`
	Copies      int64              `json:"copies"`
	NotEnded    int64              `json:"not_ended"`    // copies with no end reported
	ByteSeconds string             `json:"byte_seconds"` // an exact decimal
	Unresolved  int64              `json:"unresolved"`
	Findings    int64              `json:"findings"`
	// Gaps is nil where an archive of format 1 did not record them. It is also nil
	// where an earlier release did, and only a trust file could bring them up to date.
	Gaps *int64 `json:"gaps"`
}

// Service returns whose agreement it is.
func (s Snapshot) Service() Service { return Service{s.Origin, s.ServiceID} }

// The verdicts that an archive adds to those of the metrics.
const (
	// RetentionUntrusted is the verdict of a snapshot that the trust file refuses.
	RetentionUntrusted metrics.Retention = "untrusted"
	// RetentionNotCovered is the verdict of an agreement without storage reports.
	RetentionNotCovered metrics.Retention = "not_covered"
)

// RetentionVerdicts lists what [Snapshot.RetentionVerdict] can return, worst first.
func RetentionVerdicts() []metrics.Retention {
	return []metrics.Retention{
		metrics.Exceeded, RetentionUntrusted, metrics.Unaccounted, metrics.Pending,
		metrics.Within, metrics.NothingReported, RetentionNotCovered,
	}
}

// RetentionVerdict returns Retention, or [RetentionNotCovered] where that is nil.
func (s Snapshot) RetentionVerdict() metrics.Retention {
	if s.Retention == nil {
		return RetentionNotCovered
	}
	return *s.Retention
}

// Trust is what today's trust file says of a snapshot.
type Trust string

const (
	// Trusted means that the trust file accepts the keys and authority that were recorded.
	Trusted Trust = "trusted"
	// Untrusted means that it does not, so that the snapshot's figures show nothing.
	Untrusted Trust = "untrusted"
	// TrustNotChecked means that no trust file was given.
	TrustNotChecked Trust = "not_checked"
)

// Listed is a snapshot, with what today's trust file says of it.
type Listed struct {
	Snapshot
	Trust Trust `json:"trust"`
	// StampedAt is the time of its earliest trusted stamp.
	StampedAt *time.Time `json:"stamped_at"`
}

// Divergence is a fork or a rollback. The two snapshots together are its proof.
type Divergence struct {
	Relation verify.Relation `json:"relation"`
	Earlier  string          `json:"earlier"` // a snapshot id
	Later    string          `json:"later"`
	// Member and Line are where the two first part. Line is 0 for the receipt.
	Member string `json:"member"`
	Line   int    `json:"line"`
	// Known says that it has been acknowledged.
	Known bool `json:"known"`
}
