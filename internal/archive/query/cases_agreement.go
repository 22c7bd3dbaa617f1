package query

import (
	"cmp"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/kept"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// This file finds the cases of one agreement.

func (s *caseSearch) addAgreement(a *Agreement) error {
	row := a.Current.Row
	s.services[types.Service{Origin: row.Origin, ServiceID: row.ServiceID}] = true
	if err := s.addDivergences(a); err != nil {
		return err
	}
	leftOut, err := s.addOmissions(a)
	if err != nil {
		return err
	}
	if err := s.addIssues(a, leftOut); err != nil || !a.named {
		return err
	}
	isDiscarded := s.q.Known.IsDiscarded(row.Agreement) // then no newer snapshot is wanted
	if a.outstandingSince != 0 && !isDiscarded {
		s.add(s.exportCase(problemIn(a.newest, "", types.OutstandingKind), a.outstandingSince))
	}
	if len(a.refused) > 0 { // no newer snapshot may ever be accepted, so it is not stale as well
		return s.addLostTrust(a)
	}
	if isDiscarded {
		return nil
	}
	return s.addStale(a)
}

func (s *caseSearch) addDivergences(a *Agreement) error {
	if !a.forked() {
		return nil
	}
	standings, err := a.Walk.Standings(s.book)
	if err != nil {
		return err
	}
	for _, summary := range a.History {
		if id := summary.Snapshot.String(); s.book.OfSnapshot(id) != nil {
			s.matched[id] = true
		}
	}
	for _, split := range a.Walk.Splits {
		own := a.sidesOf(split)
		if len(own) == 0 || s.splits[split.CaseID] {
			continue
		}
		s.splits[split.CaseID] = true
		v, err := a.View(own[len(own)-1])
		if err != nil {
			return err
		}
		c := types.Case{CaseID: split.CaseID, Standing: standings[split], Problem: divergence(v, split)}
		c.Party, c.HappenedAt, c.Divergence.Known = metrics.Service, split.Later.SnapshotAt.Std(), !c.IsOpen()
		s.add(c)
	}
	return nil
}

// addOmissions returns the omitted intakes that were kept with their report.
func (s *caseSearch) addOmissions(a *Agreement) ([]*kept.Record, error) {
	if !s.kept.Concerns(a.newest.Row) {
		return nil, nil
	}
	result, err := s.kept.Compare(s.q.Files, s.q.Shipments, a.newest.Row.Agreement, a.newest.Summary)
	s.kept.Take(result)
	if omission := result.Omission; omission.Records > 0 && a.named {
		omission.LeftOut = cases.InWords(result.LeftOut)
		s.add(s.omissionCase(problemIn(a.newest, "", ""), omission))
	}
	return result.LeftOut, s.q.tolerate(err)
}

// addIssues takes every side of a fork, so that rewriting a history closes no case. Of an issue
// that several sides show, it takes the worst.
func (s *caseSearch) addIssues(a *Agreement, omitted []*kept.Record) error {
	tips, err := a.tips()
	if err != nil {
		return err
	}
	var all []shownIssue
	var places map[cases.Name]int
	for _, v := range tips {
		found, err := s.q.issues(v)
		if err != nil {
			return err
		}
		issues := found.named()
		if len(issues) == 0 {
			continue
		}
		in := s.q.read(v)
		lacking, err := s.lackingIn(in, tips)
		if err != nil {
			return err
		}
		leftOut := cases.NewLeftOut(slices.Concat(omitted, lacking), issues)
		for _, issue := range issues {
			if place, seen := places[issue.Name]; !seen {
				put(&places, issue.Name, len(all))
				all = append(all, shownIssue{issue, in, leftOut})
			} else if issue.Extent().Exceeds(all[place].Extent()) {
				all[place] = shownIssue{issue, in, leftOut}
			}
		}
	}
	for _, one := range all {
		if err := s.addIssue(a, one.in, one.Issue, one.leftOut); err != nil {
			return err
		}
	}
	return nil
}

// shownIssue is an issue with the snapshot that shows it, and the reports that were left out of that.
type shownIssue struct {
	cases.Issue
	in      *reading
	leftOut cases.LeftOut
}

// lackingIn returns the reports that only another side of a fork has. The provider
// acknowledged those, so their absence must not count against their sender.
func (s *caseSearch) lackingIn(in *reading, tips []*View) (lacking []*kept.Record, _ error) {
	for _, tip := range tips {
		if tip == in.View || tip.Row != in.Row {
			continue
		}
		own, err := in.log()
		if err != nil {
			return nil, err
		}
		other, err := s.q.logOf(tip)
		if err != nil {
			return nil, err
		}
		lacking = append(lacking, own.Lacks(other)...)
	}
	return lacking, nil
}

// tips returns the snapshots that the filter names and the trust file accepts, and that no later such one extends.
func (a *Agreement) tips() (tips []*View, err error) {
	if a.Current.Trust == types.Untrusted {
		return nil, nil
	}
	tips = []*View{a.Current}
	for _, summary := range slices.Backward(a.History) {
		isExtended, err := a.isOneHistoryWithAny(summary, tips)
		if err != nil {
			return nil, err
		}
		if isExtended {
			continue
		}
		v, err := a.View(summary)
		if err != nil {
			return nil, err
		}
		if v.Trust != types.Untrusted {
			tips = append(tips, v)
		}
	}
	return slices.DeleteFunc(tips, func(v *View) bool { return !a.names(v.Row) }), nil
}

func (a *Agreement) isOneHistoryWithAny(summary *storage.Summary, others []*View) (bool, error) {
	for _, other := range others {
		if isOne, err := a.isOneHistory(summary, other.Summary); isOne || err != nil {
			return isOne, err
		}
	}
	return false, nil
}

func (s *caseSearch) addIssue(a *Agreement, in *reading, issue cases.Issue, leftOut cases.LeftOut) (err error) {
	c := types.Case{CaseID: cases.ID(in.Row.Agreement, issue.Name)}
	if c.Problem, err = in.problem(issue); err != nil {
		return err
	}
	c.Party, c.Superseded, c.Forked = cmp.Or(c.Party, metrics.Agent), in.View != a.Current, a.forked()
	if c.Standing, err = s.book.OfIssue(in.Row.Agreement, issue, in.log); err != nil {
		return err
	}
	if s.mayList(c) || s.dates != (dateRange{}) { // a date may cost the reading of a log
		at, err := in.date(issue)
		if err != nil {
			return err
		}
		c.HappenedAt = at.Std()
	}
	if !s.count(c) {
		return nil
	}
	held, err := in.copyOf(issue)
	if err != nil {
		return err
	}
	explaining, err := leftOut.Explaining(in.Summary, issue, held, in.log)
	if len(explaining) > 0 {
		c.Party, c.LeftOut = metrics.Service, cases.InWords(explaining)
	}
	s.found.Listed = append(s.found.Listed, c)
	return err
}

func (s *caseSearch) addLostTrust(a *Agreement) error {
	withheld, err := a.withheld()
	c := types.Case{
		CaseID:   cases.ID(a.newest.Row.Agreement, cases.Name{Kind: types.UntrustedKind}),
		Standing: a.lostTrust(s.book), Problem: refusal(a.newest, withheld),
		HappenedAt: a.refusedSince(),
	}
	c.Party, c.Count = types.Auditor, int64(len(a.refused))
	s.add(c)
	if !c.IsOpen() {
		for _, summary := range a.refused {
			s.found.Excused[summary.Snapshot.String()] = true
		}
	}
	return err
}

// withheld returns the kinds of the newest snapshot's issues that no trusted one shows.
func (a *Agreement) withheld() (kinds []string, err error) {
	shown := map[cases.Name]bool{}
	if a.fellBack() {
		trusted, err := a.q.issues(a.Current)
		if err != nil {
			return nil, err
		}
		for _, issue := range trusted.named() {
			shown[issue.Name] = true
		}
	}
	refused, err := a.q.issues(a.newest)
	for _, issue := range refused.named() {
		if !shown[issue.Name] {
			kinds = append(kinds, issue.Kind)
		}
	}
	return kinds, err
}

// addStale goes by the clock if the options have an age, and otherwise by the archive's horizon.
func (s *caseSearch) addStale(a *Agreement) error {
	v := a.Current
	if rules.Finished(a.freshAt, v.Row.UseExpiresAt, v.ReportDeadline, v.NotEnded > 0) {
		return nil
	}
	stale := s.exportCase(problemIn(v, "", types.StaleKind), a.freshAt)
	if s.addIfTooOld(stale) || s.options.MaxAge != 0 || v.NotEnded == 0 {
		return nil
	}
	open, err := a.OpenDeadline()
	if open != (OpenDeadline{}) {
		s.waiting = append(s.waiting, waitingCase{stale, open})
	}
	return err
}

// addIfTooOld takes the case that there would be if some evidence were stale, and reports whether it is.
func (s *caseSearch) addIfTooOld(stale types.Case) bool {
	maxAge := s.options.MaxAge
	if len(s.options.IDs) > 0 || maxAge != 0 && time.Since(stale.HappenedAt) > maxAge {
		s.add(stale)
		return true
	}
	if maxAge == 0 && s.book.Has(stale.CaseID) { // it may have been decided under an age
		s.matched[stale.CaseID] = true
	}
	return false
}
