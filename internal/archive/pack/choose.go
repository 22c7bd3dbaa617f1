package pack

import (
	"cmp"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/answer"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// choose notes the snapshots that the pack takes.
func (p *packing) choose() error {
	filter := p.options.Filter
	filter.Verdicts = nil // they drop no agreement that is in doubt
	scan := query.NewScan(filter, query.ByHolding)
	scan.NamedRowsOnly = true
	// unlessStale has those that the verdicts drop, unless the archive turns out to go on past a deadline.
	var unlessStale []openAgreement
	err := scan.Run(p.query, func(a *query.Agreement) error {
		open, err := a.OpenDeadline()
		inDoubt := a.Current.Trust == types.Untrusted || a.Doubts() != metrics.Doubts{}
		switch {
		case err != nil:
			return err
		case inDoubt || p.options.Filter.HasVerdict(a.Current.Listed().RetentionVerdict()):
			return p.addAgreement(a, open)
		case open != query.OpenDeadline{}:
			unlessStale = append(unlessStale, openAgreement{a, open})
		}
		return nil
	})
	for _, next := range unlessStale {
		if err == nil && !scan.Passed(next.open).IsZero() {
			err = p.addAgreement(next.agreement, next.open)
		}
	}
	var unarrived answer.Tally
	scan.DoubtShipments(&unarrived)
	p.unarrived, p.discarded = unarrived.Doubts(), scan.Coverage.Discarded
	for _, e := range p.entries {
		if e.Counts {
			e.Doubts.StopsBefore = scan.Passed(e.open)
		}
	}
	return err
}

type openAgreement struct {
	agreement *query.Agreement
	open      query.OpenDeadline
}

func (p *packing) addAgreement(a *query.Agreement, open query.OpenDeadline) error {
	e := p.add(a.Current)
	e.Counts, e.Doubts, e.open = true, a.Doubts(), open
	if err := p.addEarlierProofs(a); err != nil || len(a.Divergences) == 0 {
		return err
	}
	return p.addDivergences(a)
}

// add returns a snapshot's entry, and makes it if there is none.
func (p *packing) add(v *query.View) *entry {
	id := v.Snapshot.String()
	if e := p.byID[id]; e != nil {
		return e
	}
	e := &entry{link: v.Link, resourceURL: v.Row.ResourceURL}
	e.Snapshot = Snapshot{
		Origin: v.Row.Origin, ServiceID: v.Row.ServiceID, AgreementID: v.Row.AgreementID,
		SnapshotID: id, SnapshotAt: v.SnapshotAt.Std(),
	}
	switch {
	case v.Row.PrincipalID != p.options.Filter.PrincipalID:
		e.LeftOut = leftOutOtherPrincipal
	case v.Trust == types.Untrusted:
		e.LeftOut, e.refusal = leftOutUntrusted, v.Refusal[0].Code
	}
	p.byID[id] = e
	p.entries = append(p.entries, e)
	return e
}

// addDivergences adds both sides of each fork and rollback. It shows a fork by the newest
// trusted snapshot of each side, so that the pack has all that either side admits.
func (p *packing) addDivergences(a *query.Agreement) (err error) {
	views := map[string]*query.View{}
	for _, summary := range a.Walk.Summaries {
		if views[summary.Snapshot.String()], err = a.View(summary); err != nil {
			return err
		}
	}
	isRefused := func(s *storage.Summary) bool { return views[s.Snapshot.String()].Trust == types.Untrusted }
	var proofs []types.Divergence
	for _, split := range a.Walk.Splits {
		proof, err := a.Walk.NewestProof(split, isRefused)
		if err != nil {
			return err
		}
		proofs = append(proofs, proof)
	}
	side := func(id string) *entry {
		e := p.add(views[id])
		if !e.Counts && !e.EarlierProof { // those have the doubts of their whole agreement
			e.Doubts = query.DoubtsOf(history.Involving([]*storage.Summary{views[id].Summary}, proofs))
		}
		return e
	}
	for _, proof := range history.Involving(a.History, proofs) {
		if d := (divergence{proof.Relation, side(proof.Earlier), side(proof.Later)}); !slices.Contains(p.divergences, d) {
			p.divergences = append(p.divergences, d)
		}
	}
	return nil
}

// addEarlierProofs adds, for each finding of the snapshot that counts, the snapshot
// with the earliest trusted stamp that shows it. If a key is later said to have been
// stolen, only a stamp from before that day still proves the breach.
func (p *packing) addEarlierProofs(a *query.Agreement) error {
	current, err := p.query.Findings(a.Current)
	if err != nil || len(current) == 0 || a.Current.Trust != types.Trusted {
		return err
	}
	inBreach := map[string]bool{}
	for _, finding := range current {
		inBreach[finding.About] = true
	}
	candidates, err := p.stampedEarlier(a)
	if err != nil {
		return err
	}
	proven := map[[2]string]bool{} // by kind and subject
	for _, v := range candidates {
		shown, err := p.query.Findings(v)
		if err != nil {
			return err
		}
		provenBefore := len(proven)
		for _, finding := range shown {
			if inBreach[finding.About] {
				proven[[2]string{finding.Kind, finding.About}] = true
			}
		}
		if len(proven) > provenBefore {
			e := p.add(v)
			e.EarlierProof, e.Doubts = true, a.Doubts()
		}
	}
	return nil
}

// stampedEarlier returns an agreement's trusted snapshots that have an earlier stamp than
// the one that counts, the earliest stamp first.
func (p *packing) stampedEarlier(a *query.Agreement) (stamped []*query.View, err error) {
	summaries, err := p.query.Rows.Summaries(a.Current.Row.ID, 0)
	if err != nil {
		return nil, err
	}
	// Of those under one stamp, the newest shows the most.
	for _, summary := range slices.Backward(history.ByAge(summaries)) {
		v, err := a.View(summary)
		if err != nil {
			return nil, err
		}
		if v.Trust == types.Trusted && v.Stamp != nil && (a.Current.Stamp == nil || v.Stamp.At < a.Current.Stamp.At) {
			stamped = append(stamped, v)
		}
	}
	slices.SortStableFunc(stamped, func(x, y *query.View) int { return cmp.Compare(x.Stamp.At, y.Stamp.At) })
	return stamped, nil
}
