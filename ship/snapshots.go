package ship

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/spool"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// findOwed returns the agreements that are owed a snapshot, sorted.
func (n *night) findOwed(ctx context.Context) (owed []string, err error) {
	var strays []tables.Stray
	err = n.exporter.Read(ctx, func(r *tables.Reader) (err error) {
		if n.marks, err = r.Marks(); err != nil {
			return err
		}
		strays, err = r.Strays()
		return cmp.Or(r.Confirm(), err)
	})
	for _, stray := range strays {
		n.result.Strays = append(n.result.Strays, bundle.Stray(stray))
	}
	for id, mark := range n.marks {
		switch last := n.state.Agreements[id]; {
		case last == nil || last.Mark != mark || !last.Settled:
			owed = append(owed, id)
		case last.isOtherService():
			n.result.OtherServices++
		default:
			n.result.Settled++
		}
	}
	maps.Copy(n.next.Agreements, n.state.Agreements)
	for id, last := range n.sent {
		if _, isThere := n.marks[id]; !isThere && !last.isOtherService() {
			n.noteVanished(id, last)
		}
	}
	slices.Sort(owed)
	slices.Sort(n.result.Vanished)
	return owed, err
}

// noteVanished lists an agreement as unexported for as long as it is owed a snapshot.
func (n *night) noteVanished(id string, last *shipped) {
	n.result.Vanished = append(n.result.Vanished, id)
	if !last.Settled && !n.options.Full {
		err := errors.New("it was shipped before, and the store no longer has it; put its rows back, or start a new chain")
		n.result.Refused = append(n.result.Refused, Refusal{AgreementID: id, Err: err, Table: "agreements"})
	}
}

// exported is the result of one agreement, before it is written.
type exported struct {
	id       string
	snapshot *export.Shipped
	settled  bool
	err      error
}

// exportAll exports agreements side by side, and writes them in order.
func (n *night) exportAll(ctx context.Context, owed []string) error {
	const together = 64 // in one transaction
	report := progress.Of(ctx)
	report(int64(len(owed)), 0)
	ctx = progress.With(ctx, func(int64, int64) {})
	err := parallel.Each(ctx, slices.Collect(slices.Chunk(owed, together)), func(ctx context.Context, ids []string) func() error {
		done, err := n.exportSome(ctx, ids)
		return func() error {
			for err == nil {
				report(0, int64(len(done)))
				if err = n.write(done); err != nil || len(done) == len(ids) {
					break
				}
				ids = ids[len(done):]
				done, err = n.exportSome(ctx, ids)
			}
			return err
		}
	})
	slices.SortFunc(n.result.Refused, func(a, b Refusal) int { return cmp.Compare(a.AgreementID, b.AgreementID) })
	return err
}

// exportSome exports the first few agreements: as many as may be held in memory. It is safe for concurrent use.
func (n *night) exportSome(ctx context.Context, ids []string) (done []exported, err error) {
	err = n.exporter.Together(ctx, func(r *export.Reading) error {
		var weight int64
		for _, id := range ids {
			next := n.export(ctx, r, id)
			_, isOwn := errors.AsType[*export.Refusal](next.err)
			if next.err != nil && !isOwn && !errors.Is(next.err, export.ErrOtherService) {
				return next.err
			}
			done = append(done, next)
			if next.err == nil {
				weight += next.snapshot.Members.Weight() + next.snapshot.Facts.Weight()
			}
			if weight >= 2*spool.Memory {
				break
			}
		}
		return nil
	})
	return done, err
}

func (n *night) export(ctx context.Context, r *export.Reading, id string) exported {
	var earlier *verifier.State
	if last := n.state.Agreements[id]; last != nil && !last.Settled {
		// The receiver has the base, so only that one's lines can be left unread.
		if cached := n.states.Load(n.order.Binding, wire.ID(id)); cached != nil && last.hasLogs(cached.Files()) {
			earlier = cached
		}
	}
	snapshot, err := r.Ship(ctx, id, n.order, earlier)
	if err != nil {
		return exported{id: id, err: err}
	}
	if !n.options.DryRun {
		n.states.Save(snapshot.Facts, earlier)
	}
	return exported{id: id, snapshot: snapshot, settled: snapshot.Facts.Settled()}
}

func (n *night) write(done []exported) error {
	for _, next := range done {
		refusal, isRefused := errors.AsType[*export.Refusal](next.err)
		switch {
		case isRefused:
			n.result.Refused = append(n.result.Refused, Refusal{next.id, refusal.Err, refusal.Table, refusal.Sequence})
			n.next.owe(next.id)
		case next.err != nil:
			n.result.OtherServices++
			n.next.Agreements[next.id] = &shipped{Mark: n.marks[next.id], Settled: true}
		default:
			if err := n.writeSnapshot(next); err != nil {
				return fmt.Errorf("cannot write the shipment in %s: %w", n.order.SpoolFolder, err)
			}
		}
	}
	return nil
}

func (n *night) writeSnapshot(next exported) error {
	facts, members := next.snapshot.Facts, next.snapshot.Members
	defer members.Close()
	snapshot := shipment.Snapshot{ID: *facts.Snapshot, Token: facts.ManifestToken, Manifest: facts.Manifest, Members: members}
	if last := n.sent[next.id]; last != nil && !last.isOtherService() {
		snapshot.BaseFiles = last.filesFor(facts.Manifest)
		if !n.options.Full {
			snapshot.Base = &last.Snapshot
		}
	}
	extends, err := n.writer.Add(snapshot)
	if !extends {
		n.result.Rewritten = append(n.result.Rewritten, next.id)
	}
	if clash := next.snapshot.Clash; clash != nil {
		n.result.Warnings[next.id] = clash.String()
	}
	n.next.Agreements[next.id] = newShipped(facts, n.marks[next.id], next.settled)
	return err
}
