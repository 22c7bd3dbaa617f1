package archive

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// review says that the summaries of earlier releases were derived anew, and replaced
// where they differed. Replacing them all would double the table.
type review struct {
	through int64          // the id of the last summary that it covers
	except  map[int64]bool // the ids of those that could not be derived
}

// reviews is the table under which set_aside has a review.
var reviews = storage.Table(fmt.Sprint("derivation.", currentDerivation))

func lastReview(rows storage.Reader) (r review) {
	for _, tombstone := range rows.Tombstones() {
		if tombstone.Place.Table != reviews {
			continue
		}
		r = review{through: tombstone.Place.ID, except: map[int64]bool{}}
		for rest := tombstone.Salvage; len(rest) >= 8; rest = rest[8:] {
			r.except[int64(binary.BigEndian.Uint64(rest))] = true
		}
	}
	return r
}

// leavesOut reports whether an earlier release wrote a summary, and it was not reviewed.
func (r review) leavesOut(summary *storage.Summary) bool {
	return !summary.IsLegacy() && summary.Derivation < currentDerivation && summary.ID > r.through
}

// isOutdated reports whether a summary may lack what this release would find.
func (q *inquiry) isOutdated(summary *storage.Summary) bool {
	return q.review.leavesOut(summary) || q.review.except[summary.ID]
}

// mayHaveChanged is false where the rows show that derivation 2 gives what 1 gave.
// Its two gaps need the end of a copy, or a gateway's report.
func mayHaveChanged(summary *storage.Summary, reliance *claims.TrustInputs) bool {
	for _, key := range reliance.Parties {
		if key.Role == wire.RoleGateway && summary.Reports > 0 {
			return true
		}
	}
	return summary.Copies > summary.NotEnded
}

// refresh derives an outdated view anew. If it cannot, the view becomes brief, so
// that its gaps are unknown and it counts as a doubt.
func (q *inquiry) refresh(v *view) error {
	d, err := q.derive(v.Summary)
	faults, err := storage.Split(err)
	if err != nil {
		return err
	}
	if d != nil {
		v.take(d)
		return nil
	}
	if faults[0].Code == storage.Damaged {
		q.note(storage.Damage(storage.HintThisSnapshot, "a file of snapshot %s is missing or changed", v.Snapshot))
	}
	items, err := q.items(v)
	v.derived = append([]*storage.Item{}, conflictItems(items)...)
	v.Summary = new(*v.Summary)
	v.TrustInputs, v.Gaps = storage.Optional{}, 0
	return err
}

// needsReview looks at the two ends of the chain. The first is outdated until a
// review is complete, and the last whenever an earlier release has written since.
func needsReview(rows storage.Reader) (bool, error) {
	last, _, err := rows.Last()
	if err != nil {
		return false, err
	}
	reviewed := lastReview(rows)
	for _, number := range []int64{1, last.Number} {
		entries, err := rows.Entries(number, number)
		if err != nil {
			return false, err
		}
		isLeftOut := func(entry storage.Entry) bool { return entry.Summary != nil && reviewed.leavesOut(entry.Summary) }
		if slices.ContainsFunc(entries, isLeftOut) {
			return true, nil
		}
	}
	return false, nil
}

// reviewing brings an archive's outdated summaries up to date.
type reviewing struct {
	*inquiry
	archive *Archive
	// waiting has the summaries to be replaced, and weight the number of their items.
	waiting   []replacement
	weight    int
	outdated  bool
	underived []byte // ids, as a review stores them
}

// review verifies outside any write, so that other imports need not wait. After
// damage it records no review, and questions go on deriving for themselves.
func (a *Archive) review(ctx context.Context, roots *trust.Roots) error {
	q, err := a.startInquiry(ctx, roots)
	if err != nil {
		return err
	}
	through, err := q.rows.LastID(storage.Summaries)
	if err != nil {
		return err
	}
	r := &reviewing{inquiry: q, archive: a}
	err = q.eachFamily(r.reviewFamily)
	if err == nil && r.outdated {
		err = r.commit(&storage.Tombstone{
			Place: storage.Place{Table: reviews, ID: through}, Reason: storage.WasReplaced,
			At: wire.TimeOf(time.Now()), Salvage: r.underived,
		})
	}
	_, err = storage.Split(err)
	return err
}

func (r *reviewing) reviewFamily(f *family) error {
	summaries, err := f.summaries(r.rows)
	if err != nil {
		return err
	}
	logs := map[int64]storage.Log{}
	for _, summary := range summaries {
		if !r.isOutdated(summary) {
			continue
		}
		r.outdated = true
		if _, loaded := logs[summary.AgreementRow]; !loaded {
			if logs[summary.AgreementRow], err = r.rows.Log(summary.AgreementRow); err != nil {
				return err
			}
		}
		if err := r.reviewSummary(summary, logs[summary.AgreementRow]); err != nil {
			return err
		}
	}
	const maxItems = 100_000
	if len(r.waiting) < batchBundles && r.weight < maxItems {
		return nil
	}
	return r.commit()
}

func (r *reviewing) reviewSummary(summary *storage.Summary, log storage.Log) error {
	v := &view{Summary: summary}
	if r.loadTrustInputs(v) == nil && !mayHaveChanged(summary, v.reliance) {
		return nil
	}
	d, err := r.derive(summary)
	if _, err := storage.Split(err); err != nil {
		return err
	}
	switch {
	case d == nil || d.Header != summary.Header:
		r.underived = binary.BigEndian.AppendUint64(r.underived, uint64(summary.ID))
	case !d.agrees(summary, log.Live(summary.LastDetail)):
		// It waits for a commit, and must not keep the snapshot's index till then.
		items := slices.Collect(d.items)
		d.items = slices.Values(items)
		r.weight += len(items)
		r.waiting = append(r.waiting, replacement{summary, d})
	}
	return nil
}

// commit replaces the waiting summaries, and then appends any further rows.
func (r *reviewing) commit(further ...storage.Row) error {
	_, err := r.archive.write(r.ctx, storage.WriteOptions{}, func(t *transaction) error {
		for _, next := range r.waiting {
			if err := t.replaceSummary(next); err != nil {
				return err
			}
		}
		for _, row := range further {
			if err := t.Append(row); err != nil {
				return err
			}
		}
		return nil
	})
	r.waiting, r.weight = nil, 0
	return err
}

type replacement struct {
	old *storage.Summary
	new *derivation
}

// replaceSummary does nothing if another process has got there first.
func (t *transaction) replaceSummary(r replacement) error {
	tally, err := t.Tally(r.old.AgreementRow)
	if err != nil || !slices.Contains(tally.IDs, r.old.ID) {
		return err
	}
	log, err := t.Log(r.old.AgreementRow)
	if err != nil {
		return err
	}
	if err := t.Replace(r.old); err != nil {
		return err
	}
	return t.appendSummary(r.new, r.old.Link, log, tally.Diverging > 0, wire.Digest{})
}
