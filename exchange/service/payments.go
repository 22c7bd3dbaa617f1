package service

import (
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/database"
	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// payment records a payment service's statement. Its signature is what authorises it, whoever sends it.
func (s *Service) payment(c *call) ([]byte, error) {
	a := c.agreement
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
	original := func(r storage.Reader) ([]byte, error) {
		kept, err := r.Payment(a.ID, payment.Body.PaymentID)
		if known, err := storage.Found(err); !known {
			return nil, err
		}
		if !api.SamePayment(*kept.Body, *payment.Body) {
			return nil, api.IdempotencyConflict.Because(
				"payment %q was already recorded, as %s at %s; give each attempt its own id",
				kept.Body.PaymentID, kept.Body.State, kept.Body.IssuedAt)
		}
		return wire.Encode(api.Payment{Payment: kept.Token}), nil
	}
	reply, err := s.once(c, original, nil, onAgreement(a, func(l *lockedAgreement) ([]byte, error) {
		if err := l.checkPayment(payment); err != nil {
			return nil, err
		}
		return wire.Encode(body), l.InsertPayment(payment)
	}))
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
	err := s.db.Transact(c.ctx, database.Snapshot, func(tx *storage.Tx) error {
		tx.At = wire.TimeOf(s.config.Clock())
		locked, err := s.lock(tx, a)
		if err != nil {
			return err
		}
		lifecycle, _, err := locked.Lifecycle()
		if err != nil {
			return err
		}
		return (&lockedAgreement{&transaction{Tx: tx, service: s}, locked}).requireUsable(lifecycle, policy)
	})
	if api.IsRefusal(err) {
		c.header.Set(api.WarningHeader, err.Error())
		s.config.Log.Warn("a payment was recorded for an agreement that can no longer be used",
			"agreement", string(a.ID), "payment", string(payment), "cause", err.Error())
	}
}

func (l *lockedAgreement) checkPayment(payment *wire.Signed[wire.Payment]) error {
	current, issued := &l.Tx.Authority().Body, payment.Body.IssuedAt
	err := l.Require(func(at wire.Time) error {
		return l.service.db.Tenant.Appointed(current, at, "", l.resource())
	})
	if err != nil {
		return err
	}
	if err := api.Refuse(api.Authentic(l.Chain, payment, l.Scope())); err != nil {
		return err
	}
	if l.Clash != nil && !l.Clash.Admits(l.Chain.Revision(payment.Body.AuthorityDigest)) {
		return api.Refuse(wire.Faultf(wire.UntrustedParty, "the payment cites too late a revision: %s", l.Clash))
	}
	// The signer must be appointed now too, or a withdrawn one could backdate.
	key, err := rules.Permit(current, wire.KindPayment, payment.Kid, l.Scope(), l.At)
	if err != nil || !payment.SignedBy(key.JWK) {
		return api.Refuse(wire.Faultf(wire.UnauthorizedSigner,
			"the current authority does not let key %q verify payments for this resource", payment.Kid))
	}
	lifecycle, _, err := l.Lifecycle()
	if err != nil {
		return err
	}
	var previous wire.Time
	if l.Payments > 0 {
		last, err := storage.RecordAt[wire.Payment](l.Agreement, wire.Payments, l.Payments)
		if err != nil {
			return err
		}
		previous = last.Body.IssuedAt
	}
	if err := api.Refuse(l.AddPayment(lifecycle, payment.Body), l.CheckLogTime(wire.Payments, issued, previous)); err != nil {
		return err
	}
	return l.notFuture("payment", issued)
}

// notFuture postpones a record that is dated after the transaction. Otherwise another signer's clock could date a row
// after a snapshot taken now.
func (tx *transaction) notFuture(what string, stated wire.Time) error {
	if stated > tx.At {
		return api.Postpone(wire.Faultf(wire.BadChronology,
			"the %s is dated %s, and the service's clock says %s; retry then", what, stated, tx.At))
	}
	return nil
}
