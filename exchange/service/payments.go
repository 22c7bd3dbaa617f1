package service

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// payment records a payment service's statement. Its signature is what authorises it, whoever sends it.
func (s *Service) payment(c *call) ([]byte, error) {
	a, err := s.callersAgreement(c, wire.ID(c.id))
	if err != nil {
		return nil, err
	}
	if !a.Profile.Paid {
		return nil, api.Refuse(wire.Faultf(wire.ProfileMismatch, "a free agreement has no payments"))
	}
	body, err := bodyOf[api.Payment](c)
	if err != nil {
		return nil, err
	}
	payment, err := recordOf[wire.Payment](body.Payment)
	if err != nil {
		return nil, err
	}
	original := func(ctx context.Context, q storage.Querier) ([]byte, error) {
		kept, err := storage.Signed[wire.Payment](ctx, q, `SELECT jws FROM payment_ids JOIN payments USING (agreement_id, sequence) WHERE agreement_id = ? AND payment_id = ?`,
			a.ID, payment.Body.PaymentID)
		if known, err := storage.Found(err); !known {
			return nil, err
		}
		if !api.SamePayment(*kept.Body, *payment.Body) {
			return nil, api.IdempotencyConflict.Because("payment %q was already recorded, as %s at %s; give each attempt its own id", kept.Body.PaymentID, kept.Body.State, kept.Body.IssuedAt)
		}
		return wire.Encode(api.Payment{Payment: kept.Token}), nil
	}
	reply, err := s.once(c, original, nil, func(tx *transaction) ([]byte, error) {
		locked, err := tx.open(a)
		if err != nil {
			return nil, err
		}
		if err := locked.checkPayment(payment); err != nil {
			return nil, err
		}
		return wire.Encode(body), locked.InsertPayment(payment)
	})
	if err == nil && payment.Body.State == wire.Confirmed {
		s.warnIfUnusable(c, a, payment.Body.PaymentID)
	}
	return reply, err
}

// warnIfUnusable tells the sender and the log of a payment that buys no access. The money has moved in any case, so the
// payment is recorded first, and a failure of this check is ignored.
func (s *Service) warnIfUnusable(c *call, a *rules.Agreement, payment wire.ID) {
	policy := a.Offer.Body.PolicyDigest
	if current, err := s.fetchPolicy(c.ctx); err == nil {
		policy = current.Digest
	}
	err := s.db.Transact(c.ctx, s.db.Read, func(tx *storage.Tx) error {
		tx.At = wire.TimeOf(s.config.Clock())
		locked, err := (&transaction{tx, s}).open(a)
		if err != nil {
			return err
		}
		lifecycle, _, err := locked.Lifecycle()
		if err != nil {
			return err
		}
		return locked.requireUsable(lifecycle, policy)
	})
	if api.IsRefusal(err) {
		c.header.Set(api.WarningHeader, err.Error())
		s.config.Log.Warn("a payment was recorded for an agreement that can no longer be used", "agreement", string(a.ID), "payment", string(payment), "cause", err.Error())
	}
}

func (locked *lockedAgreement) checkPayment(payment *wire.Signed[wire.Payment]) error {
	current, issued := &locked.Tx.Authority().Body, payment.Body.IssuedAt
	err := locked.Require(func(at wire.Time) error {
		return locked.service.db.Tenant.Appointed(current, at, "", locked.resource())
	})
	if err != nil {
		return err
	}
	if err := api.Refuse(api.Authentic(locked.Chain, payment, locked.Scope())); err != nil {
		return err
	}
	if locked.Clash != nil && !locked.Clash.Admits(locked.Chain.Revision(payment.Body.AuthorityDigest)) {
		return api.Refuse(wire.Faultf(wire.UntrustedParty, "the payment cites too late a revision: %s", locked.Clash))
	}
	// The signer must be appointed now too, or a withdrawn one could backdate.
	if key, err := rules.Permit(current, wire.KindPayment, payment.Kid, locked.Scope(), locked.At); err != nil || !payment.SignedBy(key.JWK) {
		return api.Refuse(wire.Faultf(wire.UnauthorizedSigner, "the current authority does not let key %q verify payments for this resource", payment.Kid))
	}
	lifecycle, _, err := locked.Lifecycle()
	if err != nil {
		return err
	}
	var previous wire.Time
	if locked.Payments > 0 {
		last, err := storage.RecordAt[wire.Payment](locked.Agreement, wire.Payments, locked.Payments)
		if err != nil {
			return err
		}
		previous = last.Body.IssuedAt
	}
	if err := api.Refuse(locked.AddPayment(lifecycle, payment.Body), locked.CheckLogTime(wire.Payments, issued, previous)); err != nil {
		return err
	}
	return locked.notFuture("payment", issued)
}

// notFuture postpones a record that is dated after the transaction. Otherwise another signer's clock could date a row
// after a snapshot taken now.
func (tx *transaction) notFuture(what string, stated wire.Time) error {
	if stated > tx.At {
		return api.Postpone(wire.Faultf(wire.BadChronology, "the %s is dated %s, and the service's clock says %s; retry then", what, stated, tx.At))
	}
	return nil
}
