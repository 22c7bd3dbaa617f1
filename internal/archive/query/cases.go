package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/omissions"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Cases finds every case among the agreements that a filter lets through. Its dates choose cases,
// by when they happened. The query must be under the decisions of the options. After damage it returns
// what it can, with the error.
func Cases(q *Query, filter types.Filter, options types.CaseOptions) (*types.Cases, error) {
	dates := rangeOf(filter)
	filter.From, filter.Before = time.Time{}, time.Time{}
	search, err := newCaseSearch(q, NewScan(filter, ByReceipt), options)
	if err != nil {
		return nil, err
	}
	search.dates = dates
	search.scan.WithDiscarded = true // a discard silences no case that the archive can still show
	return search.finish(search.scan.Run(q, search.addAgreement))
}

// caseSearch gathers the cases of one scan.
type caseSearch struct {
	q       *Query
	scan    *Scan
	options types.CaseOptions
	dates   dateRange
	book    *cases.Book
	kept    *omissions.Check

	found types.Cases
	// matched has the ids of the cases and snapshots that a decision is about, and services every one seen.
	matched  map[string]bool
	services map[types.Service]bool
	// splits has the forks that were met, since two agreements may share one.
	splits map[string]bool
	// waiting has the cases that are stale if the archive turns out to go on past a deadline.
	waiting []waitingCase
}

type waitingCase struct {
	types.Case
	open OpenDeadline
}

func newCaseSearch(q *Query, scan *Scan, options types.CaseOptions) (s *caseSearch, err error) {
	if q.Err != nil {
		return nil, q.Err
	}
	for _, kind := range options.Kinds {
		if !slices.Contains(types.CaseKindNames(), kind) {
			return nil, fmt.Errorf("archive: there is no kind of case %q", kind)
		}
	}
	s = &caseSearch{
		q: q, scan: scan, options: options, book: q.Known,
		found:   types.Cases{Statuses: map[types.CaseStatus]int{}, Excused: map[string]bool{}},
		matched: map[string]bool{}, services: map[types.Service]bool{}, splits: map[string]bool{},
	}
	s.kept, err = omissions.New(options.Kept, q.anchors, options.MaxAge, s.book)
	return s, err
}

// count notes a case, and reports whether it is to be listed.
func (s *caseSearch) count(c types.Case) bool {
	if s.book.Has(c.CaseID) {
		s.matched[c.CaseID] = true
	}
	isAskedFor := func(start string) bool { return strings.HasPrefix(c.CaseID, start) }
	ids := s.options.IDs
	if !s.options.HasKind(c.Problem) || len(ids) > 0 && !slices.ContainsFunc(ids, isAskedFor) {
		return false
	}
	if s.dates != (dateRange{}) && !s.dates.spans(wire.TimeOf(c.HappenedAt)) {
		return false
	}
	s.found.Statuses[c.Status]++
	return s.mayList(c)
}

func (s *caseSearch) mayList(c types.Case) bool {
	return c.IsOpen() || s.options.All || len(s.options.IDs) > 0
}

func (s *caseSearch) add(c types.Case) {
	if s.count(c) {
		s.found.Listed = append(s.found.Listed, c)
	}
}

// exportCase returns the case of something that a provider has not sent.
func (s *caseSearch) exportCase(p types.Problem, at wire.Time) types.Case {
	of := storage.Agreement{Origin: p.Origin, ServiceID: p.ServiceID, AgreementID: p.AgreementID}
	p.Class, p.Party = types.ExportClass, metrics.Service
	c := types.Case{CaseID: cases.ID(of, cases.Name{Kind: p.Kind, Subject: p.Subject}), Problem: p, HappenedAt: at.Std()}
	c.Standing = s.book.Standing(c.CaseID, c.Extent())
	return c
}

func (s *caseSearch) omissionCase(p types.Problem, omission types.Omission) types.Case {
	p.Kind, p.Count = types.OmittedKind, int64(omission.Records)
	c := s.exportCase(p, wire.TimeOf(omission.At))
	c.LeftOut = omission.LeftOut
	return c
}

