package authority

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

const refreshTimeLimit = 5 * time.Minute

// Refresh is [History] for a trust file. Its warnings and its error are ready to show, and a
// rollback or a fork is a fault.
func Refresh(
	ctx context.Context, client *http.Client, origin wire.Origin, pinned []*wire.Revision,
) (revisions []*wire.Revision, warnings []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeLimit)
	defer cancel()
	revisions, gap, err := History(ctx, client, origin, rules.NewChain(pinned))
	if errors.Is(err, ErrRollback) || errors.Is(err, ErrFork) {
		return nil, nil, wire.WithHint("the trust file is unchanged; ask the origin why it serves another history. "+
			"If you pinned a file by hand, note that re-saving it changes its digest",
			wire.Faultf(wire.UntrustedAuthority, "%s: %v", origin, err))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot fetch the authority of %s, so nothing was pinned for it: %w", origin, err)
	}
	if gap != nil {
		warnings = append(warnings, fmt.Sprintf(
			"older revisions of %s could not be fetched, so a bundle that cites one may not verify: %v", origin, gap))
	}
	if current := revisions[len(revisions)-1].Body; current.ExpiresAt.Std().Before(time.Now()) {
		warnings = append(warnings, fmt.Sprintf(
			"the current authority of %s expired at %s, so it covers nothing signed since", origin, current.ExpiresAt))
	}
	return revisions, warnings, nil
}
