// Package report renders results for people and for other programs. Whatever a
// bundle's sender wrote stays text in every rendering.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/history"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Verdict is the result of verifying one bundle, as --json prints it. What an
// invalid bundle says of itself is not fact, so those members are then null.
type Verdict struct {
	Bundle          string             `json:"bundle"`
	Valid           bool               `json:"valid"`
	SnapshotID      *string            `json:"snapshot_id"`
	Profile         *string            `json:"profile"`
	Origin          *string            `json:"origin"`
	AgreementID     *string            `json:"agreement_id"`
	SnapshotAt      *time.Time         `json:"snapshot_at"`
	TrustedRevision *int               `json:"trusted_revision"`
	Parties         []PartyTrust       `json:"parties"`
	Answer          *metrics.Answer    `json:"answer"`
	Retention       *metrics.Retention `json:"retention"`
	Unresolved      *int               `json:"unresolved"`
	Findings        *int               `json:"findings"`
	Gaps            *int               `json:"gaps"`
	Kept            *verify.KeptCount  `json:"kept"`
	History         *history.Relation  `json:"history"`
	Dating
	Faults wire.Faults    `json:"faults"`
	Error  *string        `json:"error"`
	Doubts metrics.Doubts `json:"doubts,omitzero"` // only from an archive or a pack

	// Notes are further lines of text. Flags are those that make the exit code 3.
	Notes text.Lines `json:"-"`
	Flags text.Lines `json:"-"`
	// KeptApplied is as in [verify.Summary].
	KeptApplied bool `json:"-"`

	subject         Subject
	tally           answer.Tally
	trustedIssuedAt time.Time
	shortProfile    string
	gaps            []gapRow
}

// PartyTrust says whose word a party's keys rest on.
type PartyTrust struct {
	PartyID string `json:"party_id"`
	Role    string `json:"role"`
	Trust   string `json:"trust"`
}

func trustOf(pinned bool) string {
	if pinned {
		return rules.Pinned
	}
	return rules.ServiceAttested
}

// ValidVerdict describes a bundle that passed.
func ValidVerdict(bundle string, evidence *verify.Evidence, figures *metrics.Figures) Verdict {
	s := evidence.Summary()
	v := Verdict{
		Bundle:          bundle,
		Valid:           true,
		SnapshotID:      new(evidence.SnapshotID()),
		Profile:         new(figures.Profile),
		Origin:          &s.Origin,
		AgreementID:     &s.AgreementID,
		SnapshotAt:      &s.SnapshotAt,
		TrustedRevision: &s.TrustedRevision,
		Unresolved:      new(len(figures.Unresolved)),
		Findings:        new(len(figures.Findings)),
		Gaps:            new(len(figures.Gaps)),
		Kept:            s.Kept,
		KeptApplied:     s.KeptApplied,
		Dating:          DatingOf(evidence),
		subject:         SubjectOf(evidence),
		trustedIssuedAt: s.TrustedIssuedAt,
		shortProfile:    s.Profile,
		gaps:            gapRows(figures),
	}
	for _, party := range s.Parties {
		v.Parties = append(v.Parties, PartyTrust{party.ID, party.Role, trustOf(party.Pinned)})
	}
	if figures.Storage != nil {
		v.Retention = new(figures.Storage.Retention)
	}
	v.tally = answer.Of(figures, metrics.Doubts{})
	v.Answer = new(v.tally.Answer())
	return v
}

// SetDoubts notes what an archive knows against the snapshot.
func (v *Verdict) SetDoubts(doubts metrics.Doubts) {
	v.Doubts = doubts
	v.tally.AddDoubts(doubts)
	v.Answer = new(v.tally.Answer())
}

// Snapshot describes a valid bundle for a [Total].
func (v *Verdict) Snapshot() Snapshot {
	return Snapshot{v.subject, v.tally, slices.Contains(v.tally.Doubts(), answer.Forks)}
}

// AddHistory notes how the bundle compares with another. History keeps the worst.
func (v *Verdict) AddHistory(other string, found verify.History) {
	worst := history.Relation(found.Relation)
	if v.History != nil {
		worst = history.Worse(*v.History, worst)
	}
	v.History = &worst
	if found.Relation == verify.Consistent {
		v.Notes = append(v.Notes, "history: consistent with "+other)
		return
	}
	v.tally.Doubt(answer.Forks, true)
	v.Answer = new(v.tally.Answer())
	place := Place(wire.Fault{Member: found.Member, Line: found.Line})
	v.Flags = append(v.Flags,
		fmt.Sprintf("history: %s against %s, from %s; keep both bundles as proof", found.Relation, other, place))
}

