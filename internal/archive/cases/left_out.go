package cases

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// LeftOut is the intakes that a provider omitted from one snapshot, and that were kept with their report.
type LeftOut struct {
	byClaim map[kept.Claim]*kept.Record // the earliest
	about   map[string][]*kept.Record
	// unresolved has the reasons of the snapshot's copies, by the event id of their write.
	unresolved map[string][]string
}

// NewLeftOut sorts such intakes. issues are all those of the snapshot.
func NewLeftOut(omitted []*kept.Record, issues []Issue) LeftOut {
	if len(omitted) == 0 {
		return LeftOut{}
	}
	l := LeftOut{map[kept.Claim]*kept.Record{}, map[string][]*kept.Record{}, map[string][]string{}}
	for _, issue := range issues {
		if issue.Kind == types.UnresolvedKind {
			l.unresolved[issue.Subject] = append(l.unresolved[issue.Subject], strings.Split(issue.Item.Reasons, ",")...)
		}
	}
	byTime := func(a, b *kept.Record) int { return cmp.Compare(a.At, b.At) }
	for _, r := range slices.SortedStableFunc(slices.Values(omitted), byTime) {
		if about := string(r.Claim.About); l.byClaim[*r.Claim] == nil {
			l.byClaim[*r.Claim], l.about[about] = r, append(l.about[about], r)
		}
	}
	return l
}

// Lacks returns, as if they had been kept, the reports of another snapshot that this one does not
// have, or has as received later.
func (l *Log) Lacks(other *Log) (lacking []*kept.Record) {
	for _, id := range slices.Sorted(maps.Keys(other.reports)) {
		for _, r := range other.reports[id] {
			if !l.had(r.Claim, r.receivedAt) {
				lacking = append(lacking, &kept.Record{At: r.receivedAt, Claim: &r.Claim})
			}
		}
	}
	return lacking
}

func (l *Log) had(claim kept.Claim, by wire.Time) bool {
	return slices.ContainsFunc(l.reports[string(claim.EventID)], func(own report) bool {
		return own.Claim == claim && own.receivedAt <= by
	})
}

// Explaining returns the intakes with which a snapshot would not have an issue, or none if it
// would have it all the same. held is the issue's copy, if it has one.
func (l LeftOut) Explaining(
	snapshot *storage.Summary, issue Issue, held *storage.Item, log func() (*Log, error),
) ([]*kept.Record, error) {
	if len(l.byClaim) == 0 {
		return nil, nil
	}
	read, err := log()
	if err != nil {
		return nil, err
	}
	pickAbout := func(subject string, applies func(*kept.Record) bool) []*kept.Record {
		return slices.DeleteFunc(slices.Clone(l.about[subject]), func(r *kept.Record) bool {
			return r.At > snapshot.SnapshotAt || read.had(*r.Claim, storage.Newest) || !applies(r)
		})
	}
	pick := func(applies func(*kept.Record) bool) []*kept.Record { return pickAbout(issue.Subject, applies) }
	startsOf := func(write string) []*kept.Record {
		return pickAbout(write, func(r *kept.Record) bool { return r.Claim.Type == wire.StorageStarted })
	}
	switch kind := issue.Kind; {
	case kind == string(metrics.DeliveryUnreported):
		return pick(func(r *kept.Record) bool { return r.Claim.Type.IsDelivery() }), nil
	case kind == string(metrics.StartMissing):
		return startsOf(issue.Subject), nil
	case kind == types.UnresolvedKind:
		return l.resolving(read, issue.Subject, startsOf), nil
	case kind == string(metrics.EndMissing):
		// A deletion that was late, or reported late, is still the company's to answer for.
		return pick(func(r *kept.Record) bool {
			return r.Claim.Type == wire.StorageEnded && held != nil && r.Claim.OccurredAt <= held.Deadline &&
				!rules.Overdue(r.At, held.Deadline, snapshot.ReportDeadline)
		}), nil
	case kind == string(metrics.CheckpointsMissing):
		omitted := pick(func(r *kept.Record) bool { return r.Claim.Type.IsLifecycle() })
		if len(omitted) > 0 && !missesADay(snapshot, read.lifecycles[issue.Subject], omitted) {
			return omitted, nil
		}
	case kind == string(metrics.RetrievalUnreported): // neither it nor a retrieval has a subject
		if omitted := pick(func(r *kept.Record) bool { return r.Claim.IsRetrieval }); int64(len(omitted)) >= issue.Item.Count {
			return omitted, nil
		}
	case isOfLateReports(kind):
		return l.timely(read, issue), nil
	}
	return nil, nil
}

// resolving returns the omitted starts for want of which a copy, or those that it was made from, are
// unresolved. It returns none if any of them has another reason.
func (l LeftOut) resolving(log *Log, write string, startsOf func(string) []*kept.Record) (starts []*kept.Record) {
	lacksStart, inherits := claims.MissingStart.Names()[0], claims.UnresolvedParent.Names()[0]
	for {
		reasons := l.unresolved[write]
		for _, reason := range reasons {
			if own := startsOf(write); reason == lacksStart && len(own) > 0 {
				starts = append(starts, own...)
			} else if reason != inherits {
				return nil
			}
		}
		if !slices.Contains(reasons, inherits) {
			return starts
		}
		if len(log.reports[write]) != 1 { // an id that two agents have used does not tell the parent
			return nil
		}
		write = string(log.reports[write][0].Parent)
	}
}

// timely returns an intake in time for each late report behind an issue, or none unless all have
// one. A report that a provider has lost is sent again, and only then comes late.
func (l LeftOut) timely(log *Log, issue Issue) (intakes []*kept.Record) {
	for _, late := range log.lateReports(issue) {
		first := l.byClaim[late.Claim]
		if first == nil || first.At > log.dueAt(late) {
			return nil
		}
		intakes = append(intakes, first)
	}
	return intakes
}

// missesADay reports whether a copy lacks a checkpoint even with the omitted reports.
func missesADay(snapshot *storage.Summary, logged []kept.Claim, omitted []*kept.Record) bool {
	all := slices.Clone(logged)
	for _, r := range omitted {
		all = append(all, *r.Claim)
	}
	var start wire.Time
	var checkpoints []wire.Time
	until := snapshot.SnapshotAt.Add(-snapshot.ReportDeadline)
	for _, claim := range all {
		switch claim.Type {
		case wire.StorageStarted:
			start = cmp.Or(start, claim.OccurredAt)
		case wire.StorageCheckpoint:
			checkpoints = append(checkpoints, claim.OccurredAt)
		case wire.StorageEnded:
			until = claim.OccurredAt
		}
	}
	return len(claims.DaysWithout(checkpoints, start, until)) > 0
}

// InWords says what some omitted intakes were for. It puts deletions first, and cuts a long list short.
func InWords(omitted []*kept.Record) (lines []string) {
	const maxLines = 3
	rank := func(r *kept.Record) int {
		if r.Claim.Type == wire.StorageEnded {
			return 0
		}
		return 1
	}
	sorted := slices.SortedStableFunc(slices.Values(omitted), func(a, b *kept.Record) int { return rank(a) - rank(b) })
	for _, r := range sorted[:min(len(sorted), maxLines)] {
		lines = append(lines, r.LeftOut())
	}
	if len(sorted) > maxLines {
		lines = append(lines, fmt.Sprintf("and %d more", len(sorted)-maxLines))
	}
	return lines
}
