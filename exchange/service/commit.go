package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

// maxBatch bounds how many operations share one durable commit.
const maxBatch = 128

// job is one operation waiting for the write lock.
type job struct {
	who  *caller // nil for the service's own work
	seen watch.Observation
	work func(*transaction) ([]byte, error) // may be run again if its batch is rolled back

	reply []byte
	err   error
	done  chan struct{}
}

// transaction is one operation under the write lock.
type transaction struct {
	*store.Tx
	ctx     context.Context
	service *Service
	chain   *rules.Chain
	clash   *rules.Clash // of the step's agreement, if it has one
	// at dates the operation's rows: the clock, but never before an earlier row.
	at wire.Time
	// reading marks a step that only reads, outside the write lock.
	reading bool
	// conditions are checked again, by the clock, just before the commit.
	conditions []func(wire.Time) error
}

// recorded is a refusal whose rows are committed all the same.
type recorded struct{ error }

func (r recorded) Unwrap() error { return r.error }

// write runs work under the write lock, and returns once its rows are durable.
func (s *Service) write(c *call, seen watch.Observation, work func(*transaction) ([]byte, error)) ([]byte, error) {
	j := &job{who: c.who, seen: seen, work: work, done: make(chan struct{})}
	select {
	case s.queue <- j:
		<-j.done
		return j.reply, j.err
	case <-s.closing:
		return nil, api.ServiceUnavailable.Because("the service is shutting down")
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
}

// commitJobs commits together whatever queued up during the previous commit.
func (s *Service) commitJobs() {
	defer close(s.stopped)
	for {
		var batch []*job
		select {
		case j := <-s.queue:
			batch = append(batch, j)
		case <-s.closing:
			return
		}
		for waiting := true; waiting && len(batch) < maxBatch; {
			select {
			case j := <-s.queue:
				batch = append(batch, j)
			default:
				waiting = false
			}
		}
		s.commit(batch)
		for _, j := range batch {
			close(j.done)
		}
		s.prepareNew()
	}
}

var errLate = errors.New("an operation passed its deadline before the commit")

// commit rolls the whole batch back if one job turns out late, since later jobs
// may rest on its rows, and then runs the others again.
func (s *Service) commit(batch []*job) {
	for pending := slices.Clone(batch); len(pending) > 0; {
		var late []*job
		err := s.store.db.Write(context.Background(), func(tx *store.Tx) (err error) {
			late, err = s.runBatch(tx, pending)
			if len(late) > 0 {
				return errLate
			}
			return err
		})
		if err == nil {
			return
		}
		if err != errLate {
			for _, j := range pending {
				j.reply, j.err = nil, err
			}
			return
		}
		pending = slices.DeleteFunc(pending, func(j *job) bool { return slices.Contains(late, j) })
	}
}

func (s *Service) runBatch(tx *store.Tx, batch []*job) (late []*job, err error) {
	if err := s.store.checkInPlace(); err != nil {
		return nil, err
	}
	ctx := context.Background()
	// Another operation or process may have kept a newer revision than a job saw.
	chain, err := s.store.history.LoadIn(ctx, tx)
	if err != nil {
		return nil, err
	}
	transactions := make([]*transaction, len(batch))
	for i, j := range batch {
		transactions[i] = &transaction{Tx: tx, ctx: ctx, service: s, chain: chain}
		if err := transactions[i].run(j); err != nil {
			return nil, err
		}
	}
	now := s.config.Clock()
	for i, j := range batch {
		if j.err != nil {
			continue
		}
		j.err = transactions[i].recheck(j, now)
		if j.err != nil {
			j.reply = nil
			late = append(late, j)
		}
	}
	return late, nil
}

// run undoes the rows of a job that fails. Its own error spoils the batch.
func (st *transaction) run(j *job) error {
	if err := st.exec("SAVEPOINT job"); err != nil {
		return err
	}
	j.reply, j.err = st.attempt(j)
	if _, keep := j.err.(recorded); j.err != nil && !keep {
		return st.exec("ROLLBACK TO job; RELEASE job")
	}
	return st.exec("RELEASE job")
}

func (st *transaction) attempt(j *job) (reply []byte, err error) {
	// net/http would confine a panic to its request, but this is not its goroutine.
	defer func() {
		if cause := recover(); cause != nil {
			reply, err = nil, fmt.Errorf("panic: %v", cause)
		}
	}()
	now := st.service.config.Clock()
	st.at = wire.TimeOf(now)
	// The credential may have been disabled, or its party barred, while the job waited.
	if j.who != nil {
		if _, err := authenticate(st.ctx, st, j.who.hash, j.who.seeksGrant); err != nil {
			return nil, err
		}
	}
	if err := api.Recent(j.seen, now); err != nil {
		return nil, err
	}
	if err := st.service.checkClock(j.seen, now); err != nil {
		return nil, err
	}
	return j.work(st)
}

func (st *transaction) recheck(j *job, now time.Time) error {
	for _, condition := range st.conditions {
		if err := condition(max(st.at, wire.TimeOf(now))); err != nil {
			return err
		}
	}
	return api.Recent(j.seen, now)
}

// require checks a condition now, and again before the commit.
func (st *transaction) require(condition func(at wire.Time) error) error {
	st.conditions = append(st.conditions, condition)
	return condition(st.at)
}
