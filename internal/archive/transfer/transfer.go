// Package transfer copies one archive into another, and verifies all that it takes.
package transfer

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/check"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ingest"
	"github.com/odexaevidence/odexa-evidence/internal/archive/ledger"
	"github.com/odexaevidence/odexa-evidence/internal/archive/repair"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// transfer is one run.
type transfer struct {
	ctx    context.Context
	source *source
	writer ingest.Writer
	target storage.Reader // as it was at the start
	result types.Copied
	// sourceEnd is the last link of the archive that is copied.
	sourceEnd storage.Link

	// diverging has the agreement rows of the added snapshots that fork from or roll back another.
	diverging map[int64]bool
	// dropping has the snapshots whose evidence is left behind, and spared the discarded agreements that keep theirs.
	dropping map[wire.Digest]bool
	spared   map[storage.Agreement]bool
	// waiting has the snapshots for the next commit. One without Rows brings stamps alone.
	waiting []*ingest.Snapshot
	items   int64
}

// Run adds to the archive of w, which must exist, what it lacks of the one that k reads.
func Run(ctx context.Context, k *check.Checker, w ingest.Writer, options types.CopyOptions) (*types.Copied, error) {
	w.Unposted = true
	t := &transfer{ctx: ctx, writer: w, diverging: map[int64]bool{}}
	t.source = newSource(k, options.KeepUntrusted, &t.result)
	before, err := t.readTarget()
	if err != nil {
		return nil, err
	}
	t.result.Merged = before.Number > 0
	if err := t.source.inspect(); err != nil {
		return nil, err
	}
	if err := t.plan(options.Decisions); err != nil {
		return nil, err
	}
	if err := t.source.verify(t.isLacking); err != nil {
		return nil, err
	}
	if err := t.takeAll(); err != nil {
		return nil, err
	}
	if err := t.takeRenewals(); err != nil {
		return nil, err
	}
	if err := t.takeShipments(); err != nil {
		return nil, err
	}
	if err := t.source.noteUnlisted(); err != nil {
		return nil, err
	}
	if err := t.takeLedger(); err != nil {
		return nil, err
	}
	if err := t.forget(k.Name); err != nil {
		return nil, err
	}
	after, err := t.readTarget()
	if err != nil {
		return nil, err
	}
	head, err := ledger.Head(t.target, after)
	if err != nil {
		return nil, err
	}
	t.result.ToHead = head.String()
	t.result.Damage = storage.Capped(t.result.Damage, k.Rows.Damage())
	return &t.result, t.noteDivergences(before.Number, k.Known)
}

// readTarget reads the other archive as it is now, and returns the end of its chain.
func (t *transfer) readTarget() (last storage.Link, err error) {
	if t.target, err = storage.Read(t.ctx, t.writer.Backend, storage.ReadOptions{}); err != nil {
		return last, err
	}
	last, err = t.target.Last()
	return last, err
}

// isLacking reports whether the other archive lacks a snapshot. It ignores an error,
// since take reads the same rows and returns it.
func (t *transfer) isLacking(summary *storage.Summary) bool {
	entry, _ := t.target.Entry(summary.Snapshot)
	return !hasEvidence(entry) && !t.dropping[summary.Snapshot]
}

func hasEvidence(entry storage.Entry) bool { return len(entry.Faults()) == 0 && !entry.IsHole() }

// takeAll goes in the chain's order. It puts a snapshot that has lost both its rows back
// in its place, if the chain shows that.
func (t *transfer) takeAll() error {
	rows := t.source.checker.Rows
	restored, rest, damage, err := repair.LostLinks(rows)
	if err != nil {
		return err
	}
	var chain history.Chain
	step := func(entry storage.Entry) error {
		t.result.Missing += int(max(entry.Number-chain.Last.Number-1, 0))
		chain.Step(entry.Link)
		return t.take(entry)
	}
	takeRestoredBefore := func(number int64) error {
		for ; len(restored) > 0 && restored[0].Number < number; restored = restored[1:] {
			if err := step(storage.Entry{Link: restored[0]}); err != nil {
				return err
			}
		}
		return nil
	}
	err = history.EachEntry(rows, 1, func(entry storage.Entry) error {
		if err := takeRestoredBefore(entry.Number); err != nil {
			return err
		}
		return step(entry)
	})
	if err != nil {
		return err
	}
	if err := takeRestoredBefore(math.MaxInt64); err != nil {
		return err
	}
	t.sourceEnd = chain.Last
	t.result.FromHead = t.source.checker.Ledger.Last().HeadAt(chain.Last).String()
	t.result.Damage = slices.Concat(t.result.Damage, damage, chain.Faults)
	t.result.Missing = max(t.result.Missing-len(rest), 0)
	for _, id := range rest {
		if err := t.take(storage.Entry{Link: storage.Link{Snapshot: id}}); err != nil {
			return err
		}
	}
	return t.commit()
}

