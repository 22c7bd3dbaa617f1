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

// charge is one folder of a workspace. The steward's lock guards it.
type charge struct {
	place  Place
	agenda agenda
	stale  bool   // its journal has changed since the agenda was read
	said   string // the last hindrance that was logged

	// Only the one worker that sends for the folder uses these. They outlast its
	// visit, to remember how slow the service is.
	bounded sender
	publish sender
}

// agenda is when a folder next needs work. A time is zero if there is none to do.
type agenda struct {
	reading        int64
	version        version
	copies         []*holding // not yet removed
	signAt, sendAt wire.Time
}

func (s *steward) agendaOf(c *charge) (agenda, wire.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.agenda, s.latest
}

func (s *steward) adopt(c *charge, read agenda) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if read.reading > c.agenda.reading {
		// A change made since the reading may have been noticed already.
		c.agenda, c.stale, s.changed = read, versionOf(c.place) != read.version, true
	}
}

// readAgenda takes a turn, so that the version is that of the records read.
func (s *steward) readAgenda(c *charge, e *Executor) error {
	var read agenda
	soonest := func(when *wire.Time, at wire.Time) {
		if *when == 0 || at < *when {
			*when = at
		}
	}
	err := e.turn(func() error {
		read = agenda{reading: s.readings.Add(1), version: versionOf(c.place), copies: e.unremoved()}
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
func (s *steward) visit(c *charge, open opener, work func(*Executor) error, instead func(*remains) error) error {
	keeper := s.Keeper
	keeper.Options.Log = keeper.Options.Log.With("folder", c.place.Agreement)
	e, err := open(keeper, c.place)
	if err == nil {
		defer e.Close()
		err := work(e)
		return errors.Join(err, s.readAgenda(c, e))
	}
	if errors.Is(err, ErrBusy) {
		return err
	}
	s.say(c, err)
	last, _ := s.agendaOf(c)
	read := agenda{reading: s.readings.Add(1), version: versionOf(c.place)}
	r := salvage(c.place, last.copies)
	err = instead(r)
	read.copies = r.copies
	s.adopt(c, read)
	return err
}

func (s *steward) say(c *charge, hindrance error) {
	s.mu.Lock()
	isNews := hindrance.Error() != c.said
	c.said = hindrance.Error()
	s.mu.Unlock()
	if isNews {
		s.Options.Log.Error("custody is hindered", "folder", c.place.Agreement, "error", hindrance)
	}
}

func nothing[T any](T) error { return nil }

var errSurveying = errors.New("the folder is only being read")

// survey verifies no agreement, so that a large workspace is soon known.
func (s *steward) survey(_ context.Context, c *charge) error {
	s.mu.Lock()
	stale := c.stale
	s.mu.Unlock()
	if !stale {
		return nil
	}
	unverified := func(k Keeper, place Place) (*Executor, error) {
		if e, err := k.openHindered(place, nil, errSurveying); err == nil || errors.Is(err, ErrBusy) {
			return e, err
		}
		return k.Open(place)
	}
	return s.visit(c, unverified, nothing, nothing)
}

func (s *steward) remove(ctx context.Context, c *charge) error {
	due, latest := s.agendaOf(c)
	isDue := func(h *holding) bool { return h.Elsewhere == nil && h.deadline <= latest }
	if !slices.ContainsFunc(due.copies, isDue) {
		return nil
	}
	return s.visit(c, Keeper.Open,
		func(e *Executor) error { return s.passAll(ctx, c, e, latest) },
		func(r *remains) error { return s.sweep(ctx, r, isDue) })
}

func (s *steward) passAll(ctx context.Context, c *charge, e *Executor, latest wire.Time) error {
	// The lack of a client is logged once, and not for each folder.
	if _, unsigned := s.Client(); unsigned == nil && e.hindrance != nil {
		s.say(c, e.Hindrance())
	}
	for {
		if more, err := e.passUpTo(latest); !more || ctx.Err() != nil {
			return err
		}
	}
}

func (s *steward) command(ctx context.Context, id wire.ID) error {
	s.mu.Lock()
	c := s.owners[id]
	s.mu.Unlock()
	if c == nil {
		return nil
	}
	return s.visit(c, Keeper.Open,
		func(e *Executor) error { return e.deleteElsewhere(ctx, id) },
		func(r *remains) error { return s.sweep(ctx, r, func(h *holding) bool { return h.id == id }) })
}

func (s *steward) sign(ctx context.Context, c *charge) error {
	if due, _ := s.agendaOf(c); due.signAt == 0 || due.signAt > wire.TimeOf(s.Options.clock.now()) {
		return nil
	}
	return s.visit(c, Keeper.Open, func(e *Executor) error {
		if e.reporter == nil {
			return e.Hindrance()
		}
		return s.passAll(ctx, c, e, 0)
	}, nothing)
}

func (s *steward) checkClock(ctx context.Context, client *agent.Client) error {
	return s.Options.clock.check(ctx, client.ServiceTime, s.Options.Log)
}

func (s *steward) send(ctx context.Context, c *charge) error {
	if due, _ := s.agendaOf(c); due.sendAt == 0 {
		return nil
	}
	err := s.visit(c, Keeper.Open, func(e *Executor) error {
		if c.bounded == nil {
			c.bounded = bounded(func(ctx context.Context, jws string) (agent.Acknowledgement, error) { return c.publish(ctx, jws) }, e.patience())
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
