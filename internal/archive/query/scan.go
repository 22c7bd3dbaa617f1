package query

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ledger"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Dating is what puts an agreement into a filter's range of dates.
type Dating int

const (
	// ByReceipt takes the agreements that were made in the range.
	ByReceipt Dating = iota
	// ByAcquisition also takes those with a copy that was acquired in it.
	ByAcquisition
	// ByHolding also takes those with a copy that was held in it, as every answer must.
	ByHolding
)

// Scan goes through the agreements that a filter lets through.
type Scan struct {
	// NamedRowsOnly has an agreement count by the newest snapshot of the rows that the
	// filter names. It matters where a provider gave one agreement id to two principals.
	NamedRowsOnly bool
	// WithDiscarded also takes the discarded agreements whose evidence is still there.
	WithDiscarded bool
	// Coverage is complete once the scan has run.
	Coverage types.Coverage
	// Head is that of the archive, once the scan has run without error.
	Head string

	filter   types.Filter
	criteria criteria
	dating   Dating
	// horizon is how far the archive's evidence goes: the time of the latest snapshot or shipment that
	// counts, whatever the filter. No clock is read, so the same archive gives the same answer.
	horizon wire.Time
	// chains has the newest shipment of each service that the filter may concern.
	chains []types.Chain
}

// NewScan returns a scan that is ready to run.
func NewScan(filter types.Filter, dating Dating) *Scan {
	s := &Scan{filter: filter, criteria: criteriaOf(filter), dating: dating}
	s.Coverage.Unknown = map[string]string{}
	for _, c := range s.criteria {
		s.Coverage.Unknown[c.name] = c.value
	}
	return s
}

// Run calls each for every agreement. Its error is the damage met, if nothing worse.
func (s *Scan) Run(q *Query, each func(*Agreement) error) error {
	return s.eachRelated(q, func(related *history.Related, named []*storage.AgreementRow) error {
		if len(named) == 0 || s.NamedRowsOnly {
			if err := s.extendHorizonBy(q, related); err != nil || len(named) == 0 {
				return err
			}
		}
		agreements, err := s.agreements(q, related, named)
		if err != nil {
			return err
		}
		for _, a := range agreements {
			if err := s.offer(a, each); err != nil {
				return err
			}
		}
		return nil
	})
}

// eachRelated calls each for every set of related agreements, with the rows that the filter names.
func (s *Scan) eachRelated(q *Query, each func(*history.Related, []*storage.AgreementRow) error) error {
	s.Coverage.TrustChecked = q.anchors != nil
	if err := q.readShipments(); err != nil {
		return err
	}
	if err := s.coverShipments(q); err != nil {
		return err
	}
	err := q.EachRelated(func(related *history.Related) error {
		// A set is discarded whole or not at all. Leaving it out makes an answer the same before and after a copy.
		if q.Known.IsDiscarded(related.Rows[0].Agreement) && !s.WithDiscarded {
			return nil
		}
		for _, c := range s.criteria {
			if slices.ContainsFunc(related.Rows, c.holds) {
				delete(s.Coverage.Unknown, c.name)
			}
		}
		return each(related, s.criteria.pick(related.Rows))
	})
	for of := range q.Known.Discards() {
		hasHole := q.holes != nil && q.holes.Of[of]
		if (hasHole || q.Known.IsDiscarded(of)) && mayConcern(s.filter, of) {
			s.Coverage.Discarded++
		}
	}
	if wire.IsVerdict(err) {
		s.Coverage.Damaged, s.Coverage.Unknown = true, nil
	}
	if err != nil {
		return err
	}
	last, err := q.Rows.Last()
	if err != nil {
		return err
	}
	head, err := ledger.Head(q.Rows, last)
	s.Head = head.String()
	return err
}

// agreements returns those of a set that the filter names, with their divergences.
func (s *Scan) agreements(q *Query, related *history.Related, named []*storage.AgreementRow) ([]*Agreement, error) {
	candidates := related
	if s.NamedRowsOnly {
		candidates = &history.Related{Rows: named}
	}
	all, err := q.agreements(candidates)
	if err != nil {
		return nil, err
	}
	s.extendHorizon(all)
	walk, err := q.walk(related)
	if err != nil {
		return nil, err
	}
	q.note(walk.Faults)
	divergences, err := walk.Divergences(nil)
	summaries := history.Without(walk.Summaries, func(summary *storage.Summary) bool {
		return !slices.Contains(candidates.Rows, related.RowOf(summary))
	})
	for _, a := range all {
		own := a.Current.Row
		a.Related, a.named = related, slices.Contains(named, own)
		a.History = related.OfAgreement(own.Agreement, summaries)
		a.Divergences = history.Involving(a.History, divergences)
		if a.forked() {
			a.Walk = walk
		}
		for _, row := range named {
			if row != own && row.Agreement == own.Agreement {
				a.others = append(a.others, row)
			}
		}
	}
	return slices.DeleteFunc(all, func(a *Agreement) bool { return !a.named && len(a.others) == 0 }), err
}

// walk compares a set's snapshots. The walk is empty if they are known to be one history.
func (q *Query) walk(related *history.Related) (*history.Walk, error) {
	if may, err := related.MayDiverge(q.Rows); !may {
		return new(history.Walk), err
	}
	return related.Walk(q.Rows, q.Files)
}

// offer calls each unless the filter's dates or verdicts leave the agreement out.
func (s *Scan) offer(a *Agreement, each func(*Agreement) error) error {
	if inRange, err := s.isInRange(a); !inRange {
		return err
	}
	if !a.Current.counts() {
		s.Coverage.Untrusted++
	}
	if a.fellBack() {
		s.Coverage.Fallbacks++
	}
	if a.forked() {
		s.Coverage.Forked++
	}
	if a.outstandingSince != 0 {
		s.Coverage.Outstanding++
	}
	if a.missingShipment != 0 {
		s.Coverage.BehindBreak++
	}
	if !s.filter.HasVerdict(a.Current.Listed().RetentionVerdict()) {
		s.Coverage.OtherVerdicts++
		return nil
	}
	return each(a)
}

func (s *Scan) isInRange(a *Agreement) (bool, error) {
	dates := rangeOf(s.filter)
	made := dates.spans(a.Current.madeAt())
	if made || s.dating == ByReceipt {
		return made, nil
	}
	periods, err := a.claimedPeriods()
	if err != nil || s.dating == ByAcquisition {
		return slices.ContainsFunc(periods, func(held period) bool { return dates.spans(held.from) }), err
	}
	found, err := a.q.issues(a.Current)
	periods = append(periods, a.untoldPeriods()...)
	if found.mayHideCopies() {
		periods = append(periods, period{a.Current.madeAt(), a.Current.SnapshotAt})
	}
	return slices.ContainsFunc(periods, dates.overlaps), err
}
