package service

import (
	"crypto/rand"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

func (s *Service) accept(c *call) ([]byte, error) {
	assent, err := s.readAssent(c)
	if err != nil {
		return nil, err
	}
	var current *currentPolicy
	var seen watch.Observation
	fetchPolicy := func(observed watch.Observation) (err error) {
		seen = observed
		current, err = s.fetchPolicy(c.ctx)
		if api.AuthorityConflict.Matches(err) && current.Digest != assent.Offer.Body.PolicyDigest {
			return errStale
		}
		return err
	}
	assent.ID = wire.ID("agreement-" + rand.Text())
	return s.once(c, originalReceipt(assent.Acceptance), fetchPolicy, operation{run: func(tx *transaction) ([]byte, error) {
		a, err := tx.agree(*assent, current)
		if err != nil {
			return nil, err
		}
		reply := api.ReceiptOf(a)
		// A free agreement has just passed every check that a token needs.
		if c.withToken && !a.Profile.Paid {
			token, err := tx.issueToken(a, seen)
			if err != nil {
				return nil, err
			}
			reply.Token = &token
		}
		return wire.Encode(reply), nil
	}})
}

var errStale = api.OfferStale.Because("the origin's policy or authority has changed since the offer; ask for a new one")

// readAssent returns the stored offer with the authenticated acceptance and mandate.
func (s *Service) readAssent(c *call) (*rules.Agreement, error) {
	body, err := bodyOf[api.Accept](c)
	if err != nil {
		return nil, err
	}
	a := &rules.Agreement{Binding: s.db.Tenant.Binding}
	a.Acceptance, err = recordOf[wire.Acceptance](body.Acceptance)
	if err != nil {
		return nil, err
	}
	if body.Mandate != nil {
		a.Mandate, err = recordOf[wire.Mandate](*body.Mandate)
		if err != nil {
			return nil, err
		}
	}
	if a.Acceptance.Body.ClientID != c.who.id || a.Acceptance.Body.ReporterID != c.who.id {
		return nil, api.WrongClient.Because("client_id and reporter_id must both be this credential's, %q", c.who.id)
	}
	err = s.checkSigner(c.ctx, &a.Acceptance.Envelope, c.who.id, wire.RoleAgent)
	if err == nil && a.Mandate != nil {
		err = s.checkSigner(c.ctx, &a.Mandate.Envelope, a.Mandate.Body.PayerID, wire.RolePayer)
	}
	if err != nil {
		return nil, err
	}
	if known, err := storage.Found(s.db.Reader(c.ctx).LoadOffer(a)); err != nil {
		return nil, err
	} else if !known {
		return nil, api.NotFound.Because("this credential was made no offer with that digest; hash the offer's exact bytes")
	}
	a.Profile = s.db.Kind.Profile(&a.Offer.Body)
	if a.Profile.Paid && a.Mandate == nil {
		return nil, api.Refuse(wire.Faultf(wire.PaymentGate, "a paid agreement needs a payer's mandate"))
	}
	return a, api.Refuse(a.Check())
}

// originalReceipt returns a replay for an acceptance. It compares payloads, since one payload has many valid
// signatures.
func originalReceipt(acceptance *wire.Signed[wire.Acceptance]) replay {
	return func(r storage.Reader) ([]byte, error) {
		original, err := r.Accepted(acceptance.Body)
		known, err := storage.Found(err)
		switch {
		case !known:
			return nil, err
		case !original.SameKey:
			return nil, api.OfferTaken.Because("the offer was already accepted, under another idempotency key")
		case original.AcceptanceDigest != acceptance.Digest.String():
			return nil, api.IdempotencyConflict.Because(
				"another acceptance was already made under this idempotency key")
		}
		return wire.Encode(original.Receipt), nil
	}
}

func (tx *transaction) agree(a rules.Agreement, current *currentPolicy) (*rules.Agreement, error) {
	offer := &a.Offer.Body
	tx.At = max(tx.At, offer.IssuedAt)
	a.Authority = tx.Authority()
	if a.Authority.Digest != offer.AuthorityDigest || current.Digest != offer.PolicyDigest {
		return nil, errStale
	}
	err := tx.Require(func(at wire.Time) error {
		if at >= offer.ExpiresAt {
			return api.OfferExpired.Because("the offer expired at %s; ask for a new one", offer.ExpiresAt)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := tx.requirePolicy(current); err != nil {
		return nil, err
	}
	if err := tx.checkPayer(a.Mandate); err != nil {
		return nil, err
	}
	signer, err := tx.signer(wire.KindReceipt, offer.ResourceURL)
	if err != nil {
		return nil, err
	}
	a.Receipt, err = sign(tx, signer, wire.Receipt{
		Binding: a.Binding, AuthorityDigest: a.Authority.Digest, AgreementID: a.ID, ClientID: offer.ClientID,
		OfferDigest: a.Offer.Digest, AcceptanceDigest: a.Acceptance.Digest, ReportingProfile: a.Profile.Selector(),
		IssuedAt: tx.At, AccessExpiresAt: tx.At.Add(offer.AccessSeconds), UseExpiresAt: tx.At.Add(offer.UseSeconds),
	})
	if err != nil {
		return nil, err
	}
	if err := api.Refuse(a.Check()); err != nil {
		return nil, err
	}
	if err := tx.requireActive(&storage.Agreement{Agreement: &a}, new(rules.AgreementState)); err != nil {
		return nil, err
	}
	return &a, tx.InsertAgreement(&a)
}

// checkPayer refuses a mandate whose payer is disabled or barred. Authentication does not, since the mandate comes
// through the agent, without the payer's credential.
func (tx *transaction) checkPayer(mandate *wire.Signed[wire.Mandate]) error {
	if mandate == nil {
		return nil
	}
	payer := mandate.Body.PayerID
	client, err := tx.Client(payer)
	switch {
	case err != nil:
		return err
	case client != nil && client.Barred:
		return refuseBarred(payer)
	case client == nil || client.SecretHash == "":
		return api.Refuse(wire.Faultf(wire.UntrustedParty, "payer %q is disabled", payer))
	}
	return nil
}

// receipt answers with an agreement's stored receipt. That is history, so it needs no current authority.
func (s *Service) receipt(c *call) ([]byte, error) {
	return wire.Encode(api.ReceiptOf(c.agreement)), nil
}