// finish takes the scan's error, and adds what is known only at its end.
func (s *caseSearch) finish(damage error) (_ *types.Cases, err error) {
	if damage != nil && !wire.IsVerdict(damage) {
		return nil, damage
	}
	for _, c := range s.waiting {
		if !s.scan.Passed(c.open).IsZero() {
			s.add(c.Case)
		}
	}
	s.found.Coverage, s.found.Services = s.scan.Coverage, inOrder(s.services)
	if s.found.Kept, err = s.kept.Finish(s.q.Rows, s.q.Shipments); err != nil {
		return nil, err
	}
	s.addAbsent()
	slices.SortStableFunc(s.found.Listed, func(a, b types.Case) int {
		return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(a.ServiceID, b.ServiceID),
			cmp.Compare(a.AgreementID, b.AgreementID), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
	})
	if damage == nil && s.scan.filter.IsZero() {
		damage = s.findUnmatched()
	}
	return &s.found, damage
}

// addAbsent adds the cases of which the archive has no snapshot. Whose they are is not known,
// so a filter that asks for more than a name leaves them out.
func (s *caseSearch) addAbsent() {
	rest := s.scan.filter
	rest.Origin, rest.ServiceID, rest.AgreementID = "", "", ""
	if !rest.IsZero() {
		return
	}
	for _, o := range s.found.Coverage.Absent {
		s.add(s.exportCase(absent(types.OutstandingKind, agreementOf(o)), wire.TimeOf(o.Since)))
	}
	for _, chain := range s.found.Coverage.BrokenChains {
		p := absent(types.BrokenChainKind, serviceOf(chain))
		p.Subject = cases.BrokenChain(chain.MissingSequence).Subject
		s.add(s.exportCase(p, wire.TimeOf(chain.BrokenAt)))
	}
	// A silent provider may be making new agreements, even if all those in the archive are finished.
	for _, chain := range s.scan.chains {
		s.addIfTooOld(s.exportCase(absent(types.StaleKind, serviceOf(chain)), wire.TimeOf(chain.ShippedAt)))
	}
	for _, o := range cmp.Or(s.found.Kept, new(types.KeptReport)).Omissions {
		of := storage.Agreement{Origin: o.Origin, ServiceID: o.ServiceID, AgreementID: o.AgreementID}
		if o.SnapshotID == nil && mayConcern(s.scan.filter, of) {
			s.add(s.omissionCase(absent(types.OmittedKind, of), o))
		}
	}
}

func absent(kind string, of storage.Agreement) types.Problem {
	return types.Problem{Kind: kind, Origin: of.Origin, ServiceID: of.ServiceID, AgreementID: of.AgreementID}
}

func (s *caseSearch) findUnmatched() error {
	for _, d := range s.options.Decisions {
		matches, err := s.matches(d)
		if err != nil {
			return err
		}
		if !matches {
			s.found.Unmatched = append(s.found.Unmatched, d)
		}
	}
	return nil
}

// matches reports whether a decision is about something in the archive, or may be for all that the search can tell.
func (s *caseSearch) matches(d types.Decision) (bool, error) {
	needsTrust := d.Kind == types.UntrustedKind || d.Kind == string(metrics.SignedAfterWithdrawal)
	switch {
	case d.As == types.Outage:
		wasDown := func(one types.Service) bool { return cases.IsOutageOf(&d, one.Origin, one.ServiceID) }
		return slices.ContainsFunc(s.found.Services, wasDown), nil
	case d.As == types.Discard: // it must stay for as long as its holes do
		return true, nil
	case d.As == types.Hold:
		newest, err := history.NewestOf(s.q.Rows, cases.AgreementOf(&d))
		return newest != nil, err
	case d.SnapshotID != "":
		isRefused, err := s.mayBeRefused(d.SnapshotID)
		if isRefused {
			s.found.Excused[d.SnapshotID] = true
		}
		return isRefused || s.matched[d.SnapshotID], err
	case d.Kind == types.OmittedKind && s.kept == nil, needsTrust && s.q.anchors == nil:
		return true, nil
	}
	return s.matched[d.CaseID], nil
}

func (s *caseSearch) mayBeRefused(snapshotID string) (bool, error) {
	id, err := wire.Parse[wire.Digest](snapshotID)
	if err != nil {
		return false, nil
	}
	entry, err := s.q.Rows.Entry(id)
	if err != nil || entry.Summary == nil {
		return false, err
	}
	row, err := s.q.Rows.AgreementRow(entry.Summary.AgreementRow)
	if err != nil || row == nil {
		return false, err
	}
	v, err := s.q.View(row, entry.Summary)
	return err == nil && v.Trust != types.Trusted, err
}
