package custody

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

const (
	// A keeper looks whether what it lacked is back once in reopenPolls polls.
	reopenPolls    = 8
	reopenInterval = reopenPolls * pollInterval
	// rescanInterval bounds how long a change in a workspace that was not announced goes unseen.
	rescanInterval = 15 * time.Second
)

// Run ticks and publishes until ctx is done, and then returns nil. It releases a copy about two seconds before its
// deadline, and no copy is made in those last two seconds. If many or large ones are due together it begins earlier,
// and goes no faster than their ends are acknowledged unless the deadline requires it. It logs and outlives an outage
// or a failure with one copy. It returns an error only if the executor is closed or its journal cannot be read, and
// nothing deletes the copies then; [Keeper.Run] goes on.
func (e *Executor) Run(ctx context.Context) error {
	e.running.Add(1)
	defer e.running.Add(-1)
	defer workspace.MarkWatched(e.agreementDir)()
	s := newScheduler(Keeper{Options: e.options})
	s.add(Place{e.agreementDir, e.folder.dir}, e.options.Log)
	s.resident.Store(e)
	return s.run(ctx, e.failed)
}

// Run is [Executor.Run] for as long as ctx lasts. It opens the folder again when the client changes or the executor
// need no longer be degraded, and sweeps the folder while it cannot be opened.
func (k Keeper) Run(ctx context.Context, place Place) {
	defer workspace.MarkWatched(place.Agreement)()
	s := newScheduler(k)
	f := s.add(place, s.Options.Log)
	closeResident := func() {
		if e := s.resident.Swap(nil); e != nil {
			e.Close()
		}
	}
	defer closeResident()
	var openedWith *agent.Client
	var checkedAt time.Time
	s.run(ctx, func() error {
		e := s.resident.Load()
		hasFailed := e != nil && e.failed() != nil
		if !hasFailed && time.Since(checkedAt) < reopenPolls*s.Options.poll {
			return nil
		}
		checkedAt = time.Now()
		client, _ := k.Client()
		canSignAgain := e != nil && e.reporter == nil && reporterFor(place, client, e.inventory.Schedule) != nil
		if e != nil && !hasFailed && !canSignAgain && client == openedWith {
			return nil
		}
		closeResident()
		openedWith = client
		switch e, err := s.Open(place); {
		case err == nil:
			s.logDegraded(f, e.DegradedCause())
			s.resident.Store(e)
		case errors.Is(err, ErrBusy):
			s.logDegraded(f, err)
			checkedAt = time.Time{}
		default:
			s.visitRefused(f, err, nothing)
		}
		return nil
	})
}

// RunWorkspace is [Keeper.Run] for every agreement in a workspace, new ones included. It remembers only when each
// folder next needs work, and opens it then. Deleting, signing and sending have workers of their own, so none waits for
// another. It always takes turns. A new or empty folder is made a workspace.
//
// It deletes a copy early by as long as the deadline for reports, but by no more than a twentieth of the copy's time. A
// stop that is shorter than that makes no copy overdue.
func (k Keeper) RunWorkspace(ctx context.Context, dir string) error {
	space, err := workspace.Create(dir)
	if err != nil {
		return err
	}
	defer workspace.MarkWatched(dir)()
	s, prepare := k.scheduleWorkspace(space)
	return s.run(ctx, prepare)
}

// scheduleWorkspace returns a workspace's scheduler, and the function that tells it of changes.
func (k Keeper) scheduleWorkspace(space workspace.Workspace) (s *scheduler, prepare func() error) {
	// A folder that is busy is tried again, and must not hold a worker meanwhile.
	k.Options.TakeTurns, k.Options.MustExist = time.Second, true
	s, changes := newScheduler(k), space.Changes()
	var listedAt time.Time
	var announced []string
	return s, func() error {
		// A folder is left to its own process for one poll, so that it is mostly read once, when that has finished.
		folders := announced
		announced = changes.Next()
		if time.Since(listedAt) >= rescanInterval {
			all, err := space.Folders()
			if err != nil {
				s.Options.Log.Error("cannot list the workspace", "error", err)
			}
			folders, listedAt = append(folders, all...), time.Now()
		}
		slices.Sort(folders)
		for _, folder := range slices.Compact(folders) {
			s.notice(Place{Agreement: folder})
		}
		return nil
	}
}
