package cases

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Book is some decisions, as they stand at one moment. A nil book has none. It is safe for concurrent use.
type Book struct {
	now        time.Time
	byCase     map[string]*types.Decision // the latest
	bySnapshot map[string]*types.Decision
	outages    []*types.Decision
	disposals
}

// NewBook takes decisions in the order in which they were made, and the whole ids of more
// snapshots that are acknowledged. It returns nil if there are none.
func NewBook(decisions []types.Decision, snapshotIDs ...string) (*Book, error) {
	if len(decisions)+len(snapshotIDs) == 0 {
		return nil, nil
	}
	decisions = slices.Clip(decisions)
	for _, id := range snapshotIDs {
		if _, err := wire.Parse[wire.Digest](id); err != nil {
			return nil, fmt.Errorf("the known snapshot id %w", err)
		}
		decisions = append(decisions, types.Decision{As: types.Acknowledged, SnapshotID: id})
	}
	b := &Book{now: time.Now(), byCase: map[string]*types.Decision{}, bySnapshot: map[string]*types.Decision{}}
	for i := range decisions {
		switch d := &decisions[i]; {
		case d.As == types.Outage:
			b.outages = append(b.outages, d)
		case d.As.IsOfAgreement():
			if err := b.addDisposal(d); err != nil {
				return nil, err
			}
		case d.As == types.Open || !slices.Contains(types.CaseStatuses(), d.As):
			return nil, fmt.Errorf("a case cannot be decided as %q", d.As)
		case d.SnapshotID != "":
			b.bySnapshot[d.SnapshotID] = d
		default:
			b.byCase[d.CaseID] = d
		}
	}
	return b, nil
}

// OfSnapshot returns the line that lists a snapshot's id, or nil.
func (b *Book) OfSnapshot(id string) *types.Decision {
	if b == nil {
		return nil
	}
	return b.bySnapshot[id]
}

// Has reports whether a case was ever decided.
func (b *Book) Has(caseID string) bool { return b != nil && b.byCase[caseID] != nil }

// Standing says where its latest decision leaves a case that has now come to an extent. No decision
// covers a later lapse, or to acknowledge one weekend's silence would hide every other.
func (b *Book) Standing(caseID string, extent types.Extent) types.Standing {
	if !b.Has(caseID) {
		return types.Standing{Status: types.Open}
	}
	d := b.byCase[caseID]
	switch {
	case b.hasExpired(d):
		return types.Standing{Status: types.Open, Decision: d, Reopened: types.Expired}
	case extent.Recurs(d.Extent), (d.As == types.Settled || d.As == types.Waived) && extent.Exceeds(d.Extent):
		return types.Standing{Status: types.Open, Decision: d, Reopened: types.Worse}
	}
	return Under(d)
}

// Closes is [Book.Standing] for the kinds of which an agreement has at most one case.
func (b *Book) Closes(of storage.Agreement, kind string, extent types.Extent) bool {
	return b != nil && !b.Standing(ID(of, Name{Kind: kind}), extent).IsOpen()
}

// Under returns the standing of a case that a decision closes.
func Under(d *types.Decision) types.Standing { return types.Standing{Status: d.As, Decision: d} }

func (b *Book) hasExpired(d *types.Decision) bool {
	return !d.Until.IsZero() && b.now.Unix() > d.Until.Unix()
}

// OfIssue is [Book.Standing] with the outages too. It asks for the snapshot's log only if one may apply.
func (b *Book) OfIssue(of storage.Agreement, issue Issue, log func() (*Log, error)) (types.Standing, error) {
	if b == nil {
		return types.Standing{Status: types.Open}, nil
	}
	standing := b.Standing(ID(of, issue.Name), issue.Extent())
	isOfService := func(d *types.Decision) bool { return IsOutageOf(d, of.Origin, of.ServiceID) }
	if !standing.IsOpen() || !isOfLateReports(issue.Kind) || !slices.ContainsFunc(b.outages, isOfService) {
		return standing, nil
	}
	read, err := log()
	if err != nil {
		return standing, err
	}
	var outage *types.Decision
	for _, late := range read.lateReports(issue) {
		dueAt := read.dueAt(late)
		covering := slices.IndexFunc(b.outages, func(d *types.Decision) bool {
			return isOfService(d) && !b.hasExpired(d) && wire.TimeOf(d.From) <= dueAt && dueAt <= wire.TimeOf(d.To)
		})
		if covering < 0 {
			return standing, nil
		}
		outage = b.outages[covering]
	}
	if outage == nil {
		return standing, nil
	}
	return Under(outage), nil
}

// IsOutageOf reports whether a declared outage is that of a service.
func IsOutageOf(d *types.Decision, origin, serviceID string) bool {
	return d.ServiceID == serviceID && address.Same(wire.Origin(d.Origin), wire.Origin(origin))
}

// Undecided counts those of a verified snapshot's findings, gaps and unresolved copies that are open.
func (b *Book) Undecided(facts *claims.Facts, figures *metrics.Figures) metrics.Counts {
	counts := figures.Counts()
	if b == nil {
		return counts
	}
	of := storage.AgreementOf(facts.Manifest.Binding, facts.Agreement.ID)
	log := sync.OnceValues(func() (*Log, error) { return logOf(facts), nil })
	for _, issue := range Issues(derive.Issues(figures)) {
		if standing, _ := b.OfIssue(of, issue, log); standing.IsOpen() {
			continue
		}
		switch issue.Item.Class {
		case storage.FindingItem:
			counts.Findings[metrics.FindingKind(issue.Kind)]--
		case storage.GapItem:
			counts.Gaps[metrics.GapKind(issue.Kind)]--
		default:
			counts.Unresolved--
		}
	}
	return counts
}
