package custody

import (
	"context"
	"errors"
	"slices"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// folderState is one folder of a workspace. The steward's lock guards it.
type folderState struct {
	place    Place
	dueTimes dueTimes
	stale    bool   // its journal has changed since the agenda was read
	logged   string // the last hindrance that was logged

	// Only the one worker that sends for the folder uses these. They outlast its
	// visit, to remember how slow the service is.
	bounded sender
	publish sender
}

// dueTimes is when a folder next needs work. A time is zero if there is none to do.
type dueTimes struct {
	reading        int64
	version        version
	copies         []*copyState // not yet removed
	signAt, sendAt wire.Time
}

func (s *scheduler) dueTimesOf(c *folderState) (dueTimes, wire.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.dueTimes, s.latest
}

func (s *scheduler) adopt(c *folderState, read dueTimes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if read.reading > c.dueTimes.reading {
		// A change made since the reading may have been noticed already.
		c.dueTimes, c.stale, s.changed = read, versionOf(c.place) != read.version, true
	}
}

// readDueTimes takes a turn, so that the version is that of the records read.
func (s *scheduler) readDueTimes(c *folderState, e *Executor) error {
	var read dueTimes
	soonest := func(when *wire.Time, at wire.Time) {
		if *when == 0 || at < *when {
			*when = at
		}
	}
	err := e.turn(func() error {
		read = dueTimes{reading: s.readings.Add(1), version: versionOf(c.place), copies: e.unremoved()}
		for _, h := range e.open {
			if h.owesEnd {
				soonest(&read.signAt, h.write.OccurredAt)
			} else if h.state() == Active {
				soonest(&read.signAt, rules.CheckpointDayBegins(h.write.OccurredAt, h.checkedDay+1))
			}
		}
		for place := e.outbox.Front(); place != nil; place = place.Next() {
			soonest(&read.sendAt, place.Value.(waiting).OccurredAt)
		}
		return nil
	})
	if err == nil {
		s.adopt(c, read)
	}
	return err
}

type opener func(Keeper, Place) (*Executor, error)

// visit does work in a folder, and reads its agenda again. If the folder is
// refused, it gives what remains to instead.
func (s *scheduler) visit(c *folderState, open opener, work func(*Executor) error, instead func(*salvaged) error) error {
	keeper := s.Keeper
	keeper.Options.Log = keeper.Options.Log.With("folder", c.place.Agreement)
	e, err := open(keeper, c.place)
	if err == nil {
		defer e.Close()
		err := work(e)
		return errors.Join(err, s.readDueTimes(c, e))
	}
	if errors.Is(err, ErrBusy) {
		return err
	}
	s.logOnce(c, err)
	last, _ := s.dueTimesOf(c)
	read := dueTimes{reading: s.readings.Add(1), version: versionOf(c.place)}
	r := salvage(c.place, last.copies)
	err = instead(r)
	read.copies = r.copies
	s.adopt(c, read)
	return err
}

func (s *scheduler) logOnce(c *folderState, degradedCause error) {
	s.mu.Lock()
	isNew := degradedCause.Error() != c.logged
	c.logged = degradedCause.Error()
	s.mu.Unlock()
	if isNew {
		s.Options.Log.Error("custody is hindered", "folder", c.place.Agreement, "error", degradedCause)
	}
}

func nothing[T any](T) error { return nil }

var errScanning = errors.New("the folder is only being read")

// scan verifies no agreement, so that a large workspace is soon known.
func (s *scheduler) scan(_ context.Context, c *folderState) error {
	s.mu.Lock()
	stale := c.stale
	s.mu.Unlock()
	if !stale {
		return nil
	}
	unverified := func(k Keeper, place Place) (*Executor, error) {
		if e, err := k.openDegraded(place, nil, errScanning); err == nil || errors.Is(err, ErrBusy) {
			return e, err
		}
		return k.Open(place)
	}
	return s.visit(c, unverified, nothing, nothing)
}

func (s *scheduler) remove(ctx context.Context, c *folderState) error {
	due, latest := s.dueTimesOf(c)
	isDue := func(h *copyState) bool { return h.Elsewhere == nil && h.deadline <= latest }
	if !slices.ContainsFunc(due.copies, isDue) {
		return nil
	}
	return s.visit(c, Keeper.Open,
		func(e *Executor) error { return s.passAll(ctx, c, e, latest) },
		func(r *salvaged) error { return s.sweep(ctx, r, isDue) })
}

func (s *scheduler) passAll(ctx context.Context, c *folderState, e *Executor, latest wire.Time) error {
	// The lack of a client is logged once, and not for each folder.
	if _, unsigned := s.Client(); unsigned == nil && e.degradedCause != nil {
		s.logOnce(c, e.DegradedCause())
	}
	for {
		if more, err := e.passUpTo(latest); !more || ctx.Err() != nil {
			return err
		}
	}
}

func (s *scheduler) command(ctx context.Context, id wire.ID) error {
	s.mu.Lock()
	c := s.owners[id]
	s.mu.Unlock()
	if c == nil {
		return nil
	}
	return s.visit(c, Keeper.Open,
		func(e *Executor) error { return e.deleteElsewhere(ctx, id) },
		func(r *salvaged) error { return s.sweep(ctx, r, func(h *copyState) bool { return h.id == id }) })
}

func (s *scheduler) sign(ctx context.Context, c *folderState) error {
	if due, _ := s.dueTimesOf(c); due.signAt == 0 || due.signAt > wire.TimeOf(s.Options.clock.now()) {
		return nil
	}
	return s.visit(c, Keeper.Open, func(e *Executor) error {
		if e.reporter == nil {
			return e.DegradedCause()
		}
		return s.passAll(ctx, c, e, 0)
	}, nothing)
}

func (s *scheduler) checkClock(ctx context.Context, client *agent.Client) error {
	return s.Options.clock.check(ctx, client.ServiceTime, s.Options.Log)
}

func (s *scheduler) send(ctx context.Context, c *folderState) error {
	if due, _ := s.dueTimesOf(c); due.sendAt == 0 {
		return nil
	}
	err := s.visit(c, Keeper.Open, func(e *Executor) error {
		if c.bounded == nil {
			c.bounded = bounded(func(ctx context.Context, jws string) (agent.Acknowledgement, error) { return c.publish(ctx, jws) }, e.timeout())
		}
		c.publish = e.send
		defer func() { c.publish = nil }()
		_, err := e.publish(ctx, c.bounded)
		return err
	}, nothing)
	if err != nil && !api.AboutAgreement(err) {
		// In an outage every folder fails, and trying them all at full speed helps no one.
		api.Sleep(ctx, pollInterval)
	}
	return err
}
