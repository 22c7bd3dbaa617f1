package archive

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Coverage says what an answer leaves out, or has on weaker ground. It takes no
// notice of a filter's Verdicts, since a hidden breach would not be among them.
type Coverage struct {
	// TrustChecked is false if no trust file was given.
	TrustChecked bool
	// Untrusted counts the agreements of which the trust file accepts no snapshot.
	Untrusted int
	// Fallbacks counts those that go by an older snapshot than their newest.
	Fallbacks int
	// Forked counts those with a fork or a rollback.
	Forked int
	// OtherVerdicts counts those that the filter's Verdicts leave out.
	OtherVerdicts int
	// Damaged says that the archive is, so that anything may be missing.
	Damaged bool
	// Unknown has what the filter names and no agreement has, such as "client" and its id.
	Unknown map[string]string
}

// surveyed is an agreement that a filter names.
type surveyed struct {
	standing
	q      *inquiry
	family *family
	// named says that the filter names the snapshot that counts. If not, it names
	// only the other side of a fork.
	named bool
	// others are those of the agreement's other subjects that the filter names.
	others      []*storage.AgreementRow
	divergences []Divergence
	// history is all the agreement's snapshots. It is needed only if they diverge.
	history []*storage.Summary
}

// names reports whether the filter names a subject of this agreement.
func (s *surveyed) names(subject *storage.AgreementRow) bool {
	return s.named && subject == s.subject || slices.Contains(s.others, subject)
}

// counts reports whether the figures may be added to an answer. A summary is still
// brief if only a trust file could have given its copies.
func (s *surveyed) counts() bool { return s.trust != Untrusted && !s.IsLegacy() }

// madeAt is the time of the receipt, if that is known.
func (v *view) madeAt() wire.Time { return cmp.Or(v.ReceiptAt, v.SnapshotAt) }

// acquiredAt dates a copy whose write is not in view by the receipt.
func (v *view) acquiredAt(item *storage.Item) wire.Time { return cmp.Or(item.AcquiredAt, v.madeAt()) }

// heldPeriod is the time for which a copy may have been held. One with no end is
// held for good. An unresolved one's end is in doubt up to its latest report.
func (v *view) heldPeriod(c *storage.Item) period {
	held := period{v.acquiredAt(c), c.EndedAt}
	switch {
	case c.EndedAt == 0:
		held.to = storage.Newest
	case c.Kind == string(metrics.CopyUnresolved):
		held.to = c.Deadline.Add(wire.Seconds(c.Seconds))
	}
	return held
}

// survey is one question about the agreements that a filter lets through.
type survey struct {
	filter   Filter
	criteria criteria
	// ofCopies widens the range of dates to agreements that have a copy in it.
	ofCopies bool
	// forAnswer widens it further, to those with a copy held in it.
	forAnswer bool
	horizon   horizon
	coverage  Coverage
	// last is the end of the chain, once the survey has run without error.
	last storage.Link
}

func newSurvey(filter Filter, ofCopies bool) *survey {
	s := &survey{filter: filter, criteria: filter.criteria(), ofCopies: ofCopies}
	s.coverage.Unknown = map[string]string{}
	for _, c := range s.criteria {
		s.coverage.Unknown[c.name] = c.value
	}
	return s
}

// newAnswerSurvey is for a question that answers "was anything kept too long?".
func newAnswerSurvey(filter Filter) *survey {
	s := newSurvey(filter, true)
	s.forAnswer = true
	return s
}

// run calls each for every agreement. Its error is the damage met, if nothing worse.
func (s *survey) run(ctx context.Context, a *Archive, roots *trust.Roots, each func(*surveyed) error) error {
	q, err := a.startInquiry(ctx, roots)
	if err != nil {
		return err
	}
	return s.runIn(q, each)
}

func (s *survey) runIn(q *inquiry, each func(*surveyed) error) error {
	s.coverage.TrustChecked = q.anchors != nil
	err := q.eachFamily(func(f *family) error { return s.visit(q, f, each) })
	if wire.IsVerdict(err) {
		s.coverage.Damaged = true
		s.coverage.Unknown = nil
	}
	if err == nil {
		s.last, _, err = q.rows.Last()
	}
	return err
}

