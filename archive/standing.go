package archive

import (
	"context"
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Standing is one agreement, with the forks and rollbacks in which it has a part.
// Pass its SnapshotID to [Archive.Evidence] for the figures.
type Standing struct {
	Agreement
	Divergences []Divergence   `json:"divergences"`
	Doubts      metrics.Doubts `json:"doubts"`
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
	var open openDeadline
	survey := newAnswerSurvey(Filter{AgreementID: agreementID})
	err := survey.run(ctx, a, roots, func(one *surveyed) error {
		if one.subject.AgreementID != agreementID {
			return nil
		}
		copies, err := one.copies(Filter{})
		open = firstOpenDeadline(copies)
		found = append(found, newStanding(one.q.agreement(one.standing), one.divergences))
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("the archive %s has no agreement %s; `archive summary` shows those that it has", a.backend.Name(), wire.Quote(agreementID))
	case len(found) > 1:
		return nil, errSeveralServices(found)
	}
	found[0].Doubts.StopsBefore = survey.horizon.passed(open)
	return &found[0], nil
}

func errSeveralServices(found []Standing) error {
	const named = 5
	var choices []string
	for _, s := range found[:min(len(found), named)] {
		choices = append(choices, fmt.Sprintf("%s for service %s of %s", s.SnapshotID, wire.Quote(s.ServiceID), s.Origin))
	}
	return fmt.Errorf("%d services have an agreement %s, so name its snapshot instead, such as %s", len(found), wire.Quote(found[0].AgreementID), strings.Join(choices, ", or "))
}
