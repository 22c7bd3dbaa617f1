package archive

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// ReportedCopy is one copy of content, as the snapshot by which its agreement
// counts has it. A time that was not reported is nil.
type ReportedCopy struct {
	Origin      string `json:"origin"`
	ServiceID   string `json:"service_id"`
	AgreementID string `json:"agreement_id"`
	PrincipalID string `json:"principal_id"`
	ClientID    string `json:"client_id"`
	Signer
	ResourceURL string `json:"resource_url"`

	EventID    string            `json:"event_id"` // of its write
	CopyID     *string           `json:"copy_id"`  // nil when the write is not in view
	State      metrics.CopyState `json:"state"`
	AcquiredAt *time.Time        `json:"acquired_at"`
	Deadline   *time.Time        `json:"deadline"`
	EndedAt    *time.Time        `json:"ended_at"`
	// SecondsOver and SecondsOverdue are as in [metrics.Copy].
	SecondsOver    int64 `json:"seconds_over"`
	SecondsOverdue int64 `json:"seconds_overdue"`

	SnapshotID string    `json:"snapshot_id"`
	SnapshotAt time.Time `json:"snapshot_at"`
	Trust      Trust     `json:"trust"`
	// FellBack and Forked say that another snapshot may tell otherwise.
	FellBack bool `json:"fell_back"`
	Forked   bool `json:"forked"`
}

// Signer is the agent that accepted an agreement, and on whose word it is that agent.
type Signer struct {
	SignerID string `json:"signer"`
	// SignerTrust is "pinned", or "service_attested" if its key rests on the provider's word.
	SignerTrust string `json:"signer_trust"`
	// PinnedForPrincipal says that the trust file also has it act for the principal.
	PinnedForPrincipal bool `json:"pinned_for_principal"`
}

func (s *surveyed) signer() Signer {
	signer := Signer{SignerID: s.Signer, SignerTrust: s.q.trustIn(s.view, wire.ID(s.Signer))}
	if signer.SignerTrust == pinned {
		principals := s.q.anchors.Origins[s.reliance.Binding.Origin].Principals[wire.ID(s.Signer)]
		signer.PinnedForPrincipal = slices.Contains(principals, s.reliance.Principal)
	}
	return signer
}

// EachCopy calls each for every copy, an agreement at a time and by event id, and
// stops at its error. It returns the total that [Archive.Groups] would. Nil roots
// refuse nothing. After damage it gives the copies that it can, and the error.
func (a *Archive) EachCopy(ctx context.Context, roots *trust.Roots, filter Filter, each func(ReportedCopy) error) (Group, Coverage, error) {
	total := newGrouping()
	survey := newAnswerSurvey(filter)
	err := survey.run(ctx, a, roots, func(one *surveyed) error {
		copies, err := addTo(one, filter, total)
		copies = slices.DeleteFunc(copies, func(c heldCopy) bool { return c.fromEarlier })
		slices.SortFunc(copies, byEvent)
		for _, c := range copies {
			if err := each(one.describe(c)); err != nil {
				return err
			}
		}
		return err
	})
	return total.only(survey), survey.coverage, err
}

// heldCopy is a copy, with what its agreement's findings add.
type heldCopy struct {
	*storage.Item
	secondsOverdue int64
	open           openDeadline
	// fromEarlier says that it was acquired before the filter's range of dates.
	fromEarlier bool
}

// counts returns the counts of this one copy.
func (c heldCopy) counts() metrics.CopyCounts {
	oneIf := func(applies bool) int64 {
		if applies {
			return 1
		}
		return 0
	}
	return metrics.CopyCounts{
		Copies: 1, Over: oneIf(c.Seconds > 0), Overdue: oneIf(c.secondsOverdue > 0),
		Unresolved: oneIf(c.Kind == string(metrics.CopyUnresolved)), NotEnded: oneIf(c.EndedAt == 0),
	}
}

// byEvent does not depend on the order of import, even if two agents use one event id.
func byEvent(a, b heldCopy) int {
	return cmp.Or(cmp.Compare(a.About, b.About), cmp.Compare(a.CopyID, b.CopyID), cmp.Compare(a.AcquiredAt, b.AcquiredAt),
		cmp.Compare(a.EndedAt, b.EndedAt), cmp.Compare(a.Seconds, b.Seconds), cmp.Compare(a.Kind, b.Kind))
}

// copies returns those that count, and were held in the filter's range of dates.
func (s *surveyed) copies(filter Filter) (copies []heldCopy, err error) {
	if !s.named || !s.counts() || s.Copies == 0 {
		return nil, nil
	}
	items, err := s.q.items(s.view)
	endMissing := map[string]bool{}
	for _, item := range items {
		if item.Class == storage.FindingItem && item.Kind == string(metrics.EndMissing) {
			endMissing[item.About] = true
		}
	}
	for _, item := range items {
		if item.Class != storage.CopyItem || !filter.overlaps(s.heldPeriod(item)) {
			continue
		}
		c := heldCopy{Item: item, open: s.openDeadline(item), fromEarlier: !filter.spans(s.acquiredAt(item))}
		// The finding may be of a namesake, by another agent.
		owed := item.Deadline != 0 && item.EndedAt == 0 && s.SnapshotAt > item.Deadline.Add(s.ReportDeadline)
		if owed && endMissing[item.About] {
			c.secondsOverdue = int64(s.SnapshotAt - item.Deadline)
		}
		copies = append(copies, c)
	}
	return copies, err
}

// firstOpenDeadline returns the one of these copies that goes stale first.
func firstOpenDeadline(copies []heldCopy) (first openDeadline) {
	for _, c := range copies {
		first.lower(c.open)
	}
	return first
}

func (s *surveyed) describe(c heldCopy) ReportedCopy {
	described := ReportedCopy{
		Origin: s.subject.Origin, ServiceID: s.subject.ServiceID, AgreementID: s.subject.AgreementID,
		PrincipalID: s.subject.PrincipalID, ClientID: s.subject.ClientID, Signer: s.signer(), ResourceURL: s.subject.ResourceURL,
		EventID: c.About, State: metrics.CopyState(c.Kind),
		AcquiredAt: timeOrNil(c.AcquiredAt), Deadline: timeOrNil(c.Deadline), EndedAt: timeOrNil(c.EndedAt),
		SecondsOver: c.Seconds, SecondsOverdue: c.secondsOverdue,
		SnapshotID: s.Snapshot.String(), SnapshotAt: s.SnapshotAt.Std(), Trust: s.trust, FellBack: s.fellBack(), Forked: len(s.divergences) > 0,
	}
	if c.CopyID != "" {
		described.CopyID = new(c.CopyID)
	}
	return described
}

func timeOrNil(t wire.Time) *time.Time {
	if t == 0 {
		return nil
	}
	return new(t.Std())
}
