package service

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

func (s *Service) status(c *call) ([]byte, error) {
	a, err := s.callersAgreement(c, wire.ID(c.id))
	if err != nil {
		return nil, err
	}
	if err := s.limitStatus(c, a.ID); err != nil {
		return nil, err
	}
	seen, err := api.Observe(c.ctx, s.watch)
	if err != nil {
		return nil, err
	}
	return s.write(c, seen, func(st *transaction) ([]byte, error) {
		reply, err := st.attest(a, false)
		return wire.Encode(reply), err
	})
}

func (s *Service) revoke(c *call) ([]byte, error) {
	a, err := s.callersAgreement(c, wire.ID(c.id))
	if err != nil {
		return nil, err
	}
	body, err := bodyOf[api.Revoke](c)
	if err != nil {
		return nil, err
	}
	original := func(ctx context.Context, q rowReader) ([]byte, error) {
		var reply api.Status
		known, err := found(q.QueryRowContext(ctx, `SELECT jws FROM revocations WHERE agreement_id = ? AND client_id = ? AND idempotency_key = ?`,
			a.ID, c.who.id, body.IdempotencyKey).Scan(&reply.Status))
		if !known {
			return nil, err
		}
		return wire.Encode(reply), nil
	}
	// Only a revocation that changes nothing counts as a read of the status.
	limitRepeats := func(watch.Observation) error {
		ended, err := found(s.store.statements.QueryRowContext(c.ctx, `SELECT 1 FROM status_history WHERE agreement_id = ? AND version = 2`, a.ID).Scan(new(int)))
		if !ended {
			return err
		}
		return s.limitStatus(c, a.ID)
	}
	return s.once(c, original, limitRepeats, func(st *transaction) ([]byte, error) {
		reply, err := st.attest(a, true)
		if err != nil {
			return nil, err
		}
		return wire.Encode(api.Status{Status: reply.Status}), st.exec(`INSERT INTO revocations VALUES (?, ?, ?, ?)`, a.ID, c.who.id, body.IdempotencyKey, reply.Status)
	})
}

// attest signs and keeps the current status, after revoking if asked to. An
// agreement that has already ended stays as it ended.
func (st *transaction) attest(a *rules.Agreement, revoke bool) (reply api.Status, err error) {
	l, err := st.open(a)
	if err != nil {
		return reply, err
	}
	lifecycle, payment, err := l.lifecycle()
	if err != nil {
		return reply, err
	}
	signer, err := st.signer(wire.KindStatus, l.resource())
	if err != nil {
		return reply, err
	}
	status := wire.Status{Binding: a.Binding, AuthorityDigest: st.cited().Digest, AgreementID: a.ID, ReceiptDigest: a.Receipt.Digest, Version: 2, IssuedAt: st.at}
	status.State, status.EffectiveAt = a.StateAt(lifecycle, st.at)
	switch {
	case status.State != wire.Active:
	case revoke || l.Restored:
		status.State, status.EffectiveAt = wire.Revoked, st.at
	default:
		status.Version, status.EffectiveAt = 1, a.Receipt.Body.IssuedAt
		if err := st.requireActive(a, lifecycle); err != nil {
			return reply, err
		}
	}
	if err := api.Refuse(a.AddStatus(lifecycle, &status)); err != nil {
		return reply, err
	}
	signed, err := wire.Sign(signer, status)
	if err != nil {
		return reply, err
	}
	return api.Status{Status: signed.Token, Payment: payment}, l.insertStatus(signed)
}
