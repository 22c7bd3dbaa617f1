package custody

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

const (
	// rescanInterval bounds how long a change that was not announced goes unseen.
	rescanInterval = 15 * time.Second
	foldersAtOnce  = 4
)

// Places lists the custody folders of a workspace, as package collect makes one.
func Places(dir string) ([]Place, error) {
	folders, err := workspace.Workspace(dir).Folders()
	return placesAmong(folders), err
}

// Find lists the custody folders that a workspace has for one URL, newest first.
// The URL may be spelt in any way that package collect takes.
func Find(dir, url string) ([]Place, error) {
	space := workspace.Workspace(dir)
	origin, err := space.Origin()
	if err != nil {
		return nil, err
	}
	resource, err := workspace.Spell(origin, url)
	if err != nil {
		return nil, err
	}
	places := placesAmong(space.FoldersOf(resource))
	slices.Reverse(places)
	return places, nil
}

func placesAmong(folders []string) (places []Place) {
	for _, folder := range folders {
		if place := (Place{Agreement: folder}); place.Exists() {
			places = append(places, place)
		}
	}
	return places
}

// ReadURL is [Executor.Read] for the newest active copy of a URL in a workspace.
func (k Keeper) ReadURL(dir, url string) (Copy, []byte, error) {
	places, err := Find(dir, url)
	if err != nil {
		return Copy{}, nil, err
	}
	for _, place := range places {
		newest, content, err := k.readNewest(place)
		if err != nil || newest.ID != "" {
			return newest, content, err
		}
	}
	return Copy{}, nil, fmt.Errorf("%s holds no copy of %s: it was never collected, lives elsewhere, or has been deleted", dir, wire.Quote(url))
}

func (k Keeper) readNewest(place Place) (Copy, []byte, error) {
	e, err := k.Open(place)
	if err != nil {
		return Copy{}, nil, err
	}
	defer e.Close()
	status, err := e.Status()
	newest, found := status.Newest()
	if !found {
		return Copy{}, nil, err
	}
	content, err := e.Read(newest.ID)
	return newest, content, err
}

// RunWorkspace is [Keeper.Run] for every agreement in a workspace, new ones
// included. It remembers only when each folder next needs work, and opens it then.
// Deleting, signing and sending have workers of their own, so none waits for another.
// It always takes turns. A new or empty folder is made a workspace.
func (k Keeper) RunWorkspace(ctx context.Context, dir string) error {
	space, err := workspace.Create(dir)
	if err != nil {
		return err
	}
	k.Options = k.Options.withDefaults()
	// A folder that is busy is tried again, and must not hold a worker meanwhile.
	k.Options.TakeTurns, k.Options.MustExist = time.Second, true
	s := newScheduler(k)
	defer s.wait()
	changes := space.Changes()
	var scanned time.Time
	for {
		folders := changes.Next()
		if time.Since(scanned) >= rescanInterval {
			all, err := space.Folders()
			if err != nil {
				k.Options.Log.Error("cannot list the workspace", "error", err)
			}
			folders, scanned = append(folders, all...), time.Now()
		}
		for _, folder := range folders {
			s.notice(folder)
		}
		s.assign(ctx)
		if api.Sleep(ctx, pollInterval) != nil {
			return nil
		}
	}
}

// scheduler shares out the work of a workspace.
type scheduler struct {
	Keeper
	scanning, removing, signing, sending workerPool[*folderState]
	commanding                           workerPool[wire.ID]
	checking                             workerPool[*agent.Client]
	// readings orders the agendas, which several workers may read at once.
	readings atomic.Int64

	mu      sync.Mutex
	folders map[string]*folderState
	// The rest is derived from the charges' agendas, again whenever changed is set.
	changed bool
	copies  []*copyState // by deadline
	owners  map[wire.ID]*folderState
	toSign  []*folderState // by signAt
	toSend  []*folderState
	toScan  []*folderState
	// latest is the latest deadline for which removal is under way.
	latest wire.Time
	// unsigned is the last thing logged about the lack of a client.
	unsigned string
}

func newScheduler(k Keeper) *scheduler {
	s := &scheduler{Keeper: k, folders: map[string]*folderState{}}
	onError := func(what string) func(*folderState, error) {
		return func(c *folderState, err error) { k.Options.Log.Error(what, "folder", c.place.Agreement, "error", err) }
	}
	s.scanning = workerPool[*folderState]{size: 2, maxPause: reopenInterval, work: s.scan, onError: onError("cannot read the folder")}
	s.removing = workerPool[*folderState]{size: foldersAtOnce, maxPause: reopenInterval, work: s.remove, onError: onError("cannot delete")}
	s.signing = workerPool[*folderState]{size: 2, maxPause: 2 * reopenInterval, work: s.sign, onError: onError("cannot sign")}
	s.sending = workerPool[*folderState]{size: 2 * foldersAtOnce, maxPause: 30 * time.Second, work: s.send, onError: onError("cannot publish")}
	s.commanding = workerPool[wire.ID]{size: commandsAtOnce, maxPause: maxCommandPause, work: s.command,
		onError: func(_ wire.ID, err error) { k.Options.Log.Error("cannot delete", "error", err) }}
	s.checking = workerPool[*agent.Client]{size: 1, maxPause: reopenInterval, work: s.checkClock,
		onError: func(_ *agent.Client, err error) { k.Options.Log.Error("cannot check the clock", "error", err) }}
	return s
}

