package archive

import (
	"context"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/query"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// The questions in this file take nil roots to pin nothing and refuse nothing. After
// damage they give what they can, and return the error too. One that calls a function
// stops at its error.

// Summary returns a row for each agreement that the filter lets through, and their totals.
func (a *Archive) Summary(ctx context.Context, roots *trust.Roots, filter types.Filter) (*types.Summary, error) {
	return query.Summary(a.ask(ctx, roots), filter)
}

// Groups sums the agreements by one or more dimensions.
func (a *Archive) Groups(
	ctx context.Context, roots *trust.Roots, filter types.Filter, by ...types.Dimension,
) (*types.Grouped, error) {
	for _, dimension := range by {
		if !slices.Contains(types.Dimensions(), dimension) {
			return nil, fmt.Errorf("archive: there is no dimension %q", dimension)
		}
	}
	return query.Groups(a.ask(ctx, roots), filter, by...)
}

// EachCopy calls each for every copy, an agreement at a time and by event id. It returns
// the total that [Archive.Groups] would.
func (a *Archive) EachCopy(
	ctx context.Context, roots *trust.Roots, filter types.Filter, each func(types.ReportedCopy) error,
) (types.Group, types.Coverage, error) {
	return query.EachCopy(a.ask(ctx, roots), filter, each)
}

// EachSnapshot calls each for every snapshot, by agreement and then oldest first.
func (a *Archive) EachSnapshot(
	ctx context.Context, roots *trust.Roots, filter types.Filter, each func(types.Listed) error,
) (types.Coverage, error) {
	return query.EachSnapshot(a.ask(ctx, roots), filter, each)
}

// Conflicts calls each for every agreement that has any. It does not look at trust.
func (a *Archive) Conflicts(
	ctx context.Context, filter types.Filter, each func(types.Conflicts) error,
) (types.Coverage, error) {
	return query.Conflicts(a.ask(ctx, nil), filter, each)
}

// Changes calls each for every change, an agreement at a time. It looks at every new
// snapshot, not only the newest, and a finding that has grown is not new. It marks those
// whose case the decisions close.
func (a *Archive) Changes(
	ctx context.Context, roots *trust.Roots, filter types.Filter, since types.Since, each func(types.Change) error,
	decisions ...types.Decision,
) (types.Changed, error) {
	return query.Changes(a.ask(ctx, roots, decisions...), filter, since, a.decided(decisions), each)
}

// Current finds the snapshot by which an agreement counts. Pass its id to [Archive.Evidence]
// for the figures. It is an error if several services have used the agreement's id, or if
// the archive shows damage, which could hide a newer snapshot.
func (a *Archive) Current(ctx context.Context, roots *trust.Roots, agreementID string) (*types.Current, error) {
	return a.CurrentOf(ctx, roots, types.Service{}, agreementID)
}

// CurrentOf is [Archive.Current] among the agreements of an origin, a service id, or both.
func (a *Archive) CurrentOf(
	ctx context.Context, roots *trust.Roots, of types.Service, agreementID string,
) (*types.Current, error) {
	filter := types.Filter{Origin: of.Origin, ServiceID: of.ServiceID, AgreementID: agreementID}
	return query.FindCurrent(a.ask(ctx, roots), a.backend.Name(), filter)
}

// Services lists those that have an agreement in the archive, in order.
func (a *Archive) Services(ctx context.Context) ([]types.Service, error) {
	return query.Services(a.ask(ctx, nil))
}
