package custody

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/inventory"
	"github.com/odexaevidence/odexa-evidence/exchange/custody/internal/pool"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

const (
	// pollInterval is how often the scheduler looks at the clock. It does not sleep until a deadline, because the clock
	// can jump and other processes can add copies.
	pollInterval  = pool.Interval
	foldersAtOnce = 4
	// The longest pauses before a failed delete command is run again, and before a workspace's folder sends again.
	maxCommandPause = 10 * time.Second
	maxSendPause    = 30 * time.Second
	// maxVisitTime bounds what one slow visit counts for, so that a single stall deletes nothing long before its time.
	maxVisitTime = time.Second
)

// scheduler decides when each folder needs work, and hands that to a pool of workers for each kind of job. It is behind
// [Executor.Run], [Keeper.Run] and [Keeper.RunWorkspace]. visit.go has the jobs.
type scheduler struct {
	Keeper
	// resident is an executor that stays open, for a scheduler with one folder. Without it each job opens its folder.
	resident atomic.Pointer[Executor]

	scanning, removing, signing, sending, draining pool.Pool[*folderState]
	commanding                                     pool.Pool[wire.ID]
	checking                                       pool.Pool[*agent.Client]
	// readings numbers the readings of due times, which several workers may make at once.
	readings atomic.Int64

	mu      sync.Mutex
	folders map[Place]*folderState
	// These are derived from the folders' due times, again whenever changed is set.
	changed                bool
	copies                 []*inventory.Copy // by deadline
	owners                 map[wire.ID]*folderState
	toScan, toSign, toSend []*folderState
	// toDrain has the folders whose outbox needs a look.
	toDrain []*folderState
	// visitTime is a moving average of how long it takes to open a folder and do one thing in it.
	visitTime time.Duration
	// client is the one that the outboxes were last looked at with.
	client *agent.Client
	// latest is the latest deadline for which removal is under way.
	latest wire.Time
	// noClient is the last thing logged about the lack of a client.
	noClient string
}

func newScheduler(k Keeper) *scheduler {
	k.Options = k.Options.withDefaults()
	s := &scheduler{Keeper: k, folders: map[Place]*folderState{}}
	folderPool := func(size int, work func(context.Context, *folderState) error, failure string) pool.Pool[*folderState] {
		onError := func(f *folderState, err error) { f.log.Error(failure, "error", err) }
		return pool.Pool[*folderState]{Size: size, Work: work, OnError: onError, Now: k.Options.pauseClock}
	}
	s.scanning = folderPool(2, s.scan, "cannot read the folder")
	s.removing = folderPool(foldersAtOnce, s.remove, "cannot tick")
	s.signing = folderPool(2, s.sign, "cannot sign")
	s.sending = folderPool(2*foldersAtOnce, s.send, "cannot publish")
	s.sending.TimeLeft = func(f *folderState) time.Duration { return s.timeLeft(f.due.sendBy) }
	s.draining = folderPool(foldersAtOnce, s.drain, "cannot publish")
	s.draining.TimeLeft = func(f *folderState) time.Duration { return s.timeLeft(f.outbox.due) }
	s.commanding = pool.Pool[wire.ID]{Size: commandsAtOnce, Work: s.command,
		OnError: func(_ wire.ID, err error) { k.Options.Log.Error("cannot delete", "error", err) }}
	s.checking = pool.Pool[*agent.Client]{Size: 1, Work: s.checkClock,
		OnError: func(_ *agent.Client, err error) { k.Options.Log.Error("cannot check the clock", "error", err) }}
	return s
}

// run calls prepare and then assigns the work that is due, at every poll, until ctx ends or prepare fails.
func (s *scheduler) run(ctx context.Context, prepare func() error) error {
	ctx, stop := context.WithCancel(ctx)
	defer s.wait()
	defer stop()
	for ctx.Err() == nil {
		if err := prepare(); err != nil {
			return err
		}
		s.assign(ctx)
		api.Sleep(ctx, s.Options.poll)
	}
	return nil
}

// wait returns once every worker has stopped.
func (s *scheduler) wait() {
	for _, workers := range []interface{ Wait() }{
		&s.scanning, &s.removing, &s.signing, &s.sending, &s.draining, &s.commanding, &s.checking,
	} {
		workers.Wait()
	}
}

// add begins to serve a folder. The caller holds the lock, or has not begun to run.
func (s *scheduler) add(place Place, log *slog.Logger) *folderState {
	s.folders[place], s.changed = &folderState{place: place, log: log, stale: true}, true
	return s.folders[place]
}

// notice has a workspace's folder scanned if its journal is not as it was last read, and drained if it is new or
// anything waits in its outbox.
func (s *scheduler) notice(place Place) {
	version := versionOf(place)
	waiting, _ := agent.Outbox(place.Agreement) // the first drain meets any error
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.folders[place]
	isNew := f == nil
	if isNew {
		f = s.add(place, s.Options.Log.With("folder", place.Agreement))
		f.stale = place.Exists()
		s.lookAtOutbox(f)
	} else if f.due.version != version {
		f.stale, s.changed = true, true
	}
	if len(waiting) > 0 {
		f.outbox.due, f.outbox.isFresh = firstDue(waiting), !f.outbox.isListed || isNew
		s.lookAtOutbox(f)
	}
}

// lookAtOutbox has a folder drained. The caller holds the lock.
func (s *scheduler) lookAtOutbox(f *folderState) {
	f.outbox.looks++
	if !f.outbox.isListed {
		f.outbox.isListed, s.toDrain = true, append(s.toDrain, f)
	}
}

