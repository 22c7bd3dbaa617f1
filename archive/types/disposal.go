package types

// These two are decided of a whole agreement, and are no case's status.
const (
	// Discard has a copy of the archive leave the agreement's evidence behind. Imports skip it, and
	// answers leave it out.
	Discard CaseStatus = "discard"
	// Hold suspends that for as long as it lasts.
	Hold CaseStatus = "hold"
)

// IsOfAgreement reports whether it is [Discard] or [Hold].
func (s CaseStatus) IsOfAgreement() bool { return s == Discard || s == Hold }

// Disposal says whether an agreement may be discarded.
type Disposal struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	// SnapshotIDs are all that the archive has of it, oldest first.
	SnapshotIDs []string `json:"-"`
	// Obstacle says in words why it may not. It is empty if it may.
	Obstacle string `json:"obstacle"`
	// Decided says that discards list all those snapshots already.
	Decided bool `json:"-"`
}

// Decide returns a [Discard] or a [Hold] of the agreement. The caller adds By, At and Note.
func (d Disposal) Decide(as CaseStatus) Decision {
	decision := Decision{As: as, Origin: d.Origin, ServiceID: d.ServiceID, AgreementID: d.AgreementID}
	if as == Discard {
		decision.SnapshotIDs = d.SnapshotIDs
	}
	return decision
}