// Cautions are the warnings on a bundle. They change no exit code.
func (v *Verdict) Cautions() []string {
	cautions := text.Lines(slices.Clone(v.Warnings))
	if v.Valid && wire.InFuture(*v.SnapshotAt) {
		cautions = append(cautions,
			fmt.Sprintf("the snapshot is dated %s, which by this machine's clock is in the future",
				v.SnapshotAt.Format(time.RFC3339)))
	}
	cautions.AddIf(v.Kept != nil && v.Kept.Checked == 0,
		"no kept record could be held against this bundle, so they show nothing about it")
	return cautions
}

// Headline is a valid bundle's result in one line. It is never a bare OK.
func (v *Verdict) Headline() string {
	retention := "not covered"
	if v.Retention != nil {
		retention = string(*v.Retention)
	}
	var attested []string
	for _, party := range v.Parties {
		if party.Trust == rules.ServiceAttested {
			attested = append(attested, party.PartyID)
		}
	}
	parties := "all parties pinned"
	if len(attested) > 0 {
		parties = "on the service's word: " + strings.Join(attested, ", ")
	}
	counts := fmt.Sprintf("%d unresolved, %s", *v.Unresolved, text.Count(*v.Findings, "finding"))
	if *v.Gaps > 0 {
		counts += ", " + text.Count(*v.Gaps, "gap")
	}
	return fmt.Sprintf("retention %s, %s; trusted revision %d of %s; %s",
		retention, counts, *v.TrustedRevision, v.trustedIssuedAt.Format(time.DateOnly), parties)
}

// WriteText writes the verdict for a terminal. An error is not part of it.
func (v *Verdict) WriteText(w io.Writer) {
	v.WriteTextWith(w, func(w io.Writer) { Faults(w, v.Faults) })
}

// WriteTextWith is [Verdict.WriteText] with another way to list the faults.
func (v *Verdict) WriteTextWith(w io.Writer, listFaults func(io.Writer)) {
	name := text.Plain(v.Bundle)
	switch {
	case len(v.Faults) > 0:
		fmt.Fprintf(w, "%s %s: %s\n", Paint(w, Bad, "FAIL"), name, text.Count(len(v.Faults), "fault"))
		listFaults(w)
		return
	case !v.Valid:
		fmt.Fprintf(w, "%s %s: not checked\n", Paint(w, Bad, "ERROR"), name)
		return
	case len(v.Flags) > 0:
		fmt.Fprintf(w, "%s %s: valid; %s\n", Paint(w, Warning, "FLAG"), name, v.Headline())
	case *v.Unresolved+*v.Findings+*v.Gaps > 0 || v.Doubts != metrics.Doubts{}: // sound evidence, but not of good conduct
		fmt.Fprintf(w, "%s %s: %s\n", Paint(w, Warning, "OK"), name, v.Headline())
	default:
		fmt.Fprintf(w, "%s %s: %s\n", Paint(w, Good, "OK"), name, v.Headline())
	}
	fmt.Fprintf(w, "  %s agreement %q of %s at %s\n", v.shortProfile, *v.AgreementID,
		*v.Origin, v.SnapshotAt.Format(time.RFC3339))
	fmt.Fprintf(w, "  snapshot %s\n", *v.SnapshotID)
	if v.Kept != nil {
		fmt.Fprintf(w, "  kept records: %d found in the bundle, %d passed over\n", v.Kept.Checked, v.Kept.Skipped)
	}
	if v.Stamp != "" {
		fmt.Fprintf(w, "  stamped %s\n", v.Stamp)
	}
	for _, renewed := range v.Renewed {
		fmt.Fprintf(w, "  renewed %s\n", renewed)
	}
	text.WriteLines(w, "  ", v.Keys)
	for _, gap := range v.gaps {
		fmt.Fprintf(w, "  gap %s: %s\n", gap.Kind, gap.Extent)
	}
	text.WriteLines(w, "  ", slices.Concat(v.Notes, v.Flags))
}

// Case is the verdict for [text.JUnit]: whatever does not exit 0 does not pass.
func (v *Verdict) Case() text.Case {
	if v.Error != nil {
		return text.Case{Name: v.Bundle, Error: *v.Error}
	}
	return text.CaseOf(v.Bundle, !v.Valid || len(v.Flags) > 0, v.WriteText)
}
