package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Total is the answer of a pack, or of any other bundles taken together.
type Total struct {
	Tally answer.Tally
	// Selection says that a filter chose the agreements.
	Selection bool

	// silent counts the agreements that report no copy, of which no answer speaks.
	silent           int
	sideAdmitsBreach bool
}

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

// Compare orders two snapshots of one agreement as an archive does, oldest first.
func (s Subject) Compare(other Subject) int {
	byTime := s.SnapshotAt.Compare(other.SnapshotAt)
	return cmp.Or(byTime, cmp.Compare(s.records, other.records), cmp.Compare(s.snapshotID, other.snapshotID))
}

// Snapshot is a valid bundle, as a [Total] takes it.
type Snapshot struct {
	Subject
	Tally answer.Tally
	// Contradicted says that it is a side of a fork or a rollback.
	Contradicted bool
}

// Newest returns the snapshot that each agreement uses, in no order.
func Newest(snapshots []Snapshot) []Snapshot {
	newest := map[[3]string]Snapshot{}
	for _, s := range snapshots {
		agreement := [3]string{s.Origin, s.ServiceID, s.AgreementID}
		if other, found := newest[agreement]; !found || s.Compare(other.Subject) > 0 {
			newest[agreement] = s
		}
	}
	return slices.Collect(maps.Values(newest))
}

// AddSnapshots takes all the snapshots of some agreements.
func (t *Total) AddSnapshots(snapshots []Snapshot) {
	for _, s := range Newest(snapshots) {
		t.AddAgreement(s.Tally)
	}
	for _, s := range snapshots {
		if s.Contradicted {
			t.AddSide(s.Tally)
		}
	}
}

// AddAgreement takes the snapshot that an agreement uses.
func (t *Total) AddAgreement(tally answer.Tally) {
	t.Tally.Add(tally)
	if tally.Copies.Copies == 0 {
		t.silent++
	}
}

// AddSide takes a side of a fork or a rollback. Its copies do not count.
func (t *Total) AddSide(tally answer.Tally) {
	t.Tally.Doubt(answer.Forks, true)
	t.sideAdmitsBreach = t.sideAdmitsBreach || tally.Copies.Over > 0
}

// Reply puts the answer in words.
func (t Total) Reply() (tone Tone, short, detail string) {
	words := Answers[t.Tally.Answer()]
	detail = TotalDetail(t.Tally.Answer(), t.Tally.Copies, t.Tally.Doubts())
	if t.Tally.Copies.Over == 0 && t.sideAdmitsBreach {
		detail += " An earlier snapshot that the newest contradicts shows a copy kept past its deadline."
	}
	if words.Tone == Good && t.silent > 0 {
		words.Tone = Neutral
		detail += fmt.Sprintf(" But no copy is reported under %s, which does not show that none was kept.",
			text.Count(t.silent, "agreement"))
	}
	if t.Selection {
		detail += " The pack is a selection, so the company may have other agreements; its index says which it takes."
		if words.Tone == Good {
			words.Tone = Neutral
		}
	}
	return words.Tone, words.Words + ".", detail
}
