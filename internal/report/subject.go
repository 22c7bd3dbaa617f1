package report

import (
	"cmp"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Subject says what a valid bundle is a snapshot of, and where it comes among the others.
type Subject struct {
	Origin, ServiceID, AgreementID, Principal string
	Offer                                     wire.Digest
	SnapshotAt                                time.Time

	records    int
	snapshotID string
}

// SubjectOf describes verified evidence.
func SubjectOf(evidence *verify.Evidence) Subject {
	facts := sealed.Open(evidence)
	manifest, offer := facts.Manifest, facts.Agreement.Offer
	return Subject{
		Origin:      string(manifest.Binding.Origin),
		ServiceID:   string(manifest.Binding.ServiceID),
		AgreementID: string(manifest.AgreementID),
		Principal:   string(offer.Body.PrincipalID),
		Offer:       offer.Digest,
		SnapshotAt:  manifest.SnapshotAt.Std(),
		records:     len(facts.Payments) + len(facts.Statuses) + facts.Admissions.Len() + facts.Reports.Len(),
		snapshotID:  evidence.SnapshotID(),
	}
}

// IsNewerThan orders two snapshots of one agreement as an archive does.
func (s Subject) IsNewerThan(other Subject) bool {
	byTime := s.SnapshotAt.Compare(other.SnapshotAt)
	return cmp.Or(byTime, cmp.Compare(s.records, other.records), cmp.Compare(s.snapshotID, other.snapshotID)) > 0
}
