package files

import (
	"context"
	"time"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/progress"
)

// Lock waits for a file lock until ctx ends, and has a long wait told. What
// names the thing that the lock guards, such as "the trust file trust.json". A
// free lock is taken even after that end, so that work which is done can be recorded.
func Lock(ctx context.Context, lock *flock.Flock, what string) error {
	if held, err := lock.TryLock(); held || err != nil {
		return err
	}
	defer progress.Waiting(ctx, what)()
	const retryAfter = 5 * time.Millisecond
	_, err := lock.TryLockContext(ctx, retryAfter)
	return err
}