func (s *survey) visit(q *inquiry, f *family, each func(*surveyed) error) error {
	for _, c := range s.criteria {
		if slices.ContainsFunc(f.subjects, c.holds) {
			delete(s.coverage.Unknown, c.name)
		}
	}
	if !slices.ContainsFunc(f.subjects, s.criteria.hold) {
		return s.horizon.extendBy(q, f)
	}
	standings, err := q.standings(f)
	if err != nil {
		return err
	}
	s.horizon.extend(standings)
	divergences, all, err := q.divergences(f)
	if err != nil {
		return err
	}
	for _, standing := range standings {
		one := &surveyed{standing: standing, q: q, family: f, named: s.criteria.hold(standing.subject)}
		one.history = f.ofAgreement(one.subject.Agreement, all)
		one.divergences = divergencesOf(divergences, one.history)
		for _, subject := range f.subjects {
			if subject != one.subject && subject.Agreement == one.subject.Agreement && s.criteria.hold(subject) {
				one.others = append(one.others, subject)
			}
		}
		if err := s.offer(one, each); err != nil {
			return err
		}
	}
	return nil
}

func (s *survey) offer(one *surveyed, each func(*surveyed) error) error {
	if !one.named && len(one.others) == 0 {
		return nil
	}
	if inRange, err := s.isInRange(one); !inRange {
		return err
	}
	if !one.counts() {
		s.coverage.Untrusted++
	}
	if one.fellBack() {
		s.coverage.Fallbacks++
	}
	if len(one.divergences) > 0 {
		s.coverage.Forked++
	}
	if !s.filter.hasVerdict(one.listed().RetentionVerdict()) {
		s.coverage.OtherVerdicts++
		return nil
	}
	return each(one)
}

func (s *survey) isInRange(one *surveyed) (bool, error) {
	made := s.filter.spans(one.madeAt())
	if made || !s.ofCopies {
		return made, nil
	}
	periods, err := one.claimedPeriods()
	if err != nil || !s.forAnswer {
		return slices.ContainsFunc(periods, func(held period) bool { return s.filter.spans(held.from) }), err
	}
	troubles, err := one.q.troubles(one.view)
	if troubles.mayHideCopies() {
		periods = append(periods, period{one.madeAt(), one.SnapshotAt})
	}
	return slices.ContainsFunc(periods, s.filter.overlaps), err
}

// claimants are the snapshots that between them show every copy that is claimed:
// also in a newer one that is refused, or in one that a later has dropped.
func (s *surveyed) claimants() ([]*view, error) {
	if len(s.divergences) == 0 {
		return slices.Compact([]*view{s.view, s.newest}), nil
	}
	haveSameCopies := func(a, b *storage.Summary) bool {
		return !a.IsLegacy() && !b.IsLegacy() && a.AgreementRow == b.AgreementRow && a.LastDetail == b.LastDetail
	}
	var views []*view
	for _, summary := range slices.CompactFunc(slices.Clone(s.history), haveSameCopies) {
		v, err := s.q.view(s.family.subjectOf(summary), summary)
		if err != nil {
			return nil, err
		}
		views = append(views, v)
	}
	return views, nil
}

// claimedPeriods returns the time for which each claimed copy was held. Where an
// earlier snapshot has no end for a copy, a later one's end settles it.
func (s *surveyed) claimedPeriods() ([]period, error) {
	claimants, err := s.claimants()
	if err != nil {
		return nil, err
	}
	type copyKey struct {
		event    string
		acquired wire.Time
	}
	ended := map[copyKey]bool{}
	periods := map[period]bool{}
	for _, v := range slices.Backward(claimants) {
		items, err := s.q.items(v)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			key := copyKey{item.About, item.AcquiredAt}
			if item.Class != storage.CopyItem || item.EndedAt == 0 && ended[key] {
				continue
			}
			periods[v.heldPeriod(item)] = true
			ended[key] = item.EndedAt != 0 && v.trust != Untrusted || ended[key]
		}
	}
	return slices.Collect(maps.Keys(periods)), nil
}
