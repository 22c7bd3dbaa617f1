package service

import (
	"context"
	"fmt"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// Ready says why the service could not sign a record now, or returns nil. It fetches the origin's authority, and has
// the listed key sign a text that is no record. Its error holds no secret.
func (s *Service) Ready(ctx context.Context) error {
	if err := s.db.Check(ctx); err != nil {
		return err
	}
	seen, err := observe(ctx, s.watch)
	if err != nil {
		return err
	}
	now := s.config.Clock()
	s.skew.Store(int64(skewOf(seen, now)))
	if err := s.checkClock(seen, now); err != nil {
		return err
	}
	return s.checkKeys(&seen.Chain.Newest().Body)
}

func (s *Service) checkKeys(authority *wire.Authority) error {
	tenant, now := s.db.Tenant, wire.TimeOf(s.config.Clock())
	if err := tenant.Appointed(authority, now, "", ""); err != nil {
		return err
	}
	for _, key := range s.config.Keys {
		public, _ := wire.PublicOf(key) // New has checked each
		for _, listed := range authority.Bound(tenant.Binding).Keys {
			if listed.JWK == public && now.Within(listed.NotBefore, listed.NotAfter) {
				_, err := es256.Sign(key, []byte("odexa-evidence readiness check"))
				return err
			}
		}
	}
	return fmt.Errorf("revision %d of the authority lists none of its keys for service %q; "+
		"restart with a listed key, or have the origin list this one with `odexa-evidence origin rotate`",
		authority.Revision, tenant.Binding.ServiceID)
}

// skewOf is how far the service's clock is ahead of the origin's. It is zero if the origin states no date.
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
	return api.ClockSkewed.Because("the service's clock is %s the origin's; nothing is signed until they are within %s",
		watch.DescribeSkew(skew), s.config.MaxSkew)
}
