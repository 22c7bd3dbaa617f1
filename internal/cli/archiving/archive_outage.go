package archiving

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// declareOutage reads no archive, since the late reports may not have been imported yet.
func declareOutage(c *cmdutil.Call) ([]types.Decision, error) {
	if c.Args().Present() {
		return nil, c.UsageError("an outage takes no CASE: it is of a service, and covers all its reports that were then due")
	}
	others := []string{"agreement", "principal", "client", "resource", "verdict", "kind", "all", "max-age", "kept"}
	for _, flag := range others {
		if c.IsSet(flag) {
			return nil, c.UsageError("--%s does not go with an outage, which is of a whole service", flag)
		}
	}
	if err := c.Require("service", "from", "to"); err != nil {
		return nil, err
	}
	filter, err := inputs.ReadFilter(c)
	if err != nil {
		return nil, err
	}
	roots, err := c.Roots()
	if err != nil {
		return nil, err
	}
	origins := originsAppointing(roots, filter)
	switch {
	case len(origins) == 0:
		return nil, fmt.Errorf("the trust file has no such service as %q; `trust list` shows them", filter.ServiceID)
	case len(origins) > 1:
		return nil, c.UsageError("%s each have a service %q; choose with --origin",
			strings.Join(origins, " and "), filter.ServiceID)
	}
	to := filter.Before.Add(-time.Second)
	if wire.InFuture(to) {
		c.Warn("warning: the outage ends in the future, so no report that is due by %s will raise an alarm for being late",
			to.Format(time.RFC3339))
	}
	return []types.Decision{{Origin: origins[0], ServiceID: filter.ServiceID, From: filter.From, To: to}}, nil
}

// originsAppointing returns those that a filter names, and that have its service in a pinned revision.
func originsAppointing(roots *trust.Roots, filter types.Filter) (origins []string) {
	appoints := func(revision trust.Revision) bool {
		return slices.ContainsFunc(revision.Services, func(s trust.Service) bool { return s.ServiceID == filter.ServiceID })
	}
	for _, pinned := range roots.List().Origins {
		isNamed := filter.Origin == "" || address.Same(wire.Origin(filter.Origin), wire.Origin(pinned.Origin))
		if isNamed && slices.ContainsFunc(pinned.Authority, appoints) {
			origins = append(origins, pinned.Origin)
		}
	}
	return origins
}
