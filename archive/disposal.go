package archive

import (
	"context"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/cases"
	"github.com/odexaevidence/odexa-evidence/internal/archive/disposal"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// WithDecisions returns the same archive, under decisions that every call uses unless it is given its own.
// An archive that has left evidence behind needs them: a hole that no [types.Discard] lists is damage.
// Close only one of the two.
func (a *Archive) WithDecisions(decisions []types.Decision) *Archive {
	decided := *a
	decided.decisions = decisions
	return &decided
}

// Disposals says of each agreement that the filter lets through whether it may be discarded. Its dates go by
// the receipt. Of the options it uses Decisions, MaxAge and Kept, to find open cases. [types.Disposal.Decide]
// makes the decision, and [Archive.Copy] carries it out. After damage there is no result.
func (a *Archive) Disposals(
	ctx context.Context, roots *trust.Roots, filter types.Filter, options types.CaseOptions,
) ([]types.Disposal, types.Coverage, error) {
	options.Decisions = a.decided(options.Decisions)
	return disposal.Find(func() *query.Query { return a.ask(ctx, roots, options.Decisions...) }, filter, options)
}

func (a *Archive) decided(own []types.Decision) []types.Decision {
	if len(own) > 0 {
		return own
	}
	return a.decisions
}

func (a *Archive) ask(ctx context.Context, roots *trust.Roots, own ...types.Decision) *query.Query {
	return query.Start(ctx, a.backend, roots, a.decided(own)...)
}

// uncovered returns the fault of any holes that no decision covers.
func (a *Archive) uncovered(rows storage.Reader) (wire.Faults, error) {
	known, err := cases.NewBook(a.decisions)
	if err != nil {
		return nil, err
	}
	holes, err := known.Holes(rows)
	return holes.Damage, err
}

// explainHole says why a snapshot cannot be had.
func (a *Archive) explainHole(id wire.Digest) error {
	known, err := cases.NewBook(a.decisions)
	if err != nil {
		return err
	}
	if d := known.DiscardOf(id); d != nil {
		return fmt.Errorf("snapshot %s was discarded by %s, so the archive has only its link", id, wire.Quote(d.By))
	}
	return cases.Uncovered(id, 1)
}
