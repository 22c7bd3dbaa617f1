package service

import (
	"context"
	"errors"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Refresh is [Store.Refresh] for a running service, to be called every minute or so. It logs what the operator would
// otherwise learn only from a failed request or export: whatever [Service.Ready] finds, void agreements and barred
// clients.
func (s *Service) Refresh(ctx context.Context) {
	s.refreshing.Lock()
	defer s.refreshing.Unlock()
	if err := s.Ready(ctx); err != nil && ctx.Err() == nil {
		s.config.Log.Warn("the service can sign nothing", "cause", err.Error())
	}
	// What the store already holds is worth judging even during an outage.
	err := errors.Join(s.findVoid(ctx), s.warnOfBarred(ctx))
	if err != nil && ctx.Err() == nil {
		s.config.Log.Warn("cannot read the store", "cause", err.Error())
	}
}

// findVoid logs the agreements that the revisions since its last call have made void. It parses only those with a row
// after such a revision's date, since no other can be.
func (s *Service) findVoid(ctx context.Context) error {
	chain, err := s.db.History.Load(ctx)
	if err != nil {
		return err
	}
	fresh := chain.Revisions()[s.checkedRevisions:]
	if len(fresh) == 0 {
		return nil
	}
	since := fresh[0].Body.IssuedAt.Add(rules.WithdrawalGrace)
	var written map[wire.ID]*storage.Summary
	err = s.db.Transact(ctx, database.Snapshot, func(tx *storage.Tx) (err error) {
		written, err = tx.Summaries(func(summary *storage.Summary) bool { return summary.Latest > since })
		return err
	})
	if err != nil {
		return err
	}
	for id := range written {
		a, err := s.db.Agreement(ctx, id)
		if err != nil {
			return err
		}
		_ = s.checkReceipt(chain, a) // it logs, and there is no request to refuse
	}
	s.checkedRevisions += len(fresh)
	return nil
}

// checkReceipt refuses an agreement that no bundle could carry: one made while the origin had written a withdrawal, and
// did not serve it yet.
func (s *Service) checkReceipt(chain *rules.Chain, a *rules.Agreement) error {
	_, faults := chain.Authorize(a.Receipt.Body.Cite(), a.Receipt.Kid, a.Scope())
	if len(faults) == 0 {
		return nil
	}
	if s.firstTime(notice{"void", a.ID}) {
		s.config.Log.Error("an agreement is void: it takes no more records, and cannot be exported",
			"agreement", string(a.ID), "client", string(a.Offer.Body.ClientID), "cause", faults[0].Message)
	}
	return api.Refuse(wire.Faultf(faults[0].Code,
		"the agreement is void, because the origin published a revision late: %s; make a new agreement",
		faults[0].Message))
}

// warnOfBarred logs each barred party once.
func (s *Service) warnOfBarred(ctx context.Context) error {
	parties, err := s.db.Reader(ctx).BarredParties()
	for _, party := range parties {
		if s.firstTime(notice{"barred", party}) {
			s.config.Log.Warn("the origin has listed a client's key as a service's: "+
				"the client needs a new id and key, and its agreements go on only while the revision before lasts",
				"client", string(party))
		}
	}
	return err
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

// Health reads the store, and does not ask the origin.
func (s *Service) Health(ctx context.Context) (Health, error) {
	agreements, bytes, err := s.db.Usage(ctx)
	if err != nil {
		return Health{}, err
	}
	barred, err := s.db.Reader(ctx).BarredParties()
	if err != nil {
		return Health{}, err
	}
	health := Health{
		Agreements: agreements, BarredClients: int64(len(barred)), StoreBytes: bytes,
		ClockAhead: time.Duration(s.skew.Load()),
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