// adopt takes up a client that is new. Its credential may follow a restore, so each agreement is looked at again. The
// caller holds the lock.
func (s *scheduler) adopt(client *agent.Client) {
	if client == s.client {
		return
	}
	s.client = client
	s.sending.Forgive()
	s.draining.Forgive()
	for _, f := range s.folders {
		s.lookAtOutbox(f)
	}
}

// timeVisit takes the length of a visit into the average, which rises faster than it falls.
func (s *scheduler) timeVisit(began time.Time) {
	took := min(time.Since(began), maxVisitTime)
	s.mu.Lock()
	defer s.mu.Unlock()
	if took > s.visitTime {
		s.visitTime += (took - s.visitTime) / 8
	} else {
		s.visitTime += (took - s.visitTime) / 32
	}
}

// derive rebuilds the queues from the folders' due times.
func (s *scheduler) derive() {
	s.changed, s.owners = false, map[wire.ID]*folderState{}
	s.copies, s.toSign, s.toSend, s.toScan = nil, nil, nil, nil
	for _, f := range s.folders {
		s.copies = append(s.copies, f.due.copies...)
		for _, c := range f.due.copies {
			s.owners[c.ID] = f
		}
		if f.stale {
			s.toScan = append(s.toScan, f)
		}
		if f.due.signAt != 0 {
			s.toSign = append(s.toSign, f)
		}
		if f.due.sendAt != 0 {
			s.toSend = append(s.toSend, f)
		}
	}
	slices.SortFunc(s.copies, inventory.ByDeadline)
	slices.SortFunc(s.toSign, func(a, b *folderState) int { return cmp.Compare(a.due.signAt, b.due.signAt) })
	slices.SortFunc(s.toSend, func(a, b *folderState) int { return cmp.Compare(a.due.sendAt, b.due.sendAt) })
}

// assign gives each pool the work that is due. A resident executor is cheap to ask and paces itself, so it is always
// due. Other folders are paced together in the same way: work that is not urgent is put off while reports pile up.
// A copy is allowed at least as long as a visit has lately taken, though several are served at once, so on a busy
// machine deleting begins earlier.
func (s *scheduler) assign(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed {
		s.derive()
	}
	now, second := s.Options.clock.deletionTime(s.copies), wire.TimeOf(s.Options.clock.now())
	s.commanding.Assign(ctx, commandsDue(s.copies, now), maxCommandPause)
	if e := s.resident.Load(); e != nil {
		s.latest = 0
		only := slices.Collect(maps.Values(s.folders))
		s.removing.Assign(ctx, only, pollInterval)
		s.sending.Assign(ctx, only, e.sendTimeout())
		s.draining.Assign(ctx, only, e.sendTimeout())
		return
	}
	perCopy, signBy := copyAllowance, second
	if s.sending.Backlog(s.toSend) >= outboxWindow*foldersAtOnce {
		perCopy, signBy = copyAllowance/2, second.Add(-checkpointDelay)
	}
	s.latest = cutoff(s.copies, now, max(perCopy, s.visitTime))
	var toRemove []*folderState
	for _, c := range takeWhile(s.copies, func(c *inventory.Copy) bool { return c.Deadline <= s.latest }) {
		if c.Elsewhere == nil {
			toRemove = append(toRemove, s.owners[c.ID])
		}
	}
	s.scanning.Assign(ctx, s.toScan, reopenInterval)
	s.removing.Assign(ctx, toRemove, reopenInterval)
	client, err := s.Client()
	if err != nil {
		if err.Error() != s.noClient {
			s.noClient = err.Error()
			s.Options.Log.Error("custody is hindered", "error", errors.Join(err, ErrUnsigned))
		}
		return
	}
	s.noClient = ""
	s.adopt(client)
	s.checking.Assign(ctx, []*agent.Client{client}, reopenInterval)
	toSign := takeWhile(s.toSign, func(f *folderState) bool { return f.due.signAt <= signBy })
	toSend := takeWhile(s.toSend, func(f *folderState) bool { return f.due.sendAt <= second })
	s.signing.Assign(ctx, toSign, 2*reopenInterval)
	s.sending.Assign(ctx, toSend, maxSendPause)
	s.toDrain = slices.DeleteFunc(s.toDrain, func(f *folderState) bool {
		f.outbox.isListed = f.outbox.looks > f.outbox.settled
		return !f.outbox.isListed
	})
	slices.SortStableFunc(s.toDrain, func(a, b *folderState) int { return byUrgency(a.outbox.due, b.outbox.due) })
	toDrain := slices.DeleteFunc(slices.Clone(s.toDrain), func(f *folderState) bool {
		isFresh := f.outbox.isFresh
		f.outbox.isFresh = false
		return isFresh
	})
	s.draining.Assign(ctx, toDrain, maxSendPause)
}

// byUrgency puts the nearest deadline first, and a zero one last: the look at every agreement that a new credential
// brings must not hold up a report.
func byUrgency(a, b time.Time) int {
	if a.IsZero() || b.IsZero() {
		return b.Compare(a)
	}
	return a.Compare(b)
}

// takeWhile returns the longest start of a list whose items are all due.
func takeWhile[T any](sorted []T, isDue func(T) bool) []T {
	return sorted[:sort.Search(len(sorted), func(i int) bool { return !isDue(sorted[i]) })]
}
