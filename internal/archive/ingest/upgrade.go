package ingest

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/internal/archive/derive"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
)

// completeNewest gives each agreement's newest snapshot the rows that format 1 lacked,
// so that no later question has to verify it again. It runs once, with the upgrade.
func (t *Tx) completeNewest(ctx context.Context) error {
	v := derive.NewVerifier(ctx, nil, false)
	return history.EachRelated(t.rows, func(related *history.Related) error {
		summaries, err := related.Summaries(t.rows)
		if err != nil {
			return err
		}
		for _, newest := range related.NewestOfEach(summaries) {
			if err := t.complete(v, newest, summaries); err != nil {
				return err
			}
		}
		return nil
	})
}

// complete replaces one legacy summary. It leaves a damaged snapshot as it is, for a check to name.
func (t *Tx) complete(v *derive.Verifier, legacy *storage.Summary, related []*storage.Summary) error {
	d, err := v.Incremental().Derive(t.files.Store, legacy.Snapshot)
	if err != nil {
		return storage.UnlessFault(err)
	}
	log, err := t.rows.Log(legacy.AgreementRow)
	if err != nil || !d.Agrees(legacy, log.Live(legacy.LastDetail)) {
		return err
	}
	walk, err := history.WalkAll(t.files.Store, related)
	if err != nil {
		return err
	}
	if err := t.rows.Replace(legacy); err != nil {
		return err
	}
	return t.appendSummary(d, legacy.Link, log, len(walk.Splits)+len(walk.Faults) > 0, storage.Optional{})
}
