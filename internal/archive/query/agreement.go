package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Agreement is one agreement, as every question sees it.
type Agreement struct {
	// Current is the snapshot that counts: the newest that is trusted, or, if none is, the newest.
	Current *View
	Related *history.Related
	// Divergences has the forks and rollbacks in which it has a part.
	Divergences []types.Divergence
	// History is all its snapshots, oldest first. It is read only if they may diverge.
	History []*storage.Summary
	// Walk is that of the whole related set. It is nil unless the agreement has divergences.
	Walk *history.Walk

	q      *Query
	newest *View
	// refused has the newer snapshots that today's trust file does not accept, newest first.
	refused []*storage.Summary
	// freshAt is the time up to which Current tells all. The other two are 0, or as in [metrics.Doubts].
	freshAt, outstandingSince wire.Time
	missingShipment           int64
	// named says that the filter names Current. If not, it names only the other side of a fork.
	named bool
	// others are those of the agreement's other rows that the filter names.
	others []*storage.AgreementRow
}

// agreements chooses the snapshot that counts, for each agreement that has a summary left.
func (q *Query) agreements(related *history.Related) (all []*Agreement, err error) {
	latest, err := related.SummariesAround(q.Rows, storage.Newest)
	if err != nil {
		return nil, err
	}
	for _, summary := range related.NewestOfEach(latest) {
		newest, err := q.View(related.RowOf(summary), summary)
		if err != nil {
			return nil, err
		}
		a := &Agreement{Current: newest, Related: related, q: q, newest: newest}
		if newest.Trust == types.Untrusted {
			if err := a.fallBack(); err != nil {
				return nil, err
			}
		}
		if err := a.applyShipments(); err != nil {
			return nil, err
		}
		all = append(all, a)
	}
	return all, nil
}

// fallBack looks for an older snapshot that is trusted.
func (a *Agreement) fallBack() error {
	all, err := a.Related.Summaries(a.q.Rows)
	if err != nil {
		return err
	}
	for _, summary := range slices.Backward(a.Related.OfAgreement(a.Current.Row.Agreement, all)) {
		older, err := a.View(summary)
		if err != nil {
			return err
		}
		if older.Trust == types.Trusted {
			a.Current = older
			return nil
		}
		a.refused = append(a.refused, summary)
	}
	return nil
}

// IsExcused reports whether the trust file refuses an agreement's newest snapshot, and a book closes that case.
func (q *Query) IsExcused(related *history.Related, of storage.Agreement, book *cases.Book) (bool, error) {
	all, err := q.agreements(related)
	return slices.ContainsFunc(all, func(a *Agreement) bool {
		return a.Current.Row.Agreement == of && len(a.refused) > 0 && !a.lostTrust(book).IsOpen()
	}), err
}

// View returns the view of any related snapshot.
func (a *Agreement) View(summary *storage.Summary) (*View, error) {
	for _, v := range []*View{a.Current, a.newest} {
		if v.Snapshot == summary.Snapshot {
			return v, nil
		}
	}
	return a.q.View(a.Related.RowOf(summary), summary)
}

func (a *Agreement) fellBack() bool { return a.Current != a.newest }

func (a *Agreement) forked() bool { return len(a.Divergences) > 0 }

// sidesOf returns those of the two snapshots of a split that are this agreement's, by age.
func (a *Agreement) sidesOf(s *history.Split) []*storage.Summary {
	return a.Related.OfAgreement(a.Current.Row.Agreement, []*storage.Summary{s.Earlier, s.Later})
}

// isOneHistory takes two of its snapshots. It is false where damage keeps it from telling.
func (a *Agreement) isOneHistory(x, y *storage.Summary) (bool, error) {
	if !a.forked() {
		return true, nil
	}
	d, err := a.Walk.Compare(x, y)
	return d == nil && err == nil, a.q.tolerate(err)
}

// isDoubted reports whether another snapshot than Current may tell the truth.
func (a *Agreement) isDoubted() bool {
	return !a.Current.counts() || a.fellBack() || a.forked() || a.outstandingSince != 0
}

// names reports whether the filter names a row of this agreement.
func (a *Agreement) names(row *storage.AgreementRow) bool {
	return a.named && row == a.Current.Row || slices.Contains(a.others, row)
}

// NamedRows returns all such rows.
func (a *Agreement) NamedRows() []*storage.AgreementRow {
	isOther := func(row *storage.AgreementRow) bool { return !a.names(row) }
	return slices.DeleteFunc(slices.Clone(a.Related.Rows), isOther)
}

