// Package pool runs one kind of job on several keys at once, and backs off from those that fail.
package pool

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

const (
	// Interval is how often a pool is to be given its queue. It is also the shortest pause after a failure.
	Interval = 250 * time.Millisecond
	// maxRetryAfter bounds how long one answer's Retry-After stops all work.
	maxRetryAfter = time.Hour
	// maxUnknownPause is the longest pause for an agreement that the service does not have. Only a restore changes that.
	maxUnknownPause = time.Hour
)

// Pool works on up to Size keys at once, and on none twice at once. A key that fails is paused, so that it holds up no
// other. One that the service refuses may fail for ever, so it also goes last.
type Pool[K comparable] struct {
	Size int
	Work func(context.Context, K) error
	// OnError is told of a key's failure, unless that repeats its last.
	OnError func(K, error)
	// TimeLeft, if not nil, says how long a key has until its deadline. Its pause is at most half of that, so that it
	// is tried again in time after any outage that ends in time. It is called within Assign.
	TimeLeft func(K) time.Duration
	// Now times the pauses. It is time.Now if nil.
	Now func() time.Time

	workers sync.WaitGroup

	mu         sync.Mutex
	queue      []K
	maxPause   time.Duration
	running    int
	busy       map[K]bool
	failures   map[K]failure
	retryAfter time.Time // set by a server that has asked for a pause
}

type failure struct {
	message   string
	pause     time.Duration
	failedAt  time.Time
	retryAt   time.Time
	isRefusal bool
}

// Assign replaces the keys that wait, and starts workers for them. A key's pause doubles with each failure, up to
// maxPause.
func (p *Pool[K]) Assign(ctx context.Context, queue []K, maxPause time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy == nil {
		p.busy, p.failures = map[K]bool{}, map[K]failure{}
	}
	if p.Now == nil {
		p.Now = time.Now
	}
	p.hasten()
	p.queue, p.maxPause = append(p.filter(queue, false), p.filter(queue, true)...), maxPause
	for range min(p.Size-p.running, len(queue)) {
		p.running++
		p.workers.Go(func() {
			for key, found := p.take(ctx); found; key, found = p.take(ctx) {
				err := p.Work(ctx, key)
				if p.finish(key, err) && ctx.Err() == nil {
					p.OnError(key, err)
				}
			}
		})
	}
}

// hasten shortens the pauses of the keys whose deadlines are near. The caller holds the lock.
func (p *Pool[K]) hasten() {
	if p.TimeLeft == nil {
		return
	}
	for key, last := range p.failures {
		left := p.TimeLeft(key)
		if sooner := last.failedAt.Add(left/2 - Interval); left > 0 && !last.isRefusal && sooner.Before(last.retryAt) {
			last.retryAt = sooner
			p.failures[key] = last
		}
	}
}

// Forgive ends every key's pause, as when the cause of the failures has been replaced.
func (p *Pool[K]) Forgive() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.failures)
}

// Wait returns once every worker has stopped.
func (p *Pool[K]) Wait() { p.workers.Wait() }

// Backlog counts the keys that were not refused when they were last tried.
func (p *Pool[K]) Backlog(keys []K) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.filter(keys, false))
}

// filter returns the keys that were last refused, or else the others. The caller holds the lock.
func (p *Pool[K]) filter(keys []K, refused bool) []K {
	return slices.DeleteFunc(slices.Clone(keys), func(key K) bool { return p.failures[key].isRefusal != refused })
}

// take returns the next key that is neither busy nor paused. If there is none, its worker must stop.
func (p *Pool[K]) take(ctx context.Context) (key K, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.Now()
	for len(p.queue) > 0 && ctx.Err() == nil && !now.Before(p.retryAfter) {
		key, p.queue = p.queue[0], p.queue[1:]
		if !p.busy[key] && !now.Before(p.failures[key].retryAt) {
			p.busy[key] = true
			return key, true
		}
	}
	p.running--
	return key, false
}

// finish records the outcome of a job, and reports whether it is a new failure.
func (p *Pool[K]) finish(key K, err error) (isNew bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.busy, key)
	if err == nil {
		delete(p.failures, key)
		return false
	}
	last, now := p.failures[key], p.Now()
	longest := p.maxPause
	if api.UnknownAgreement(err) {
		longest = maxUnknownPause
	}
	pause := min(max(2*last.pause, Interval), longest)
	// The first Assign after retryAt is the last one within the pause.
	p.failures[key] = failure{err.Error(), pause, now, now.Add(pause - Interval), api.AboutAgreement(err)}
	if delay := api.Delay(err); delay > 0 {
		p.retryAfter = now.Add(min(delay, maxRetryAfter))
	}
	return err.Error() != last.message
}
