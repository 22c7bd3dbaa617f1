package service

import (
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

func (s *Service) status(c *call) ([]byte, error) {
	a := c.agreement
	// A client that asks too often must cost no fetch and no lock.
	if _, err := c.checkStatusLimit(s.db.Reader(c.ctx), wire.TimeOf(s.config.Clock())); err != nil {
		return nil, err
	}
	seen, err := observe(c.ctx, s.watch)
	if err != nil {
		return nil, err
	}
	return s.write(c, seen, onAgreement(a, func(l *lockedAgreement) ([]byte, error) {
		if err := l.useStatus(c); err != nil {
			return nil, err
		}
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
	original := func(r storage.Reader) ([]byte, error) {
		status, err := r.Revocation(a.ID, c.who.id, body.IdempotencyKey)
		if known, err := storage.Found(err); !known {
			return nil, err
		}
		return wire.Encode(api.Status{Status: status}), nil
	}
	return s.once(c, original, nil, onAgreement(a, func(l *lockedAgreement) ([]byte, error) {
		// Only a revocation that changes nothing counts as a read of the status.
		if l.Ended {
			if err := l.useStatus(c); err != nil {
				return nil, err
			}
		}
		reply, err := l.attest(true)
		if err != nil {
			return nil, err
		}
		return wire.Encode(api.Status{Status: reply.Status}), l.InsertRevocation(c.who.id, body.IdempotencyKey, reply.Status)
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
