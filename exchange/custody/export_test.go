package custody

import (
	"context"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// Stepwise is RunWorkspace for a clock that a test moves. Each call of poll is one of its polls, and returns once the
// work is done, with the moments at which it means to delete the copies that it knows of.
func (k Keeper) Stepwise(dir string) (poll func(context.Context) []time.Time) {
	k.Options.poll, k.Options.pauseClock = time.Nanosecond, k.Options.Clock
	s, prepare := k.scheduleWorkspace(workspace.Workspace(dir))
	return func(ctx context.Context) (deletions []time.Time) {
		prepare()
		s.assign(ctx)
		s.wait()
		for _, c := range s.copies {
			deletions = append(deletions, c.Deadline.Std().Add(-wakeAllowance))
		}
		return deletions
	}
}