func (s *scheduler) wait() {
	s.scanning.workers.Wait()
	s.removing.workers.Wait()
	s.signing.workers.Wait()
	s.sending.workers.Wait()
	s.commanding.workers.Wait()
	s.checking.workers.Wait()
}

// notice has a folder surveyed if its journal is not as it was last read.
func (s *scheduler) notice(folder string) {
	place := Place{Agreement: folder}
	version := versionOf(place)
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.folders[folder]
	if c == nil && place.Exists() {
		c = &folderState{place: place, stale: true}
		s.folders[folder], s.changed = c, true
	}
	if c != nil && c.dueTimes.version != version {
		c.stale, s.changed = true, true
	}
}

// version tells one state of a journal from another. It is zero if there is none.
type version struct{ size, modified int64 }

func versionOf(place Place) version {
	info, err := os.Stat(filepath.Join(place.Dir(), journalFile))
	if err != nil {
		return version{}
	}
	return version{info.Size(), info.ModTime().UnixNano()}
}

func (s *scheduler) derive() {
	s.changed, s.owners = false, map[wire.ID]*folderState{}
	s.copies, s.toSign, s.toSend, s.toScan = nil, nil, nil, nil
	for _, c := range s.folders {
		s.copies = append(s.copies, c.dueTimes.copies...)
		for _, h := range c.dueTimes.copies {
			s.owners[h.id] = c
		}
		if c.stale {
			s.toScan = append(s.toScan, c)
		}
		if c.dueTimes.signAt != 0 {
			s.toSign = append(s.toSign, c)
		}
		if c.dueTimes.sendAt != 0 {
			s.toSend = append(s.toSend, c)
		}
	}
	slices.SortFunc(s.copies, byDeadline)
	slices.SortFunc(s.toSign, func(a, b *folderState) int { return int(a.dueTimes.signAt - b.dueTimes.signAt) })
	slices.SortFunc(s.toSend, func(a, b *folderState) int { return int(a.dueTimes.sendAt - b.dueTimes.sendAt) })
}

// assign paces the work as one folder's is paced: what can be put off is, while
// reports pile up. Several folders are served at once, so a copy is allowed less.
func (s *scheduler) assign(ctx context.Context) {
	client, unsigned := s.Client()
	second := wire.TimeOf(s.Options.clock.now())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed {
		s.derive()
	}
	now := s.Options.clock.deletionTime(s.copies)
	hasCapacity := s.sending.backlog(s.toSend) < outboxWindow*foldersAtOnce
	perCopy, signBy := copyAllowance, second
	if !hasCapacity {
		perCopy, signBy = copyAllowance/2, second.Add(-checkpointDelay)
	}
	s.latest = cutoff(s.copies, now, perCopy)
	var toRemove []*folderState
	for _, h := range s.copies {
		if h.deadline > s.latest {
			break
		}
		if h.Elsewhere == nil {
			toRemove = append(toRemove, s.owners[h.id])
		}
	}
	s.scanning.assign(ctx, s.toScan)
	s.removing.assign(ctx, toRemove)
	s.commanding.assign(ctx, commandsDue(s.copies, now))
	if unsigned != nil {
		if unsigned.Error() != s.unsigned {
			s.unsigned = unsigned.Error()
			s.Options.Log.Error("custody is hindered", "error", errors.Join(unsigned, ErrUnsigned))
		}
		return
	}
	s.unsigned = ""
	s.checking.assign(ctx, []*agent.Client{client})
	s.signing.assign(ctx, dueBy(s.toSign, signBy, func(c *folderState) wire.Time { return c.dueTimes.signAt }))
	s.sending.assign(ctx, dueBy(s.toSend, second, func(c *folderState) wire.Time { return c.dueTimes.sendAt }))
}

// dueBy returns the start of a list that is sorted by when.
func dueBy(sorted []*folderState, limit wire.Time, when func(*folderState) wire.Time) []*folderState {
	if end := slices.IndexFunc(sorted, func(c *folderState) bool { return when(c) > limit }); end >= 0 {
		return sorted[:end]
	}
	return sorted
}
