package archive

import (
	"context"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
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

func snapshotOf(subject *storage.AgreementRow, s *storage.Summary) Snapshot {
	snapshot := Snapshot{
		SnapshotID: s.Snapshot.String(), Import: s.Number, Origin: subject.Origin, ServiceID: subject.ServiceID, AgreementID: subject.AgreementID,
		SnapshotAt: s.SnapshotAt.Std(), Profile: subject.Profile, ClientID: subject.ClientID, PrincipalID: subject.PrincipalID,
		ResourceURL: subject.ResourceURL, UseExpiresAt: subject.UseExpiresAt.Std(),
		State: s.State, Reports: s.Reports, Copies: s.Copies, NotEnded: s.NotEnded,
		ByteSeconds: s.ByteSeconds, Unresolved: s.Unresolved, Findings: s.Findings,
	}
	if s.Retention != "" {
		snapshot.Retention = new(metrics.Retention(s.Retention))
	}
	if !s.IsLegacy() {
		snapshot.Gaps = new(s.Gaps)
	}
	return snapshot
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

// RetentionUntrusted stands in a [Listed] for the verdict of a snapshot that is not trusted.
const RetentionUntrusted metrics.Retention = "untrusted"

func (v *view) listed() Listed {
	listed := Listed{Snapshot: snapshotOf(v.subject, v.Summary), Trust: v.trust}
	if v.trust == Untrusted {
		listed.Retention = new(RetentionUntrusted)
	}
	if v.stamp != nil {
		listed.StampedAt = new(v.stamp.At.Std())
	}
	return listed
}

// List returns every snapshot, by agreement and then oldest first. After damage
// it returns those that it can, with the error. It does not look at trust.
func (a *Archive) List(ctx context.Context) (snapshots []Snapshot, err error) {
	err = a.EachSnapshot(ctx, nil, func(listed Listed) error {
		snapshots = append(snapshots, listed.Snapshot)
		return nil
	})
	return snapshots, err
}

// EachSnapshot is [Archive.List] one snapshot at a time, and under a trust file,
// which may be nil. It stops at the error of each.
func (a *Archive) EachSnapshot(ctx context.Context, roots *trust.Roots, each func(Listed) error) error {
	return a.inquire(ctx, roots, func(q *inquiry, f *family) error {
		summaries, err := f.summaries(q.rows)
		if err != nil {
			return err
		}
		for _, agreement := range f.agreements() {
			for _, summary := range f.ofAgreement(agreement, summaries) {
				v := &view{Summary: summary, subject: f.subjectOf(summary), trust: TrustNotChecked}
				if roots != nil || q.isOutdated(summary) {
					v, err = q.view(v.subject, summary)
				}
				if err != nil {
					return err
				}
				if err := each(v.listed()); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
