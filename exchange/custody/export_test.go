package custody

import (
	"context"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// Stepwise is RunWorkspace for a clock that a test moves. Each call of poll is one of its polls, and returns once the
// work is done, with the moments at which it means to delete a copy, or to send a report that is dated ahead.
func (k Keeper) Stepwise(dir string) (poll func(context.Context) []time.Time) {
	k.Options.poll, k.Options.pauseClock = time.Nanosecond, k.Options.Clock
	s, prepare := k.scheduleWorkspace(workspace.Workspace(dir))
	return func(ctx context.Context) (due []time.Time) {
		prepare()
		prepare() // an announced folder is left alone for one poll
		s.assign(ctx)
		s.wait()
		for _, c := range s.copies {
			due = append(due, c.Deadline.Std().Add(-wakeAllowance))
		}
		// An end in its checkpoint's second is dated in the next.
		for _, f := range s.folders {
			if at := f.due.sendAt.Std(); at.After(k.Options.Clock()) {
				due = append(due, at)
			}
		}
		return due
	}
}
