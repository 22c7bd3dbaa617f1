package archive

import (
	"context"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// inquiry answers a question from what the imports recorded, under today's trust
// file. It checks no signature, except of snapshots whose rows are brief or outdated.
// It notes the damage that it meets, and carries on. It is for one goroutine.
type inquiry struct {
	*verifying
	rows  storage.Reader
	files *blobs.Store
	book  *stampBook

	faults wire.Faults
	ledger *ledger
	review review
	// lineage is that of the subject which was derived last.
	lineage        *lineage
	lineageSubject int64
	// chains has each origin's trusted revisions, once they are needed.
	chains map[wire.Origin]*rules.Chain
}

func newInquiry(verifying *verifying, rows storage.Reader, book *stampBook) *inquiry {
	q := &inquiry{verifying: verifying, files: blobs.New(rows), book: book, ledger: new(ledger), review: lastReview(rows)}
	q.rows = &recentRows{Reader: rows, ledger: q.ledger}
	return q
}

// inquire calls each for every family. Its error is the damage met, if nothing
// worse. With nil roots, trust is not looked at.
func (a *Archive) inquire(ctx context.Context, roots *trust.Roots, each func(*inquiry, *family) error) error {
	q, err := a.startInquiry(ctx, roots)
	if err != nil {
		return err
	}
	return q.eachFamily(func(f *family) error { return each(q, f) })
}

func (a *Archive) startInquiry(ctx context.Context, roots *trust.Roots) (*inquiry, error) {
	rows, err := a.read(ctx, storage.ReadOptions{})
	if err != nil {
		return nil, err
	}
	anchors := anchorsOf(roots)
	return newInquiry(newVerifying(ctx, anchors, false), rows, newStampBook(rows, anchors)), nil
}

func (q *inquiry) eachFamily(each func(*family) error) error {
	err := eachFamily(q.rows, func(f *family) error {
		if err := q.count(f); err != nil {
			return err
		}
		return each(f)
	})
	if err != nil {
		return err
	}
	return q.damage()
}

func (q *inquiry) count(f *family) error {
	for _, subject := range f.subjects {
		tally, err := q.rows.Tally(subject.ID)
		if err != nil {
			return err
		}
		q.ledger.noteTally(subject.ID, tally)
	}
	return nil
}

// damage walks the whole chain only if the ledger shows that a snapshot may have been missed.
func (q *inquiry) damage() error {
	inspection, err := q.rows.Inspect(storage.Refusal)
	if err != nil {
		return err
	}
	last, whole, err := q.rows.Last()
	if err != nil {
		return err
	}
	if err := q.checkDetails(); err != nil {
		return err
	}
	q.note(asError(q.book.damage()))
	balances := q.ledger.balances(last.Number)
	if whole && balances && len(q.rows.Damage()) == 0 {
		return asError(append(inspection.Faults, q.faults...))
	}
	_, faults, err := walkChain(q.rows)
	if err != nil {
		return err
	}
	faults = slices.Concat(inspection.Faults, q.rows.Damage(), faults, q.faults)
	if len(faults) == 0 && !balances {
		const message = "the agreements do not lead to each of the %d snapshots once, so a row of subjects or an index is damaged"
		faults = storage.Damage(storage.HintEachSnapshot, message, last.Number)
	}
	return asError(faults)
}

// note keeps a fault, and returns any other error.
func (q *inquiry) note(err error) error {
	faults, err := storage.Split(err)
	for _, fault := range faults {
		if !slices.Contains(q.faults, fault) {
			q.faults = capped(append(q.faults, fault))
		}
	}
	return err
}

// view is a snapshot as it was recorded, and as today's trust file sees it.
type view struct {
	*storage.Summary // with its extras, also if the row is brief
	subject          *storage.AgreementRow
	reliance         *claims.TrustInputs // nil if it cannot be had
	stamp            *dated              // the one that counts, or nil
	trust            Trust
	verifier.Assessment

	derived []*storage.Item // instead of the details of a brief or outdated row
}

func (q *inquiry) view(subject *storage.AgreementRow, summary *storage.Summary) (*view, error) {
	v := &view{Summary: summary, subject: subject, trust: TrustNotChecked}
	err := q.loadTrustInputs(v)
	unreadable, err := storage.Split(err)
	if err != nil {
		return nil, err
	}
	if len(unreadable) > 0 && unreadable[0].Code == storage.Damaged {
		q.note(storage.Damage(storage.HintThisSnapshot, "the keys and parties of snapshot %s are missing or changed", summary.Snapshot))
	}
	if q.isOutdated(summary) && v.reliance != nil && mayHaveChanged(summary, v.reliance) {
		if err := q.refresh(v); err != nil {
			return nil, err
		}
	}
	if q.anchors == nil {
		return v, nil
	}
	if len(q.anchors.TimestampAuthorities) > 0 {
		stamps, lost, err := q.book.of(summary.Number)
		if err != nil {
			return nil, err
		}
		if lost > 0 {
			q.note(lostStampOf(summary.Snapshot))
		}
		v.stamp = counting(stamps)
	}
	v.Faults = unreadable
	if v.reliance != nil {
		v.Assessment = verifier.Reassess(v.reliance, datesOf(v.Summary), q.anchors, v.stamp.time())
	}
	v.trust = Trusted
	if len(v.Faults) > 0 {
		v.trust = Untrusted
	}
	return v, nil
}

func (q *inquiry) loadTrustInputs(v *view) (err error) {
	var trustInputs []byte
	if v.IsLegacy() {
		d, err := q.derive(v.Summary)
		if err != nil {
			return err
		}
		v.take(d)
		trustInputs = d.trustInputs
	} else {
		trustInputs, _, err = q.files.Get(storage.TrustInputsBlob, wire.Digest(v.TrustInputs))
		if err != nil {
			return err
		}
	}
	reliance, err := wire.Decode[claims.TrustInputs](trustInputs)
	if err != nil {
		return storage.Lost(wire.PartiesPath)
	}
	v.reliance = reliance
	return nil
}

// derive verifies a snapshot anew. If it cannot, the error is a fault.
func (q *inquiry) derive(summary *storage.Summary) (*derivation, error) {
	if q.lineage == nil || q.lineageSubject != summary.AgreementRow {
		q.lineage, q.lineageSubject = &lineage{verifying: q.verifying}, summary.AgreementRow
	}
	return q.lineage.derivationOf(q.files, summary.Snapshot)
}

// take puts a derivation in the place of what was recorded.
func (v *view) take(d *derivation) {
	v.Summary = new(*v.Summary)
	v.Figures, v.Format2Fields = d.Figures, d.Format2Fields
	v.derived = slices.AppendSeq([]*storage.Item{}, d.items)
}

// items returns a snapshot's unresolved copies, findings, gaps and copies, in no order.
func (q *inquiry) items(v *view) ([]*storage.Item, error) {
	if v.derived != nil {
		return v.derived, nil
	}
	details, err := q.rows.Details(v.subject.ID)
	if err != nil {
		return nil, err
	}
	live := storage.LiveItems(details, v.LastDetail)
	if !whole(v.Summary, len(live)) || !reaches(details, v.Summary) {
		q.note(lostDetails(v.Summary))
	}
	return live, nil
}

// standing is the snapshot by which an agreement counts: its newest that stands,
// or, if none does, its newest.
type standing struct {
	*view
	newest *view
	// refused counts the newer snapshots that today's trust file does not accept.
	refused int
}

func (s standing) fellBack() bool { return s.view != s.newest }

// standings returns one for each agreement of a family that has a summary left.
func (q *inquiry) standings(f *family) (standings []standing, err error) {
	latest, err := f.summariesAround(q.rows, storage.Newest)
	if err != nil {
		return nil, err
	}
	for _, summary := range f.newestOfEach(latest) {
		newest, err := q.view(f.subjectOf(summary), summary)
		if err != nil {
			return nil, err
		}
		s := standing{view: newest, newest: newest}
		if newest.trust == Untrusted {
			if err := q.fallBack(f, &s); err != nil {
				return nil, err
			}
		}
		standings = append(standings, s)
	}
	return standings, nil
}

func (q *inquiry) fallBack(f *family, s *standing) error {
	all, err := f.summaries(q.rows)
	if err != nil {
		return err
	}
	for _, summary := range slices.Backward(f.ofAgreement(s.subject.Agreement, all)) {
		older := s.newest
		if summary.Snapshot != s.newest.Snapshot {
			older, err = q.view(f.subjectOf(summary), summary)
			if err != nil {
				return err
			}
		}
		if older.trust == Trusted {
			s.view = older
			return nil
		}
		s.refused++
	}
	return nil
}

// divergences returns a family's forks and rollbacks, with its summaries if it has any.
func (q *inquiry) divergences(f *family) ([]Divergence, []*storage.Summary, error) {
	latest, err := f.summariesAround(q.rows, storage.Newest)
	if err != nil {
		return nil, nil, err
	}
	if may, err := f.mayDepart(q.rows, latest); !may {
		return nil, nil, err
	}
	all, err := f.summaries(q.rows)
	if err != nil {
		return nil, nil, err
	}
	found, uncompared, err := divergences(q.files, all, nil)
	q.note(asError(uncompared))
	return found, all, err
}

// divergencesOf picks those in which one of the summaries has a part.
func divergencesOf(found []Divergence, summaries []*storage.Summary) []Divergence {
	return slices.DeleteFunc(slices.Clone(found), func(d Divergence) bool {
		return !slices.ContainsFunc(summaries, func(s *storage.Summary) bool { return d.involves(s.Snapshot) })
	})
}
