package archive

import (
	"context"
	"slices"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/report/packindex"
	"github.com/odexaevidence/odexa-evidence/metrics"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// packing is the making of one pack.
type packing struct {
	ctx       context.Context
	roots     *trust.Roots
	options   PackOptions
	principal string
	survey    *survey
	folder    *summedFolder

	q        *inquiry // nil until a snapshot is chosen
	entries  []*packEntry
	partings []packParting
	others   map[string]bool // every other principal in the archive

	mentions      []string
	damagedStamps int
}

func newPacking(ctx context.Context, filter Filter, folder *files.Folder, roots *trust.Roots, options PackOptions) *packing {
	return &packing{
		ctx: ctx, roots: roots, options: options, principal: filter.PrincipalID, survey: newAnswerSurvey(filter),
		folder: &summedFolder{Folder: folder, digests: map[string]wire.Digest{}}, others: map[string]bool{},
	}
}

type packEntry struct {
	Packed
	link    storage.Link
	refusal verify.Code // why it is not trusted
	// judged is the digest of its results under the whole trust file.
	judged wire.Digest
	answer packindex.Answer

	resourceURL string
	open        openDeadline
}

// packParting is a fork or a rollback.
type packParting struct {
	relation       verify.Relation
	earlier, later *packEntry
}

// choose notes what the pack takes of one family.
func (p *packing) choose(q *inquiry, f *family) error {
	// A provider may have given one agreement id to two principals. Each then has
	// a newest snapshot of its own.
	own := new(family)
	for _, subject := range f.subjects {
		if p.survey.criteria.hold(subject) {
			own.subjects = append(own.subjects, subject)
		}
		if subject.PrincipalID != p.principal {
			p.others[subject.PrincipalID] = true
		}
	}
	if err := p.survey.horizon.extendBy(q, f); err != nil || len(own.subjects) == 0 {
		return err
	}
	p.q = q
	standings, err := q.standings(own)
	if err != nil {
		return err
	}
	divergences, summaries, err := q.divergences(f)
	if err != nil {
		return err
	}
	if len(divergences) > 0 {
		divergences, err = newestProofs(q, f, summaries)
	}
	if err != nil {
		return err
	}
	ownSummaries := slices.DeleteFunc(slices.Clone(summaries), func(s *storage.Summary) bool { return !slices.Contains(own.subjects, f.subjectOf(s)) })

	chosen := familyChoice{packing: p, family: f, summaries: summaries, divergences: divergences, entries: map[string]*packEntry{}}
	var concerned []*storage.Summary
	for _, s := range standings {
		ofAgreement := f.ofAgreement(s.subject.Agreement, ownSummaries)
		one := &surveyed{standing: s, q: q, family: f, named: true, history: ofAgreement, divergences: divergencesOf(divergences, ofAgreement)}
		doubts := newStanding(q.agreement(s), one.divergences).Doubts
		wanted, err := p.wants(one, doubts)
		if err != nil {
			return err
		}
		if wanted {
			concerned = append(concerned, ofAgreement...)
			e := chosen.add(s.view)
			e.Counts, e.Doubts = true, doubts
			copies, err := one.copies(Filter{})
			if err != nil {
				return err
			}
			e.open = firstOpenDeadline(copies)
			if err := chosen.addEarlierProofs(one, e); err != nil {
				return err
			}
		}
	}
	for _, d := range divergencesOf(divergences, concerned) {
		if err := chosen.addParting(d); err != nil {
			return err
		}
	}
	return nil
}

// newestProofs lists a family's forks and rollbacks, each fork by the newest
// trusted snapshot of each side. So a pack has all that either side admits.
func newestProofs(q *inquiry, f *family, summaries []*storage.Summary) (proofs []Divergence, err error) {
	refused := map[*storage.Summary]bool{}
	for _, summary := range summaries {
		v, err := q.view(f.subjectOf(summary), summary)
		if err != nil {
			return nil, err
		}
		refused[summary] = v.trust == Untrusted
	}
	w, err := walkHistory(q.files, summaries)
	if err != nil {
		return nil, err
	}
	for _, s := range w.splits {
		proof, err := w.newestProof(s, func(summary *storage.Summary) bool { return refused[summary] })
		if err := q.note(err); err != nil {
			return nil, err
		}
		proofs = append(proofs, proof)
	}
	return proofs, nil
}

// wants applies the filter's dates and verdicts.
func (p *packing) wants(one *surveyed, doubts metrics.Doubts) (bool, error) {
	inDoubt := one.trust == Untrusted || doubts != metrics.Doubts{}
	if !inDoubt && !p.survey.filter.hasVerdict(one.listed().RetentionVerdict()) {
		return false, nil
	}
	return p.survey.isInRange(one)
}

// selection says in words what the filter asks beyond the principal.
func (p *packing) selection() (phrases []string) {
	for _, c := range p.survey.criteria {
		switch c.name {
		case "principal":
		case "resource":
			phrases = append(phrases, "resources under "+c.value)
		default:
			phrases = append(phrases, "the "+c.name+" "+c.value)
		}
	}
	filter := p.survey.filter
	if len(filter.Verdicts) > 0 {
		var names []string
		for _, verdict := range filter.Verdicts {
			names = append(names, string(verdict))
		}
		phrases = append(phrases, "agreements whose verdict is "+strings.Join(names, " or ")+", or is in doubt")
	}
	if !filter.From.IsZero() {
		phrases = append(phrases, "agreements made, or with a copy held, from "+filter.From.UTC().Format(report.TimeLayout))
	}
	if !filter.Before.IsZero() {
		phrases = append(phrases, "agreements made, or with a copy acquired, before "+filter.Before.UTC().Format(report.TimeLayout))
	}
	return phrases
}

// familyChoice is the snapshots chosen from one family, each once.
type familyChoice struct {
	*packing
	family      *family
	summaries   []*storage.Summary
	divergences []Divergence
	entries     map[string]*packEntry // by snapshot id
}

func (c familyChoice) add(v *view) *packEntry {
	subject := v.subject
	e := &packEntry{link: v.Link, resourceURL: subject.ResourceURL}
	e.Packed = Packed{
		Origin: subject.Origin, ServiceID: subject.ServiceID, AgreementID: subject.AgreementID,
		SnapshotID: v.Snapshot.String(), SnapshotAt: v.SnapshotAt.Std(),
	}
	switch {
	case subject.PrincipalID != c.principal:
		e.LeftOut = leftOutOtherPrincipal
	case v.trust == Untrusted:
		e.LeftOut = leftOutUntrusted
		e.refusal = v.Faults[0].Code
	}
	c.entries[e.SnapshotID] = e
	c.packing.entries = append(c.packing.entries, e)
	return e
}

func (c familyChoice) addParting(d Divergence) error {
	earlier, err := c.side(d.Earlier)
	if err != nil {
		return err
	}
	later, err := c.side(d.Later)
	if err != nil {
		return err
	}
	c.partings = append(c.partings, packParting{d.Relation, earlier, later})
	return nil
}

func (c familyChoice) side(id string) (*packEntry, error) {
	if e, chosen := c.entries[id]; chosen {
		return e, nil
	}
	summary := c.summaries[slices.IndexFunc(c.summaries, func(s *storage.Summary) bool { return s.Snapshot.String() == id })]
	v, err := c.q.view(c.family.subjectOf(summary), summary)
	if err != nil {
		return nil, err
	}
	e := c.add(v)
	e.Doubts = newStanding(Agreement{}, divergencesOf(c.divergences, []*storage.Summary{summary})).Doubts
	return e, nil
}
