package service

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// skewOf is how far the service's clock is ahead of the origin's. It is zero if
// the origin states no date.
func skewOf(seen watch.Observation, now time.Time) time.Duration {
	if seen.Date.IsZero() {
		return 0
	}
	// The time since the fetch is measured by a clock that cannot be set.
	originNow := seen.Date.Add(now.Sub(seen.At))
	return now.Sub(originNow).Truncate(time.Second)
}

// checkClock refuses a write while the clock is far from the origin's. No row is dated before an earlier one, so one
// that is dated ahead would make all the reports that follow it late.
func (s *Service) checkClock(seen watch.Observation, now time.Time) error {
	skew := skewOf(seen, now)
	if skew.Abs() <= s.config.MaxSkew {
		return nil
	}
	return api.ClockSkewed.Because("the service's clock is %s the origin's; nothing is signed until they are within %s", watch.DescribeSkew(skew), s.config.MaxSkew)
}
