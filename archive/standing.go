package archive

import (
	"context"
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Standing is one agreement, with the forks and rollbacks in which it has a part.
// Pass its SnapshotID to [Archive.Evidence] for the figures.
type Standing struct {
	Agreement
	Divergences []Divergence `json:"divergences"`
	Doubts      Doubts       `json:"doubts"`
}

// Doubts counts what keeps a valid snapshot from being the whole story.
type Doubts struct {
	// Refused counts the newer snapshots that the trust file does not accept.
	Refused int `json:"refused,omitzero"`
	// Refusal is the code of the newest one's first fault.
	Refusal   verify.Code `json:"refusal,omitzero"`
	Forks     int         `json:"forks,omitzero"`
	Rollbacks int         `json:"rollbacks,omitzero"`
}

func newStanding(agreement Agreement, divergences []Divergence) Standing {
	s := Standing{Agreement: agreement, Divergences: divergences}
	s.Forked = len(divergences) > 0
	if s.FellBack() {
		s.Doubts.Refused = s.Refused
		s.Doubts.Refusal = s.Refusal[0].Code
	}
	for _, d := range divergences {
		if d.Relation == verify.Fork {
			s.Doubts.Forks++
		} else {
			s.Doubts.Rollbacks++
		}
	}
	return s
}

// Standing finds the snapshot by which an agreement counts under roots, which may
// be nil. It is an error if several services have used the id, or if the archive
// shows damage, which could hide a newer snapshot.
func (a *Archive) Standing(ctx context.Context, agreementID string, roots *trust.Roots) (*Standing, error) {
	var found []Standing
	err := a.inquire(ctx, roots, func(q *inquiry, f *family) error {
		if !f.has(agreementID) {
			return nil
		}
		all, err := q.standingsWithHistory(f)
		for _, one := range all {
			if one.AgreementID == agreementID {
				found = append(found, one)
			}
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("the archive %s has no agreement %s; `archive summary` shows those that it has", a.home.Name(), wire.Quote(agreementID))
	case len(found) > 1:
		return nil, errSeveralServices(found)
	}
	return &found[0], nil
}

func (f *family) has(agreementID string) bool {
	for _, subject := range f.subjects {
		if subject.AgreementID == agreementID {
			return true
		}
	}
	return false
}

func (q *inquiry) standingsWithHistory(f *family) ([]Standing, error) {
	standings, err := q.standings(f)
	if err != nil {
		return nil, err
	}
	divergences, summaries, err := q.divergences(f)
	if err != nil {
		return nil, err
	}
	all := make([]Standing, len(standings))
	for i, s := range standings {
		all[i] = newStanding(q.agreement(s), divergencesOf(divergences, f.ofAgreement(s.subject.Agreement, summaries)))
	}
	return all, nil
}

func errSeveralServices(found []Standing) error {
	const named = 5
	var choices []string
	for _, s := range found[:min(len(found), named)] {
		choices = append(choices, fmt.Sprintf("%s for service %s of %s", s.SnapshotID, wire.Quote(s.ServiceID), s.Origin))
	}
	return fmt.Errorf("%d services have an agreement %s, so name its snapshot instead, such as %s", len(found), wire.Quote(found[0].AgreementID), strings.Join(choices, ", or "))
}