// take adds to the next commit what the other archive lacks of one snapshot.
func (t *transfer) take(entry storage.Entry) error {
	there, err := t.target.Entry(entry.Snapshot)
	if err != nil {
		return err
	}
	isHole, err := t.isHole(entry)
	if err != nil {
		return err
	}
	var in *ingest.Snapshot
	switch {
	case isHole:
		in, err = t.hole(entry.Link, there)
	case hasEvidence(there):
		t.result.Already++
		in, err = t.source.newStamps(entry.Link, t.target, there.Number)
	default:
		in, err = t.source.snapshot(entry)
	}
	if faults, ok := errors.AsType[wire.Faults](err); ok {
		t.source.leave(entry.Snapshot, faults)
		return nil
	}
	if err != nil || in == nil {
		return err
	}
	t.waiting = append(t.waiting, in)
	if in.Rows != nil {
		if in.AtRest, err = t.isAwaitedAtRest(in.ID); err != nil {
			return err
		}
		t.items += in.Rows.ItemCount()
	}
	if !ingest.IsBatchFull(len(t.waiting), t.items) {
		return nil
	}
	return t.commit()
}

func (t *transfer) commit() error {
	if len(t.waiting) == 0 {
		return nil
	}
	results := make([]types.Imported, len(t.waiting))
	options := storage.WriteOptions{Large: slices.ContainsFunc(t.waiting, (*ingest.Snapshot).IsLarge)}
	outcome, err := t.writer.Write(t.ctx, options, func(tx *ingest.Tx) (err error) {
		clear(results)
		for i, in := range t.waiting {
			switch {
			case in.IsHole:
				err = tx.StoreHole(in.ID, in.Stamps, &results[i])
			case in.Rows != nil:
				err = tx.Store(in, nil, &results[i])
			default:
				err = tx.AddStamps(in.ID, in.Stamps, &results[i])
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, stored := range results {
		t.result.Stamps += stored.Stamps
		t.result.Uncompared += min(stored.Uncompared, 1)
		t.result.Repaired = t.result.Repaired || stored.Repaired || outcome.Repaired
		if t.waiting[i].Rows != nil {
			t.result.Added++
		}
		if len(stored.Divergences) > 0 {
			t.result.Diverging++
			t.diverging[t.waiting[i].Rows.Agreement.ID] = true
		}
	}
	t.waiting, t.items = nil, 0
	if outcome.Upgraded { // the old reader's tables are gone
		t.result.Upgraded = true
		_, err = t.readTarget()
	}
	return err
}

// noteDivergences lists those that the other archive shows now, and did not with its first imports.
func (t *transfer) noteDivergences(importsBefore int64, known *cases.Book) error {
	if len(t.diverging) == 0 {
		return nil
	}
	files := blobs.New(t.target)
	return history.EachRelated(t.target, func(related *history.Related) error {
		if !slices.ContainsFunc(related.Rows, func(row *storage.AgreementRow) bool { return t.diverging[row.ID] }) {
			return nil
		}
		walk, err := related.Walk(t.target, files)
		if err != nil {
			return err
		}
		standings, err := walk.Standings(known)
		if err != nil {
			return err
		}
		for _, s := range walk.Splits {
			isNew, err := walk.IsNew(s, func(summary *storage.Summary) bool { return summary.Number > importsBefore })
			if err != nil {
				return err
			}
			if !isNew {
				continue
			}
			row := related.RowOf(s.Later)
			d := types.CopiedDivergence{Origin: row.Origin, ServiceID: row.ServiceID, AgreementID: row.AgreementID}
			d.Divergence = s.Divergence
			d.Known = !standings[s].IsOpen()
			t.result.Divergences = append(t.result.Divergences, d)
		}
		return nil
	})
}