// Doubts returns the doubts that the agreement's other snapshots and the shipments cast on Current.
func (a *Agreement) Doubts() metrics.Doubts {
	doubts := DoubtsOf(a.Divergences)
	doubts.MissingShipment = a.missingShipment
	if a.outstandingSince != 0 {
		doubts.OutstandingSince = a.outstandingSince.Std()
	}
	if a.fellBack() {
		doubts.Refused, doubts.Refusal = len(a.refused), a.newest.Refusal[0].Code
	}
	return doubts
}

// DoubtsOf counts forks and rollbacks.
func DoubtsOf(divergences []types.Divergence) (doubts metrics.Doubts) {
	for _, d := range divergences {
		if d.Relation == verify.Fork {
			doubts.Forks++
		} else {
			doubts.Rollbacks++
		}
	}
	return doubts
}

// describe returns the agreement for a caller.
func (a *Agreement) describe() types.Current {
	listed, doubts := a.Current.Listed(), a.Doubts()
	agreement := types.Agreement{
		Snapshot: listed.Snapshot, Parties: a.q.parties(a.Current), Trust: listed.Trust, StampedAt: listed.StampedAt,
		Refused: len(a.refused), Refusal: a.newest.Refusal, Forked: a.forked(),
		VouchedAt: a.vouchedAt(), OutstandingSince: doubts.OutstandingSince, MissingShipment: doubts.MissingShipment,
	}
	return types.Current{Agreement: agreement, Divergences: a.Divergences, Doubts: doubts}
}

// tally returns all that the agreement lends to an answer, but for its copies.
func (a *Agreement) tally(found issues) (t answer.Tally) {
	t.AddDoubts(a.Doubts())
	t.Doubt(answer.Untrusted, !a.Current.counts())
	if !a.Current.counts() {
		return t
	}
	t.AddAgreement(a.Current.Retention != "")
	t.Doubt(answer.Gaps, len(found.gaps) > 0)
	for _, finding := range found.findings {
		t.AddFinding(metrics.FindingKind(finding.Kind))
	}
	return t
}

// FindCurrent returns the agreement that a filter names by its id. It is an error if several services have
// used the id, or if the archive shows damage, which could hide a newer snapshot.
func FindCurrent(q *Query, archiveName string, filter types.Filter) (*types.Current, error) {
	agreementID := filter.AgreementID
	var found []types.Current
	var open OpenDeadline
	scan := NewScan(filter, ByHolding)
	err := scan.Run(q, func(a *Agreement) (err error) {
		if a.Current.Row.AgreementID == agreementID {
			found = append(found, a.describe())
			open, err = a.OpenDeadline()
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0 && scan.Coverage.Discarded > 0:
		const message = "the agreement %s%s was discarded; --known has the decision"
		return nil, fmt.Errorf(message, wire.Quote(agreementID), whose(filter))
	case len(found) == 0 && len(scan.Coverage.Absent) > 0:
		const message = "the archive %s has no snapshot of agreement %s, which is outstanding since %s; ask the provider"
		return nil, fmt.Errorf(message, archiveName, wire.Quote(agreementID), wire.TimeOf(scan.Coverage.Absent[0].Since))
	case len(found) == 0:
		const message = "the archive %s has no agreement %s%s; `archive summary` shows those that it has"
		return nil, fmt.Errorf(message, archiveName, wire.Quote(agreementID), whose(filter))
	case len(found) > 1:
		return nil, errSeveralServices(found)
	}
	found[0].Doubts.StopsBefore = scan.Passed(open)
	return &found[0], nil
}

func whose(filter types.Filter) (words string) {
	if filter.ServiceID != "" {
		words = " of service " + wire.Quote(filter.ServiceID)
	}
	if filter.Origin != "" {
		words += " of " + filter.Origin
	}
	return words
}

func errSeveralServices(found []types.Current) error {
	const named = 5
	var choices []string
	for _, s := range found[:min(len(found), named)] {
		choices = append(choices,
			fmt.Sprintf("service %s of %s (snapshot %s)", wire.Quote(s.ServiceID), s.Origin, s.SnapshotID))
	}
	const message = "%d services have an agreement %s, so choose with --origin and --service, " +
		"or name its snapshot instead: %s"
	return fmt.Errorf(message, len(found), wire.Quote(found[0].AgreementID), strings.Join(choices, ", or "))
}
