package collect

import (
	"context"
	"errors"
	"fmt"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// Flush is [agent.Agreement.Flush] for every agreement of a workspace, for URLs that no later [Run] names. It goes on
// past a folder that does not verify or that the service refuses, and stops at an outage.
func Flush(ctx context.Context, dir string, client *agent.Client) (sent []agent.Acknowledgement, err error) {
	folders, err := workspace.Workspace(dir).Folders()
	errs := []error{err}
	for _, folder := range folders {
		agreement, err := client.Resume(ctx, folder)
		if errors.Is(err, agent.ErrNotAccepted) {
			continue
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		more, err := agreement.Flush(ctx)
		sent = append(sent, more...)
		if err != nil {
			errs = append(errs, fmt.Errorf("in %s: %w", folder, err))
		}
		if err != nil && !api.AboutAgreement(err) {
			break
		}
	}
	return sent, errors.Join(errs...)
}
