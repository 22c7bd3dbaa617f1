package ingest

import (
	"cmp"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// markDecided says whether decisions close the cases of a shipment's broken chain and outstanding agreements.
func (u *unpacking) markDecided() error {
	if u.known == nil {
		return nil
	}
	statement, result := u.statement.Body, u.result
	chain := cases.ID(storage.AgreementOf(statement.Binding, ""), cases.BrokenChain(result.MissingSequence))
	result.BreakKnown = !u.known.Standing(chain, types.Extent{Since: u.held.index.BrokenAt(statement)}).IsOpen()
	for _, id := range result.Outstanding {
		agreement := storage.AgreementOf(statement.Binding, wire.ID(id))
		newest, err := history.NewestOf(u.held.rows, agreement)
		if err != nil {
			return err
		}
		since, err := u.held.index.OutstandingSince(agreement, cmp.Or(newest, new(storage.Summary)).SnapshotAt)
		extent := types.Extent{Since: cmp.Or(since, statement.ShippedAt).Std()}
		if err != nil || !u.known.Closes(agreement, types.OutstandingKind, extent) {
			return err
		}
	}
	result.OutstandingKnown = len(result.Outstanding) > 0
	return nil
}
