package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// MaxBatch bounds how many jobs share one durable commit.
const MaxBatch = 128

// Job is one operation that needs the write lock.
type Job struct {
	// Seen must still be recent at the commit.
	Seen watch.Observation
	// Work may be run again if its batch is rolled back. Its rows are undone if it fails, unless with a [Recorded].
	Work func(*Tx) ([]byte, error)

	Reply []byte
	Err   error

	done      chan struct{}
	awaited   func() error
	abandoned bool
}

// Recorded is a refusal whose rows are committed all the same.
type Recorded struct{ Refusal error }

func (r Recorded) Error() string { return r.Refusal.Error() }
func (r Recorded) Unwrap() error { return r.Refusal }

// Queue commits together the jobs that arrive during the previous commit.
type Queue struct {
	jobs             chan *Job
	closing, stopped chan struct{}
	once             sync.Once
}

// StartQueue starts the goroutine that commits.
func (db *DB) StartQueue(clock func() time.Time) *Queue {
	q := &Queue{jobs: make(chan *Job), closing: make(chan struct{}), stopped: make(chan struct{})}
	go func() {
		defer close(q.stopped)
		for batch := q.nextBatch(); batch != nil; batch = q.nextBatch() {
			db.Commit(batch, clock)
			for _, j := range batch {
				close(j.done)
			}
		}
	}()
	return q
}

// nextBatch waits for one job, and adds those that wait behind it. It returns nil once the queue is closed.
func (q *Queue) nextBatch() (batch []*Job) {
	select {
	case j := <-q.jobs:
		batch = append(batch, j)
	case <-q.closing:
		return nil
	}
	for len(batch) < MaxBatch {
		select {
		case j := <-q.jobs:
			batch = append(batch, j)
		default:
			return batch
		}
	}
	return batch
}

// Do runs a job, and returns once its rows are durable.
func (q *Queue) Do(ctx context.Context, j *Job) ([]byte, error) {
	j.done = make(chan struct{})
	select {
	case q.jobs <- j:
		<-j.done
		return j.Reply, j.Err
	case <-q.closing:
		return nil, api.ServiceUnavailable.Because("the service is shutting down")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close waits for the commit under way, and refuses later jobs.
func (q *Queue) Close() {
	q.once.Do(func() { close(q.closing) })
	<-q.stopped
}

var errAgain = errors.New("the batch must be rolled back and run again")

// Commit runs jobs in one transaction, and leaves each one's outcome in it. If one turns out late or has called
// [Tx.Await], it rolls the whole batch back, since later jobs may rest on its rows. It then does what is awaited, side by
// side and with no lock held, and runs again the jobs that can still succeed.
func (db *DB) Commit(batch []*Job, clock func() time.Time) {
	for pending := slices.Clone(batch); len(pending) > 0; {
		err := db.Transact(context.Background(), db.Write, func(tx *Tx) error { return tx.runBatch(pending, clock) })
		if err == nil {
			return
		}
		if err != errAgain {
			for _, j := range pending {
				j.Reply, j.Err = nil, err
			}
			return
		}
		var awaiting sync.WaitGroup
		for _, j := range pending {
			if j.awaited != nil {
				awaiting.Go(func() { j.abandonIf(j.awaited()) })
			}
		}
		awaiting.Wait()
		pending = slices.DeleteFunc(pending, func(j *Job) bool { return j.abandoned })
	}
}

// abandonIf makes an error the job's final outcome.
func (j *Job) abandonIf(err error) {
	if err != nil {
		j.Reply, j.Err, j.abandoned = nil, err, true
	}
}

// runBatch gives each job a copy of tx. It abandons the jobs whose conditions no longer hold after the last.
func (tx *Tx) runBatch(batch []*Job, clock func() time.Time) error {
	if err := tx.db.CheckInPlace(); err != nil {
		return err
	}
	parts := slices.Repeat([]Tx{*tx}, len(batch))
	for i, j := range batch {
		if err := parts[i].run(j); err != nil {
			return err
		}
	}
	now := clock()
	var outcome error
	for i, j := range batch {
		j.awaited = nil
		if j.Err != nil {
			continue
		}
		if j.abandonIf(parts[i].recheck(j, now)); !j.abandoned {
			j.awaited = parts[i].awaited
		}
		if j.abandoned || j.awaited != nil {
			outcome = errAgain
		}
	}
	return outcome
}

// run runs one job, and undoes its rows if it fails. An error from run itself fails the whole batch.
func (tx *Tx) run(j *Job) error {
	if err := tx.Exec("SAVEPOINT job"); err != nil {
		return err
	}
	j.Reply, j.Err = tx.attempt(j)
	if _, keep := j.Err.(Recorded); j.Err != nil && !keep {
		return tx.Exec("ROLLBACK TO job; RELEASE job")
	}
	return tx.Exec("RELEASE job")
}

func (tx *Tx) attempt(j *Job) (reply []byte, err error) {
	// net/http would confine a panic to its request, but this is not its goroutine.
	defer func() {
		if cause := recover(); cause != nil {
			reply, err = nil, fmt.Errorf("panic: %v", cause)
		}
	}()
	return j.Work(tx)
}

func (tx *Tx) recheck(j *Job, now time.Time) error {
	for _, condition := range tx.conditions {
		if err := condition(max(tx.At, wire.TimeOf(now))); err != nil {
			return err
		}
	}
	return api.Recent(j.Seen, now)
}

// Require checks a condition now, and again before the commit.
func (tx *Tx) Require(condition func(at wire.Time) error) error {
	tx.conditions = append(tx.conditions, condition)
	return condition(tx.At)
}

// Await has slow work done outside the write lock, and the job run again after it. Nothing of this run is committed, so
// the job goes on with a stand-in for the result, and must not end in a [Recorded]. If work fails, so does the job.
func (tx *Tx) Await(work func() error) { tx.awaited = work }
