package service

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

func (s *Service) status(c *call) ([]byte, error) {
	a := c.agreement
	if err := s.limitStatus(c, a.ID); err != nil {
		return nil, err
	}
	seen, err := api.Observe(c.ctx, s.watch)
	if err != nil {
		return nil, err
	}
	return s.write(c, seen, onAgreement(a, func(l *lockedAgreement) ([]byte, error) {
		reply, err := l.attest(false)
		return wire.Encode(reply), err
	}))
}

func (s *Service) revoke(c *call) ([]byte, error) {
	a := c.agreement
	body, err := bodyOf[api.Revoke](c)
	if err != nil {
		return nil, err
	}
	original := func(ctx context.Context, q storage.Querier) ([]byte, error) {
		var reply api.Status
		known, err := storage.Found(q.QueryRowContext(ctx,
			`SELECT jws FROM revocations WHERE agreement_id = ? AND client_id = ? AND idempotency_key = ?`,
			a.ID, c.who.id, body.IdempotencyKey).Scan(&reply.Status))
		if !known {
			return nil, err
		}
		return wire.Encode(reply), nil
	}
	// Only a revocation that changes nothing counts as a read of the status.
	limitRepeats := func(watch.Observation) error {
		ended, err := storage.Exists(c.ctx, s.db, `SELECT 1 FROM status_history WHERE agreement_id = ? AND version = 2`,
			a.ID)
		if !ended {
			return err
		}
		return s.limitStatus(c, a.ID)
	}
	return s.once(c, original, limitRepeats, onAgreement(a, func(l *lockedAgreement) ([]byte, error) {
		reply, err := l.attest(true)
		if err != nil {
			return nil, err
		}
		return wire.Encode(api.Status{Status: reply.Status}), l.Exec(`INSERT INTO revocations VALUES (?, ?, ?, ?)`,
			a.ID, c.who.id, body.IdempotencyKey, reply.Status)
	}))
}

// attest signs and stores the current status, after revoking if asked to. An agreement that has already ended stays as
// it ended.
func (l *lockedAgreement) attest(revoke bool) (reply api.Status, err error) {
	lifecycle, payment, err := l.Lifecycle()
	if err != nil {
		return reply, err
	}
	signer, err := l.signer(wire.KindStatus, l.resource())
	if err != nil {
		return reply, err
	}
	status := wire.Status{
		Binding: l.Binding, AuthorityDigest: l.cited().Digest, AgreementID: l.ID, ReceiptDigest: l.Receipt.Digest,
		Version: 2, IssuedAt: l.At,
	}
	status.State, status.EffectiveAt = l.State(lifecycle, l.At)
	switch {
	case status.State != wire.Active:
	case revoke:
		status.State, status.EffectiveAt = wire.Revoked, l.At
	default:
		status.Version, status.EffectiveAt = 1, l.Receipt.Body.IssuedAt
		if err := l.requireActive(l.Agreement, lifecycle); err != nil {
			return reply, err
		}
	}
	if err := api.Refuse(l.AddStatus(lifecycle, &status)); err != nil {
		return reply, err
	}
	signed, err := sign(l.transaction, signer, status)
	if err != nil {
		return reply, err
	}
	return api.Status{Status: signed.Token, Payment: payment}, l.InsertStatus(signed)
}
