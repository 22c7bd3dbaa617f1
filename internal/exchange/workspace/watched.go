package workspace

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// watchFile is locked, in shared mode, by each `custody run` that serves a workspace or one of its agreements. The lock dies with
// its process.
const watchFile = "run.lock"

// MarkWatched shows that dir has a run, until release is called. That only spares a warning, so it cannot fail.
func MarkWatched(dir string) (release func()) {
	if _, inWorkspace := Of(dir); !inWorkspace && !Is(dir) {
		return func() {}
	}
	// IsWatched holds the lock for a moment.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	lock := flock.New(filepath.Join(dir, watchFile), flock.SetPermissions(0o600))
	lock.TryRLockContext(ctx, 5*time.Millisecond)
	return func() { lock.Close() }
}

// IsWatched reports whether a workspace, or one of its agreements, is marked by a process that is running.
func IsWatched(dir string) bool {
	lock := flock.New(filepath.Join(dir, watchFile), flock.SetFlag(os.O_RDWR))
	defer lock.Close()
	isFree, err := lock.TryLock()
	return err == nil && !isFree
}
