package custody

import (
	"context"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// workerPool does one kind of work on several things at once, and on none twice at once.
// A thing that fails rests for a while, so that it holds up no other. One that the
// service refuses may fail for ever, so it also goes last.
type workerPool[K comparable] struct {
	size     int
	maxPause time.Duration // the longest rest
	work     func(context.Context, K) error
	// onError is told of a thing's failure, unless that repeats its last.
	onError func(K, error)

	workers sync.WaitGroup

	mu       sync.Mutex
	queue    []K
	atWork   int
	busy     map[K]bool
	setbacks map[K]setback
	// quietUntil is set by a server that has asked to be left alone.
	quietUntil time.Time
}

type setback struct {
	message   string
	rest      time.Duration
	until     time.Time
	isRefusal bool
}

// assign replaces all that has not been begun.
func (c *workerPool[K]) assign(ctx context.Context, queue []K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy == nil {
		c.busy, c.setbacks = map[K]bool{}, map[K]setback{}
	}
	hopeful, refused := c.part(queue)
	c.queue = append(hopeful, refused...)
	for range min(c.size-c.atWork, len(queue)) {
		c.atWork++
		c.workers.Go(func() {
			for thing, found := c.take(ctx); found; thing, found = c.take(ctx) {
				err := c.work(ctx, thing)
				if c.finish(thing, err) && ctx.Err() == nil {
					c.onError(thing, err)
				}
			}
		})
	}
}

// part keeps the order within each list. The caller holds the lock.
func (c *workerPool[K]) part(things []K) (hopeful, refused []K) {
	for _, thing := range things {
		if c.setbacks[thing].isRefusal {
			refused = append(refused, thing)
		} else {
			hopeful = append(hopeful, thing)
		}
	}
	return hopeful, refused
}

// backlog counts the things that were not refused when they were last tried.
func (c *workerPool[K]) backlog(things []K) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	hopeful, _ := c.part(things)
	return len(hopeful)
}

// take dismisses its worker if it finds nothing.
func (c *workerPool[K]) take(ctx context.Context) (thing K, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for len(c.queue) > 0 && ctx.Err() == nil && !now.Before(c.quietUntil) {
		thing, c.queue = c.queue[0], c.queue[1:]
		if !c.busy[thing] && !now.Before(c.setbacks[thing].until) {
			c.busy[thing] = true
			return thing, true
		}
	}
	c.atWork--
	return thing, false
}

func (c *workerPool[K]) finish(thing K, err error) (isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.busy, thing)
	if err == nil {
		delete(c.setbacks, thing)
		return false
	}
	last, now := c.setbacks[thing], time.Now()
	rest := min(max(2*last.rest, pollInterval), c.maxPause)
	c.setbacks[thing] = setback{err.Error(), rest, now.Add(rest), api.AboutAgreement(err)}
	if delay := api.Delay(err); delay > 0 {
		c.quietUntil = now.Add(min(delay, maxRetryAfter))
	}
	return err.Error() != last.message
}
