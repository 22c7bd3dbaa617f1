package rules

import (
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// CheckLogTime requires that a line of a log is no earlier than the receipt,
// nor than the line before it. For the first line, previous is 0.
func (a *Agreement) CheckLogTime(log wire.Section, at, previous wire.Time) wire.Faults {
	earliest := a.Receipt.Body.IssuedAt
	if log == wire.Payments {
		earliest = earliest.Add(-wire.Skew)
	}
	switch {
	case at < earliest:
		return wire.Faultf(wire.BadChronology, "its time, %s, is before the receipt's issue at %s",
			at, a.Receipt.Body.IssuedAt)
	case at < previous:
		return wire.Faultf(wire.BadChronology, "its time, %s, is before that of the line before it, %s", at, previous)
	}
	return nil
}

// AgreementState is what the payments and statuses so far say of an agreement.
type AgreementState struct {
	Confirmed  *wire.Payment // the confirmed payment
	Final      *wire.Status  // the first status of version 2
	LastActive wire.Time     // the issue of the latest active status
}

// RevokedAt returns when a revocation took effect, if there is one.
func (s *AgreementState) RevokedAt() (wire.Time, bool) {
	if s.Final == nil || s.Final.State != wire.Revoked {
		return 0, false
	}
	return s.Final.EffectiveAt, true
}

// StateAt returns the agreement's state at a time, and when its access ends.
func (a *Agreement) StateAt(s *AgreementState, at wire.Time) (state wire.State, accessEnds wire.Time) {
	if revoked, ok := s.RevokedAt(); ok && revoked <= at {
		return wire.Revoked, revoked
	}
	expires := a.Receipt.Body.AccessExpiresAt
	if at >= expires {
		return wire.Expired, expires
	}
	return wire.Active, expires
}

// AddPayment checks the next payment, and notes it in s.
func (a *Agreement) AddPayment(s *AgreementState, payment *wire.Payment) wire.Faults {
	var c checks
	a.checkBelongs(&c, payment.Binding, payment.AgreementID)
	same(&c, "mandate_digest", payment.MandateDigest, "the mandate's digest", a.Mandate.Digest)
	if price := a.Offer.Body.Price; payment.Amount != price.Amount || payment.Currency != price.Currency {
		c.fail(wire.PaymentGate, "payment %q is of %s, but the price is %s",
			payment.PaymentID, Money(payment.Amount, payment.Currency), Money(price.Amount, price.Currency))
	}
	if s.Confirmed != nil {
		c.fail(wire.PaymentGate, "payment %q follows the confirmed payment %q", payment.PaymentID, s.Confirmed.PaymentID)
	} else if payment.State == wire.Confirmed {
		s.Confirmed = payment
	}
	return c.faults
}

// AddStatus checks the next status, and notes it in s if it is sound.
func (a *Agreement) AddStatus(s *AgreementState, status *wire.Status) wire.Faults {
	var c checks
	a.checkBelongs(&c, status.Binding, status.AgreementID)
	same(&c, "receipt_digest", status.ReceiptDigest, "the receipt's digest", a.Receipt.Digest)
	if breach := a.lifecycleBreach(s, status); breach != "" {
		c.fail(wire.BadLifecycle, "the %s status of version %d, effective at %s and issued at %s, %s",
			status.State, status.Version, status.EffectiveAt, status.IssuedAt, breach)
	}
	switch {
	case len(c.faults) > 0:
	case status.State == wire.Active:
		s.LastActive = max(s.LastActive, status.IssuedAt)
	case s.Final == nil:
		s.Final = status
	}
	return c.faults
}

func (a *Agreement) lifecycleBreach(s *AgreementState, status *wire.Status) string {
	receipt := a.Receipt.Body
	active := status.State == wire.Active
	switch {
	case status.IssuedAt < status.EffectiveAt:
		return "is issued before it is effective"
	case active && status.Version != 1:
		return "must have version 1"
	case active && status.EffectiveAt != receipt.IssuedAt:
		return "must be effective at the receipt's issue"
	case active && status.IssuedAt >= receipt.AccessExpiresAt:
		return "is issued after access expired"
	case active && s.Final != nil:
		return "follows a status that ended the agreement"
	case active:
		return ""
	case status.Version != 2:
		return "must have version 2"
	case status.State == wire.Expired && status.EffectiveAt != receipt.AccessExpiresAt:
		return "must be effective when access expires"
	case status.State == wire.Revoked && !status.EffectiveAt.Within(receipt.IssuedAt, receipt.AccessExpiresAt):
		return "must be effective within the access window"
	case s.Final != nil && (status.State != s.Final.State || status.EffectiveAt != s.Final.EffectiveAt):
		return "disagrees with an earlier status of version 2"
	case s.LastActive > status.EffectiveAt:
		return "is effective before an active status was issued"
	}
	return ""
}

// CheckAdmission requires that the agreement allowed the admission.
func (a *Agreement) CheckAdmission(s *AgreementState, admission *wire.Admission) wire.Faults {
	var c checks
	offer, id, at := &a.Offer.Body, admission.RequestID, admission.AdmittedAt
	if !offer.Actions.HasAll(admission.Actions) || !offer.Purposes.HasAll(admission.Purposes) {
		c.fail(wire.BadLifecycle, "admission %q is for %v and %v, but %v and %v were accepted",
			id, admission.Actions, admission.Purposes, offer.Actions, offer.Purposes)
	}
	if revoked, ok := s.RevokedAt(); ok && at > revoked {
		c.fail(wire.BadLifecycle, "admission %q is at %s, after the revocation at %s", id, at, revoked)
	} else if expires := a.Receipt.Body.AccessExpiresAt; at >= expires {
		c.fail(wire.BadLifecycle, "admission %q is at %s, but access expired at %s", id, at, expires)
	}
	return c.faults
}

// CheckPaid requires, of a paid agreement, a payment confirmed by that time.
func (a *Agreement) CheckPaid(s *AgreementState, at wire.Time) wire.Faults {
	switch {
	case !a.Profile.Paid:
		return nil
	case s.Confirmed == nil:
		return wire.Faultf(wire.PaymentGate, "access at %s has no confirmed payment", at)
	case at < s.Confirmed.IssuedAt:
		return wire.Faultf(wire.PaymentGate, "access at %s is before the payment was confirmed at %s",
			at, s.Confirmed.IssuedAt)
	}
	return nil
}

// CheckAsset requires that an asset, and its resource, are of the origin.
func CheckAsset(origin wire.Origin, asset *wire.Asset) wire.Faults {
	var c checks
	same(&c, "origin", asset.Origin, "the binding's", origin)
	same(&c, "the origin of resource_url", asset.ResourceURL.Origin(), "the binding's", origin)
	return c.faults
}

// CheckOfferedAsset requires that the offer's asset is of the offer's resource.
func (a *Agreement) CheckOfferedAsset(asset *wire.Asset) wire.Faults {
	var c checks
	same(&c, "the resource_url of the offer's asset", asset.ResourceURL, "the offer's", a.Offer.Body.ResourceURL)
	return c.faults
}
