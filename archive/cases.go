package archive

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/decisions"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Cases lists what is wrong under roots, and where the decisions leave each case. It takes
// nil roots as the other questions do. After damage it gives what it can, with the error.
func (a *Archive) Cases(
	ctx context.Context, roots *trust.Roots, filter types.Filter, options types.CaseOptions,
) (*types.Cases, error) {
	options.Decisions = a.decided(options.Decisions)
	return query.Cases(a.ask(ctx, roots, options.Decisions...), filter, options)
}

// ReadDecisions reads a file of decisions, the one that the commands' --known names.
func ReadDecisions(path string) ([]types.Decision, error) { return decisions.Read(path) }

// AppendDecisions adds a line for each to such a file, which it creates if need be. It adds all or
// none. [types.Case.Decide] makes a decision on a case.
func AppendDecisions(ctx context.Context, path string, all ...types.Decision) error {
	return decisions.Append(ctx, path, all)
}
