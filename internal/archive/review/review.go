// Package review brings the summaries that an earlier release recorded up to date.
package review

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ingest"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Run derives the outdated summaries anew, and replaces those that differ. It verifies
// outside any write, so that other imports need not wait. After damage it records no
// review, and questions go on deriving for themselves.
func Run(ctx context.Context, w ingest.Writer, roots *trust.Roots, decisions []types.Decision) (err error) {
	q := query.Start(ctx, w.Backend, roots, decisions...)
	if q.Err != nil {
		return q.Err
	}
	r := &run{ctx: ctx, writer: w, query: q}
	if r.review.Through, err = q.Rows.LastID(storage.Summaries); err != nil {
		return err
	}
	err = q.EachRelated(r.reviewRelated)
	if err == nil && r.foundOutdated {
		err = r.commit(&r.review)
	}
	return storage.UnlessFault(err)
}

type run struct {
	ctx    context.Context
	writer ingest.Writer
	query  *query.Query

	review        derive.Review
	foundOutdated bool
	// waiting has the summaries to be replaced, and items the number of their items.
	waiting []replacement
	items   int64
}

type replacement struct {
	old *storage.Summary
	new *derive.Rows
}

func (r *run) reviewRelated(related *history.Related) error {
	summaries, err := related.Summaries(r.query.Rows)
	if err != nil {
		return err
	}
	logs := map[int64]storage.Log{}
	for _, summary := range summaries {
		if !r.query.Loader.IsOutdated(summary) {
			continue
		}
		r.foundOutdated = true
		if err := r.reviewSummary(summary, logs); err != nil {
			return err
		}
	}
	if !ingest.IsBatchFull(len(r.waiting), r.items) {
		return nil
	}
	return r.commit(nil)
}

// reviewSummary takes the logs of details that have been read, by agreement row.
func (r *run) reviewSummary(summary *storage.Summary, logs map[int64]storage.Log) error {
	loaded, err := r.query.Loader.Load(summary)
	d := loaded.Derived
	if loaded.Partial || loaded.TrustInputs == nil || d != nil && d.Header != summary.Header {
		r.review.Except = append(r.review.Except, summary.ID)
		return err
	}
	if d != nil && logs[summary.AgreementRow] == nil {
		logs[summary.AgreementRow], err = r.query.Rows.Log(summary.AgreementRow)
	}
	if d != nil && !d.Agrees(summary, logs[summary.AgreementRow].Live(summary.LastDetail)) {
		r.items += d.ItemCount()
		r.waiting = append(r.waiting, replacement{summary, d})
	}
	return err
}

// commit replaces the waiting summaries, and then records the review, if one is finished.
func (r *run) commit(finished *derive.Review) error {
	_, err := r.writer.Write(r.ctx, storage.WriteOptions{}, func(t *ingest.Tx) error {
		for _, next := range r.waiting {
			if err := t.ReplaceSummary(next.old, next.new); err != nil {
				return err
			}
		}
		if finished == nil {
			return nil
		}
		return t.Append(finished.Row())
	})
	r.waiting, r.items = nil, 0
	return err
}
