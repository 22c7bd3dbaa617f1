package storage

import (
	"context"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
)

// MaxBatch bounds how many jobs share one durable commit.
const MaxBatch = 128

// The pause before another try at an agreement that another process has locked doubles from the first to the second.
const shortestPause, longestPause = time.Millisecond, 32 * time.Millisecond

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

func (q *Queue) nextBatch() []*Job { return parallel.Gather(q.jobs, q.closing, MaxBatch) }

// Do runs a job, and returns once its rows are durable. While another process has its agreement locked, the job waits
// here, and so holds up no other.
func (q *Queue) Do(ctx context.Context, j *Job) ([]byte, error) {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		j.done = make(chan struct{})
		select {
		case q.jobs <- j:
			<-j.done
		case <-q.closing:
			return nil, api.ServiceUnavailable.Because("the service is shutting down")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if j.Err != errLocked {
			return j.Reply, j.Err
		}
		time.Sleep(pause)
	}
}

// Close waits for the commit under way, and refuses later jobs.
func (q *Queue) Close() {
	q.once.Do(func() { close(q.closing) })
	<-q.stopped
}
