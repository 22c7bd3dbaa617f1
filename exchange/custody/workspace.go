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
	s := newSteward(k)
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

// steward shares out the work of a workspace.
type steward struct {
	Keeper
	surveying, removing, signing, sending crew[*charge]
	commanding                            crew[wire.ID]
	checking                              crew[*agent.Client]
	// readings orders the agendas, which several workers may read at once.
	readings atomic.Int64

	mu      sync.Mutex
	charges map[string]*charge
	// The rest is derived from the charges' agendas, again whenever changed is set.
	changed  bool
	copies   []*holding // by deadline
	owners   map[wire.ID]*charge
	toSign   []*charge // by signAt
	toSend   []*charge
	toSurvey []*charge
	// latest is the latest deadline for which removal is under way.
	latest wire.Time
	// unsigned is the last thing logged about the lack of a client.
	unsigned string
}

func newSteward(k Keeper) *steward {
	s := &steward{Keeper: k, charges: map[string]*charge{}}
	complain := func(what string) func(*charge, error) {
		return func(c *charge, err error) { k.Options.Log.Error(what, "folder", c.place.Agreement, "error", err) }
	}
	s.surveying = crew[*charge]{size: 2, patience: reopenInterval, work: s.survey, complain: complain("cannot read the folder")}
	s.removing = crew[*charge]{size: foldersAtOnce, patience: reopenInterval, work: s.remove, complain: complain("cannot delete")}
	s.signing = crew[*charge]{size: 2, patience: 2 * reopenInterval, work: s.sign, complain: complain("cannot sign")}
	s.sending = crew[*charge]{size: 2 * foldersAtOnce, patience: 30 * time.Second, work: s.send, complain: complain("cannot publish")}
	s.commanding = crew[wire.ID]{size: commandsAtOnce, patience: commandPatience, work: s.command,
		complain: func(_ wire.ID, err error) { k.Options.Log.Error("cannot delete", "error", err) }}
	s.checking = crew[*agent.Client]{size: 1, patience: reopenInterval, work: s.checkClock,
		complain: func(_ *agent.Client, err error) { k.Options.Log.Error("cannot check the clock", "error", err) }}
	return s
}

func (s *steward) wait() {
	s.surveying.workers.Wait()
	s.removing.workers.Wait()
	s.signing.workers.Wait()
	s.sending.workers.Wait()
	s.commanding.workers.Wait()
	s.checking.workers.Wait()
}

// notice has a folder surveyed if its journal is not as it was last read.
func (s *steward) notice(folder string) {
	place := Place{Agreement: folder}
	version := versionOf(place)
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.charges[folder]
	if c == nil && place.Exists() {
		c = &charge{place: place, stale: true}
		s.charges[folder], s.changed = c, true
	}
	if c != nil && c.agenda.version != version {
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

func (s *steward) derive() {
	s.changed, s.owners = false, map[wire.ID]*charge{}
	s.copies, s.toSign, s.toSend, s.toSurvey = nil, nil, nil, nil
	for _, c := range s.charges {
		s.copies = append(s.copies, c.agenda.copies...)
		for _, h := range c.agenda.copies {
			s.owners[h.id] = c
		}
		if c.stale {
			s.toSurvey = append(s.toSurvey, c)
		}
		if c.agenda.signAt != 0 {
			s.toSign = append(s.toSign, c)
		}
		if c.agenda.sendAt != 0 {
			s.toSend = append(s.toSend, c)
		}
	}
	slices.SortFunc(s.copies, byDeadline)
	slices.SortFunc(s.toSign, func(a, b *charge) int { return int(a.agenda.signAt - b.agenda.signAt) })
	slices.SortFunc(s.toSend, func(a, b *charge) int { return int(a.agenda.sendAt - b.agenda.sendAt) })
}

// assign paces the work as one folder's is paced: what can be put off is, while
// reports pile up. Several folders are served at once, so a copy is allowed less.
func (s *steward) assign(ctx context.Context) {
	client, unsigned := s.Client()
	second := wire.TimeOf(s.Options.clock.now())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed {
		s.derive()
	}
	now := s.Options.clock.deletionTime(s.copies)
	hasRoom := s.sending.backlog(s.toSend) < outboxWindow*foldersAtOnce
	perCopy, signBy := copyAllowance, second
	if !hasRoom {
		perCopy, signBy = copyAllowance/2, second.Add(-checkpointDelay)
	}
	s.latest = cutoff(s.copies, now, perCopy)
	var toRemove []*charge
	for _, h := range s.copies {
		if h.deadline > s.latest {
			break
		}
		if h.Elsewhere == nil {
			toRemove = append(toRemove, s.owners[h.id])
		}
	}
	s.surveying.assign(ctx, s.toSurvey)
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
	s.signing.assign(ctx, dueBy(s.toSign, signBy, func(c *charge) wire.Time { return c.agenda.signAt }))
	s.sending.assign(ctx, dueBy(s.toSend, second, func(c *charge) wire.Time { return c.agenda.sendAt }))
}

// dueBy returns the start of a list that is sorted by when.
func dueBy(sorted []*charge, limit wire.Time, when func(*charge) wire.Time) []*charge {
	if end := slices.IndexFunc(sorted, func(c *charge) bool { return when(c) > limit }); end >= 0 {
		return sorted[:end]
	}
	return sorted
}
