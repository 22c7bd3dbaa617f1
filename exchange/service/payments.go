package service

import (
	"cmp"
	"context"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// payment records a payment service's statement. Whoever carries it here, it is
// the signature that counts.
func (s *Service) payment(c *call) ([]byte, error) {
	a, err := s.reach(c, wire.ID(c.id))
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
	original := func(ctx context.Context, q rowReader) ([]byte, error) {
		kept, err := stored[wire.Payment](ctx, q, `SELECT jws FROM payment_ids JOIN payments USING (agreement_id, sequence) WHERE agreement_id = ? AND payment_id = ?`,
			a.ID, payment.Body.PaymentID)
		if known, err := found(err); !known {
			return nil, err
		}
		if !api.SamePayment(*kept.Body, *payment.Body) {
			return nil, api.IdempotencyConflict.Because("payment %q was already recorded, as %s at %s; give each attempt its own id", kept.Body.PaymentID, kept.Body.State, kept.Body.IssuedAt)
		}
		return wire.Encode(api.Payment{Payment: kept.Token}), nil
	}
	return s.once(c, original, nil, func(st *step) ([]byte, error) {
		l, err := st.open(a)
		if err != nil {
			return nil, err
		}
		if err := l.checkPayment(payment); err != nil {
			return nil, err
		}
		l.Confirmed = payment.Body.State == wire.Confirmed
		if err := l.count(&l.Payments, wire.PaymentLine{Payment: payment.Token}, false); err != nil {
			return nil, err
		}
		return wire.Encode(body), cmp.Or(
			st.AddPayment(a.ID, payment.Token), st.exec(`INSERT INTO payment_ids VALUES (?, ?, ?)`, a.ID, payment.Body.PaymentID, l.Payments))
	})
}

func (l *ledger) checkPayment(payment *wire.Signed[wire.Payment]) error {
	current, issued := &l.authority().Body, payment.Body.IssuedAt
	err := l.require(func(at wire.Time) error { return l.service.store.tenant.Appointed(current, at, "", l.resource()) })
	if err = cmp.Or(err, api.Refuse(api.Authentic(l.chain, payment, l.Scope()))); err != nil {
		return err
	}
	// The signer must be appointed now too, or a withdrawn one could backdate.
	if key, err := rules.Permit(current, wire.KindPayment, payment.Kid, l.Scope(), l.at); err != nil || !payment.SignedBy(key.JWK) {
		return api.Refuse(wire.Faultf(wire.UnauthorizedSigner, "the current authority does not let key %q verify payments for this resource", payment.Kid))
	}
	standing, _, err := l.standing()
	if err != nil {
		return err
	}
	var previous wire.Time
	if l.Payments > 0 {
		last, err := stored[wire.Payment](l.ctx, l.step, `SELECT jws FROM payments WHERE agreement_id = ? AND sequence = ?`, l.ID, l.Payments)
		if err != nil {
			return err
		}
		previous = last.Body.IssuedAt
	}
	if err := api.Refuse(l.AddPayment(standing, payment.Body), l.CheckLogTime(wire.Payments, issued, previous)); err != nil {
		return err
	}
	return l.notFuture("payment", issued)
}

// notFuture keeps another signer's clock from dating a row after a snapshot taken now.
func (st *step) notFuture(what string, stated wire.Time) error {
	if stated > st.at {
		return api.Postpone(wire.Faultf(wire.BadChronology, "the %s is dated %s, and the service's clock says %s; retry then", what, stated, st.at))
	}
	return nil
}
