package verify

import (
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
)

//lint:ignore U1000 reached through sealed.Open
type facts = sealed.Box[claims.Facts]

// Evidence is an agreement that passed every check. Only [Bundle] makes one: the
// zero value holds nothing, and every function that takes one refuses it. It
// holds an index of the reports, not their bytes, and is safe for concurrent use.
type Evidence struct {
	//lint:ignore U1000 reached through sealed.Open
	facts
}

// Summary says what was verified, and under which trust.
type Summary struct {
	Profile     string // the short name, such as "storage-free"
	Origin      string
	AgreementID string
	SnapshotAt  time.Time

	// TrustedRevision is the newest authority revision that the trust file
	// knows. What the origin published after TrustedIssuedAt was not considered.
	TrustedRevision int
	TrustedIssuedAt time.Time

	Parties []Party
	Kept    *KeptCount // nil unless [Options.Kept] was given
	// KeptApplied says that a kept record is of this agreement, and authentic. If
	// none is, they show nothing about omissions.
	KeptApplied bool
}

// Party is an agent, gateway or payer of the agreement.
type Party struct {
	ID   string
	Role string
	// Pinned says that the trust file names its keys. Otherwise only the service
	// attests them, as it does once a key has [RestsOnService].
	Pinned bool
}

// KeptCount says how many kept records were found in the bundle, and how many
// were skipped: of another agreement, not validly signed, or too recent.
type KeptCount struct {
	Checked int `json:"checked"`
	Skipped int `json:"passed_over"`
}

// SnapshotID returns the digest of the manifest, or "" for the zero value.
func (e *Evidence) SnapshotID() string {
	if e == nil || sealed.Open(e) == nil || sealed.Open(e).Snapshot == nil {
		return ""
	}
	return sealed.Open(e).Snapshot.String()
}

// Manifest returns the exact bytes of manifest.jws, which is what a stamp covers.
// It is nil for the zero value.
func (e *Evidence) Manifest() []byte {
	if e.SnapshotID() == "" {
		return nil
	}
	return []byte(sealed.Open(e).ManifestToken)
}

// Summary describes the evidence. It is zero for the zero value.
func (e *Evidence) Summary() Summary {
	if e.SnapshotID() == "" {
		return Summary{}
	}
	f := sealed.Open(e)
	newest := f.Chain.Newest().Body
	summary := Summary{
		Profile: f.Agreement.Profile.String(), Origin: string(f.Manifest.Binding.Origin),
		AgreementID: string(f.Manifest.AgreementID), SnapshotAt: f.Manifest.SnapshotAt.Std(),
		TrustedRevision: int(newest.Revision), TrustedIssuedAt: newest.IssuedAt.Std(),
	}
	for _, listed := range f.Parties.Listed {
		if party := (Party{
			string(listed.PartyID), string(listed.Role), f.Pinned(listed.PartyID),
		}); !slices.Contains(summary.Parties, party) {
			summary.Parties = append(summary.Parties, party)
		}
	}
	if f.Kept != nil {
		summary.Kept = new(KeptCount(*f.Kept))
		summary.KeptApplied = f.KeptApplied
	}
	return summary
}
