package custody

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/journal"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/siblings"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// Place names the folders of one custody.
type Place struct {
	Agreement string
	Custody   string // Agreement/custody if empty
}

// Dir is the custody folder.
func (p Place) Dir() string { return cmp.Or(p.Custody, workspace.CustodyDir(p.Agreement)) }

// Exists reports whether there is a custody folder, in whatever state.
func (p Place) Exists() bool { return isCustodyFolder(p.Dir()) }

// HasUnsent reports whether reports may wait in the folder's journal. It takes no turn, and verifies nothing.
func (p Place) HasUnsent() bool {
	if !p.Exists() {
		return false
	}
	schedule, err := journal.FindSchedule(p.Dir(), p.Agreement)
	if err != nil {
		return true
	}
	follower, err := siblings.Follow(p.Dir(), schedule)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer follower.Close()
	pending, err := follower.Pending()
	return err != nil || pending > 0
}

// Keeper deletes copies in time, whatever has become of the agent's key, the agreement's folder or the journal. It
// reports as much as is left possible.
type Keeper struct {
	// Client returns the agent, or why there is none just now. It is called often and from several goroutines, and
	// returns the same value until that changes.
	Client  func() (*agent.Client, error)
	Options Options
}

// Open is the package's [Open] if the agreement verifies. Otherwise it returns an executor that can only end the copies
// that exist: see [Executor.DegradedCause]. If that fails too, with another error than [ErrBusy], [Keeper.Sweep] is
// left.
func (k Keeper) Open(place Place) (e *Executor, err error) {
	var agreement *agent.Agreement
	client, err := k.Client()
	if err == nil {
		agreement, err = client.Open(place.Agreement)
	}
	if err == nil {
		e, err = Open(place.Dir(), agreement, k.Options)
	}
	if err == nil || errors.Is(err, ErrBusy) || !place.Exists() {
		return e, err
	}
	return k.openDegraded(place, client, err)
}

// openDegraded opens an executor that only ends copies. It reports through client, which may be nil, if the records
// allow it.
func (k Keeper) openDegraded(place Place, client *agent.Client, degradedCause error) (*Executor, error) {
	found, err := journal.FindSchedule(place.Dir(), place.Agreement)
	if err != nil {
		return nil, err
	}
	e := newExecutor(found, k.Options)
	e.degradedCause, e.options.MustExist = degradedCause, true
	e.reporter = reporterFor(place, client, found)
	if err := e.takeOver(place); err != nil {
		return nil, err
	}
	return e, nil
}

// reporterFor returns a reporter for the very agreement of the schedule, or nil if client cannot sign for it.
func reporterFor(place Place, client *agent.Client, kept journal.Schedule) agent.Reporter {
	if client == nil {
		return nil
	}
	agreed, err := journal.AgreedSchedule(place.Agreement)
	if err != nil || agreed.Header() != kept.Header() {
		return nil
	}
	reporter, err := client.Reporter(place.Agreement)
	if err != nil {
		return nil
	}
	return reporter
}

// DegradedCause says why the executor makes and reads no copy, and what else it cannot do. It is nil unless the
// executor came from [Keeper.Open]. If nothing can be signed, it matches [ErrUnsigned].
func (e *Executor) DegradedCause() error {
	// The cause is only quoted: it is no verdict on whatever the caller does next.
	switch {
	case e.degradedCause == nil:
		return nil
	case e.reporter == nil:
		return fmt.Errorf("%v. Copies are still deleted, but %w until this is put right: "+
			"ends wait, and a day's checkpoint may be missed", e.degradedCause, ErrUnsigned)
	}
	return fmt.Errorf(
		"%v. Copies are still deleted and reported, as far as the service takes reports, but none is made or read",
		e.degradedCause)
}
