package service

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

type currentPolicy = wire.Doc[policy.Document]

// observeWithPolicy fetches the authority, and then the policy.
func (s *Service) observeWithPolicy(c *call) (watch.Observation, *currentPolicy, error) {
	seen, err := observe(c.ctx, s.watch)
	if err != nil {
		return seen, nil, err
	}
	current, err := s.fetchPolicy(c.ctx)
	return seen, current, err
}

// fetchPolicy fetches the origin's policy, and stores it if it is new. It does so even if the operation is then
// refused, so that an old policy served again gives no agreement its access back.
func (s *Service) fetchPolicy(ctx context.Context) (*currentPolicy, error) {
	current, err := s.policy.Fetch(ctx)
	if err != nil {
		return nil, api.PolicyUnavailable.Because("cannot get the origin's current policy: %v", err)
	}
	if isNew, err := comparePolicy(s.db.Reader(ctx), current); err != nil || !isNew {
		return current, err
	}
	return current, s.db.Transact(ctx, database.Exclusive, func(tx *storage.Tx) error {
		if isNew, err := comparePolicy(tx.Reader, current); err != nil || !isNew {
			return err
		}
		return tx.SetPolicy(current.Body.PolicyID, current.Body.Revision, current.Bytes)
	})
}

// comparePolicy refuses a policy that was superseded: by a later revision, by other bytes under its own revision, or by
// a policy with another id.
func comparePolicy(r storage.Reader, current *currentPolicy) (isNew bool, err error) {
	last, err := r.Policy(current.Body.PolicyID)
	known, err := storage.Found(err)
	switch {
	case err != nil || !known || last.Revision < current.Body.Revision:
		return err == nil, err
	case last.Current && last.Digest == current.Digest.String():
		return false, nil
	}
	return false, api.AuthorityConflict.Because("the origin serves revision %d of policy %q, "+
		"but has served another policy since, or other bytes as revision %d; it must publish a higher revision",
		current.Body.Revision, current.Body.PolicyID, last.Revision)
}

// requirePolicy requires that a fetched policy is still the newest known, and in force.
func (tx *transaction) requirePolicy(current *currentPolicy) error {
	if _, err := comparePolicy(tx.Reader, current); err != nil {
		return err
	}
	return tx.Require(func(at wire.Time) error { return inForce(current, at) })
}

func inForce(current *currentPolicy, at wire.Time) error {
	if body := &current.Body; !at.Within(body.IssuedAt, body.ExpiresAt) {
		return api.PolicyUnavailable.Because("the policy is valid from %s until %s, not at %s",
			body.IssuedAt, body.ExpiresAt, at)
	}
	return nil
}
