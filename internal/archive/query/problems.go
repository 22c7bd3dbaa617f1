package query

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// This file describes problems, for cases and changes alike.

func problemIn(v *View, class, kind string) types.Problem {
	return types.Problem{
		Kind: kind, Class: class, Origin: v.Row.Origin, ServiceID: v.Row.ServiceID, AgreementID: v.Row.AgreementID,
		PrincipalID: v.Row.PrincipalID, ClientID: v.Row.ClientID, ResourceURL: v.Row.ResourceURL,
		SnapshotID: v.Snapshot.String(), SnapshotAt: v.SnapshotAt.Std(), Trust: v.Trust,
	}
}

func divergence(v *View, s *history.Split) types.Problem {
	p := problemIn(v, types.HistoryClass, string(s.Divergence.Relation))
	p.Divergence = new(s.Divergence)
	return p
}

// refusal says that there is more, without repeating what refused evidence claims.
func refusal(v *View, withheld []string) types.Problem {
	p := problemIn(v, types.TrustClass, types.UntrustedKind)
	for _, fault := range v.Refusal {
		if !slices.Contains(p.Reasons, string(fault.Code)) {
			p.Reasons = append(p.Reasons, string(fault.Code))
		}
	}
	p.Withheld = slices.Compact(slices.Sorted(slices.Values(withheld)))
	return p
}

// lostTrust says where a book leaves the agreement's refused snapshots: by their case, or
// else by a line for each.
func (a *Agreement) lostTrust(book *cases.Book) types.Standing {
	id := cases.ID(a.Current.Row.Agreement, cases.Name{Kind: types.UntrustedKind})
	standing := book.Standing(id, types.Extent{Count: int64(len(a.refused)), Since: a.refusedSince()})
	isUnlisted := func(s *storage.Summary) bool { return book.OfSnapshot(s.Snapshot.String()) == nil }
	if !standing.IsOpen() || len(a.refused) == 0 || slices.ContainsFunc(a.refused, isUnlisted) {
		return standing
	}
	return cases.Under(book.OfSnapshot(a.newest.Snapshot.String()))
}

// refusedSince returns the time of the first refused snapshot, or the zero time.
func (a *Agreement) refusedSince() time.Time {
	if len(a.refused) == 0 {
		return time.Time{}
	}
	return a.refused[len(a.refused)-1].SnapshotAt.Std()
}

// reading is a snapshot whose issues are being described. It reads each thing once, and only if it is needed.
type reading struct {
	*View
	copies func() (map[string]*storage.Item, error)
	log    func() (*cases.Log, error)
}

func (q *Query) read(v *View) *reading {
	return &reading{
		View:   v,
		copies: sync.OnceValues(func() (map[string]*storage.Item, error) { return q.copiesByEvent(v) }),
		log:    sync.OnceValues(func() (*cases.Log, error) { return q.logOf(v) }),
	}
}

// copiesByEvent returns a snapshot's copies. Of those with one event id, it prefers one with no end.
func (q *Query) copiesByEvent(v *View) (map[string]*storage.Item, error) {
	items, err := q.items(v)
	copies := map[string]*storage.Item{}
	for _, item := range items {
		if item.Class == storage.CopyItem && (copies[item.About] == nil || item.EndedAt == 0) {
			copies[item.About] = item
		}
	}
	return copies, err
}

// logOf returns an empty log after damage, under which no case is excused.
func (q *Query) logOf(v *View) (log *cases.Log, err error) {
	s, err := q.Files.Snapshot(v.Snapshot)
	if err == nil {
		log, err = cases.ReadLog(s, v.ReportDeadline)
	}
	return cmp.Or(log, new(cases.Log)), q.tolerate(err)
}

// findingsOfCopies are those whose subject is a copy's write.
var findingsOfCopies = []metrics.FindingKind{
	metrics.RetentionExceeded, metrics.EndMissing, metrics.StartMissing,
	metrics.CheckpointsMissing, metrics.AcquiredOutsideAccess,
}

// copyOf returns the copy that an issue is about, or nil.
func (r *reading) copyOf(issue cases.Issue) (*storage.Item, error) {
	if issue.Kind != types.UnresolvedKind && !slices.Contains(findingsOfCopies, metrics.FindingKind(issue.Kind)) {
		return nil, nil
	}
	copies, err := r.copies()
	return copies[issue.Subject], err
}

func (r *reading) problem(issue cases.Issue) (types.Problem, error) {
	p := problemIn(r.View, "", "")
	issue.Describe(&p)
	held, err := r.copyOf(issue)
	if held != nil && p.Class == storage.FindingItem {
		p.CopyID, p.AtLeast = held.CopyID, p.Seconds > 0 && held.EndedAt == 0
	}
	return p, err
}

// date returns when an issue happened. Where nothing tells more, that is when the agreement was made.
func (r *reading) date(issue cases.Issue) (at wire.Time, err error) {
	held, err := r.copyOf(issue)
	switch kind := metrics.FindingKind(issue.Kind); {
	case held != nil && (kind == metrics.RetentionExceeded || kind == metrics.EndMissing):
		at = held.Deadline
	case held != nil:
		at = held.AcquiredAt
	case kind == metrics.SignedAfterWithdrawal:
		at = r.lastSignedBy(wire.ID(issue.Subject))
	case cases.IsDatedByLog(issue.Kind):
		var log *cases.Log
		log, err = r.log()
		at = log.Date(issue)
	}
	return cmp.Or(at, r.madeAt()), err
}

// lastSignedBy returns the latest date of a service key's records in a trusted snapshot.
func (v *View) lastSignedBy(kid wire.ID) (at wire.Time) {
	latest := derive.Dates(v.Summary).Latest
	for i, signer := range v.loaded.TrustInputs.Signers {
		if signer.Party == "" && signer.Kid == kid {
			at = max(at, latest[i])
		}
	}
	return at
}
