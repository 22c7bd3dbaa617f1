package files

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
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

// LockReplaced is [Lock] for a file that [Write] replaces, by whatever symbolic link it is
// reached. The file need not exist yet. Close the lock to release it.
func LockReplaced(ctx context.Context, path, what string) (*flock.Flock, error) {
	target, err := Resolve(path)
	if err != nil {
		return nil, err
	}
	// The file itself is replaced, so its folder carries the lock.
	lock := flock.New(filepath.Dir(target), flock.SetFlag(os.O_RDONLY))
	if runtime.GOOS == "windows" {
		lock = flock.New(target + ".lock")
	}
	return lock, Lock(ctx, lock, what)
}
