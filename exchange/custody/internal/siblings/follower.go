package siblings

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Follower reads a custody folder's journal without taking a turn. Each call reads only what is new.
type Follower struct {
	dir       string
	journal   *journal.Journal
	inventory *inventory.Inventory
}

// Follow opens the journal in a custody folder.
func Follow(dir string, schedule journal.Schedule) (*Follower, error) {
	opened, err := journal.Follow(filepath.Join(dir, journal.File), schedule.Header())
	if err != nil {
		return nil, err
	}
	return &Follower{dir, opened, inventory.New(schedule)}, nil
}

// Close closes the journal.
func (f *Follower) Close() error { return f.journal.Close() }

// Pending counts the reports that wait in the journal.
func (f *Follower) Pending() (int, error) {
	err := f.journal.CatchUp(f.inventory.Apply)
	return f.inventory.Pending(), err
}

// BlockReasons returns what blocks new copies in the folder. While it has an owner, a write, a deletion or a memory
// copy looks uncertain from outside, so only a recorded doubt counts then.
func (f *Follower) BlockReasons(now wire.Time) ([]string, error) {
	lock := flock.New(filepath.Join(f.dir, journal.LockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	isFree, _ := lock.TryRLock()
	if err := f.journal.CatchUp(f.inventory.Apply); err != nil {
		return nil, err
	}
	reasons := f.inventory.BlockReasons(now, false)
	if !isFree && !f.inventory.HasRecordedDoubt() {
		reasons = slices.DeleteFunc(reasons, func(reason string) bool { return reason == inventory.UncertainCustody })
	}
	return reasons, nil
}
