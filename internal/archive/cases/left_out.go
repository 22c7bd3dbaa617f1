package cases

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// LeftOut is the intakes that a provider omitted, and that were kept with their report, by what that is about.
type LeftOut map[string][]*kept.Record

// NewLeftOut sorts such intakes.
func NewLeftOut(omitted []*kept.Record) LeftOut {
	l := LeftOut{}
	seen := map[kept.Claim]bool{}
	for _, r := range omitted {
		if !seen[*r.Claim] {
			l[string(r.Claim.About)] = append(l[string(r.Claim.About)], r)
		}
		seen[*r.Claim] = true
	}
	return l
}

// Lacks returns, as if they had been kept, the reports of another snapshot that this one does not have.
func (l *Log) Lacks(other *Log) (lacking []*kept.Record) {
	for _, id := range slices.Sorted(maps.Keys(other.reports)) {
		for _, r := range other.reports[id] {
			if !slices.ContainsFunc(l.reports[id], func(own report) bool { return own.Claim == r.Claim }) {
				lacking = append(lacking, &kept.Record{At: r.receivedAt, Claim: &r.Claim})
			}
		}
	}
	return lacking
}

// Explaining returns the reports with which a snapshot would not have a finding, or none if it
// would have it all the same. held is the finding's copy, if it has one.
func (l LeftOut) Explaining(
	snapshot *storage.Summary, issue Issue, held *storage.Item, log func() (*Log, error),
) ([]*kept.Record, error) {
	pick := func(applies func(*kept.Record) bool) []*kept.Record {
		return slices.DeleteFunc(slices.Clone(l[issue.Subject]), func(r *kept.Record) bool {
			return r.At > snapshot.SnapshotAt || !applies(r)
		})
	}
	switch metrics.FindingKind(issue.Kind) {
	case metrics.DeliveryUnreported:
		return pick(func(r *kept.Record) bool { return r.Claim.Type.IsDelivery() }), nil
	case metrics.StartMissing:
		return pick(func(r *kept.Record) bool { return r.Claim.Type == wire.StorageStarted }), nil
	case metrics.EndMissing:
		// A deletion that was late, or reported late, is still the company's to answer for.
		return pick(func(r *kept.Record) bool {
			return r.Claim.Type == wire.StorageEnded && held != nil && r.Claim.OccurredAt <= held.Deadline &&
				!rules.Overdue(r.At, held.Deadline, snapshot.ReportDeadline)
		}), nil
	case metrics.CheckpointsMissing:
		omitted := pick(func(r *kept.Record) bool { return r.Claim.Type.IsLifecycle() })
		if len(omitted) == 0 {
			return nil, nil
		}
		read, err := log()
		if err != nil || missesADay(snapshot, read.lifecycles[issue.Subject], omitted) {
			return nil, err
		}
		return omitted, nil
	}
	return nil, nil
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
