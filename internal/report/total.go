package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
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

// Snapshot is a valid bundle, as a [Total] takes it.
type Snapshot struct {
	Subject
	Tally answer.Tally
	// Contradicted says that it is a side of a fork or a rollback.
	Contradicted bool
}

// Newest returns the snapshot by which each agreement counts, in no order.
func Newest(snapshots []Snapshot) []Snapshot {
	newest := map[[3]string]Snapshot{}
	for _, s := range snapshots {
		agreement := [3]string{s.Origin, s.ServiceID, s.AgreementID}
		if other, found := newest[agreement]; !found || s.IsNewerThan(other.Subject) {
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

// AddAgreement takes the snapshot by which an agreement counts.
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
			Count(t.silent, "agreement"))
	}
	if t.Selection {
		detail += " The pack is a selection, so the company may have other agreements; its index says which it takes."
		if words.Tone == Good {
			words.Tone = Neutral
		}
	}
	return words.Tone, words.Words + ".", detail
}
