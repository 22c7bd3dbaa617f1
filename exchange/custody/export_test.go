package custody

import (
	"context"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// Stepwise is RunWorkspace for a clock that a test moves. Each call of poll is one of its polls, and returns once the
// work is done.
func (k Keeper) Stepwise(dir string) (poll func(context.Context)) {
	k.Options.poll, k.Options.pauseClock = time.Nanosecond, k.Options.Clock
	s, prepare := k.scheduleWorkspace(workspace.Workspace(dir))
	return func(ctx context.Context) {
		prepare()
		s.assign(ctx)
		s.wait()
	}
}
