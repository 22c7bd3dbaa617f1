package service

import (
	"maps"
	"math"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Every status is stored, so an agreement may have a burst of them, and then one an interval.
const (
	statusBurst    = 120
	statusInterval = 5 * time.Second
)

// statusLimits holds a limiter for each agreement whose status was read of late. The zero value is ready.
type statusLimits struct {
	mu       sync.Mutex
	limiters map[wire.ID]*rate.Limiter
	sweepAt  int // the number of limiters at which the rested ones are dropped
}

// take uses up one status of an agreement, or returns how long to wait for one.
func (s *statusLimits) take(id wire.ID, now time.Time) (wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	limiter := s.limiters[id]
	if limiter == nil {
		s.evictIdle(now)
		limiter = rate.NewLimiter(rate.Every(statusInterval), statusBurst)
		s.limiters[id] = limiter
	}
	reservation := limiter.ReserveN(now, 1)
	wait = reservation.DelayFrom(now)
	if wait > 0 {
		reservation.CancelAt(now)
	}
	return wait
}

func (s *statusLimits) evictIdle(now time.Time) {
	if s.limiters == nil {
		s.limiters = map[wire.ID]*rate.Limiter{}
	}
	if len(s.limiters) < s.sweepAt {
		return
	}
	maps.DeleteFunc(s.limiters, func(_ wire.ID, limiter *rate.Limiter) bool {
		return limiter.TokensAt(now) >= statusBurst
	})
	s.sweepAt = max(1024, 2*len(s.limiters))
}

func (s *Service) limitStatus(c *call, id wire.ID) error {
	wait := s.statuses.take(id, s.config.Clock())
	if wait == 0 {
		return nil
	}
	seconds := int(math.Ceil(wait.Seconds()))
	c.header.Set("Retry-After", strconv.Itoa(seconds))
	return api.RateLimited.Because(
		"an agreement may have %d statuses at once, and then one every %s; ask again in %d s",
		statusBurst, statusInterval, seconds)
}
