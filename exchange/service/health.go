package service

import (
	"context"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Ready says why the service could not sign a record now, or returns nil. It
// fetches the origin's authority. Its error holds no secret.
func (s *Service) Ready(ctx context.Context) error {
	if err := s.db.CheckInPlace(); err != nil {
		return err
	}
	seen, err := api.Observe(ctx, s.watch)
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

// Health is what an operator watches of a running service.
type Health struct {
	Agreements    int64
	BarredClients int64
	StoreBytes    int64
	// Revision is the newest of the origin's authority in the store, which ends at AuthorityExpiresAt.
	Revision           int64
	AuthorityExpiresAt time.Time
	// ClockAhead is the service's clock less the origin's, at the last Ready or Refresh.
	ClockAhead time.Duration
}

// Health reads the store, and uses no network.
func (s *Service) Health(ctx context.Context) (Health, error) {
	health := Health{ClockAhead: time.Duration(s.skew.Load())}
	// No row of ledgers is ever deleted, so the last rowid counts them without a scan.
	err := s.db.QueryRowContext(ctx, `SELECT (SELECT coalesce(max(rowid), 0) FROM ledgers), (SELECT count(*) FROM barred_parties),
		page_count * page_size FROM pragma_page_count, pragma_page_size`).Scan(&health.Agreements, &health.BarredClients, &health.StoreBytes)
	if err != nil {
		return Health{}, err
	}
	chain, err := s.db.History.Load(ctx)
	if err != nil {
		return Health{}, err
	}
	if newest := chain.Newest(); newest != nil {
		health.Revision = int64(newest.Body.Revision)
		health.AuthorityExpiresAt = newest.Body.ExpiresAt.Std()
	}
	return health, nil
}
