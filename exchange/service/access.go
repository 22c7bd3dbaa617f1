package service

import (
	"cmp"

	"github.com/odexaevidence/odexa-evidence/exchange/service/internal/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

const (
	tokenLifetime wire.Seconds = 300
	// admissionLifetime is how long a gateway has to begin a delivery.
	admissionLifetime wire.Seconds = 30
)

func (tx *transaction) requireActive(a *storage.Agreement, lifecycle *rules.AgreementState) error {
	return tx.Require(func(at wire.Time) error {
		switch state, ended := a.State(lifecycle, at); {
		case state == wire.Expired:
			return api.AgreementExpired.Because("access under the agreement ended at %s", ended)
		case state == wire.Revoked && lifecycle.Final == nil:
			return api.AgreementRevoked.Because(
				"access ended when the service was restored from a backup; make a new agreement")
		case state == wire.Revoked:
			return api.AgreementRevoked.Because("the agreement was revoked at %s", ended)
		}
		return nil
	})
}

// requireUsable requires that nothing has ended access under the agreement. A handover ends it too, since granting
// access takes the right to issue agreements.
func (l *lockedAgreement) requireUsable(lifecycle *rules.AgreementState, currentPolicy wire.Digest) error {
	if _, err := l.signer(wire.KindReceipt, l.resource()); err != nil {
		return err
	}
	if err := l.requireActive(l.Agreement, lifecycle); err != nil {
		return err
	}
	if currentPolicy != l.Offer.Body.PolicyDigest {
		return api.PolicyChanged.Because("the origin has changed its policy since the agreement; make a new one")
	}
	return nil
}

// requireAccess checks all that a token and an admission both need.
func (l *lockedAgreement) requireAccess(current *currentPolicy) (*rules.AgreementState, error) {
	lifecycle, _, err := l.Lifecycle()
	if err != nil {
		return nil, err
	}
	if err := l.requireUsable(lifecycle, current.Digest); err != nil {
		return nil, err
	}
	if err := l.requirePolicy(current); err != nil {
		return nil, err
	}
	if faults := l.CheckPaid(lifecycle, l.At); len(faults) > 0 {
		return nil, api.PaymentRequired.Because("%s", faults[0].Message)
	}
	return lifecycle, nil
}

func (tx *transaction) requireBefore(expires wire.Time, what string) error {
	return tx.Require(func(at wire.Time) error {
		if at >= expires {
			return api.InvalidToken.Because("the %s expired at %s; get a new token", what, expires)
		}
		return nil
	})
}

func (s *Service) token(c *call) ([]byte, error) {
	body, err := bodyOf[api.TokenRequest](c)
	if err != nil {
		return nil, err
	}
	a, err := s.callersAgreement(c, body.AgreementID)
	if err != nil {
		return nil, err
	}
	seen, current, err := s.observeWithPolicy(c)
	if err != nil {
		return nil, err
	}
	return s.write(c, seen, onAgreement(a, func(l *lockedAgreement) ([]byte, error) {
		if _, err := l.requireAccess(current); err != nil {
			return nil, err
		}
		token, err := l.issueToken(a, seen)
		return wire.Encode(token), err
	}))
}

// issueToken makes a token for an agreement that gives access now.
func (tx *transaction) issueToken(a *rules.Agreement, seen watch.Observation) (api.Token, error) {
	token := api.Token{
		AgreementID: a.ID, Token: wire.ID(newSecret()),
		ExpiresAt: min(tx.At.Add(tokenLifetime), a.Receipt.Body.AccessExpiresAt),
	}
	if err := tx.requireBefore(token.ExpiresAt, "token"); err != nil {
		return token, err
	}
	if err := tx.DropTokensBefore(wire.TimeOf(seen.At).Add(-tokenLifetime)); err != nil {
		return token, err
	}
	return token, tx.InsertToken(a.ID, hashOf(string(token.Token)), token.ExpiresAt)
}

var errUnknownToken = api.InvalidToken.Because("the token is unknown, has expired, or is not for this gateway")

func findToken(r storage.Reader, token wire.ID) (agreement wire.ID, expires wire.Time, err error) {
	agreement, expires, err = r.Token(hashOf(string(token)))
	known, err := storage.Found(err)
	if err == nil && !known {
		err = errUnknownToken
	}
	return agreement, expires, err
}

func (s *Service) introspect(c *call) ([]byte, error) {
	body, err := bodyOf[api.Introspection](c)
	if err != nil {
		return nil, err
	}
	// Anyone can hand a gateway a made-up token, so that must cost no fetch and no write.
	id, _, err := findToken(s.db.Reader(c.ctx), body.Token)
	if err != nil {
		return nil, err
	}
	a, err := s.callersAgreement(c, id)
	if api.NotFound.Matches(err) {
		return nil, errUnknownToken
	} else if err != nil {
		return nil, err
	}
	neverAgain := func(r storage.Reader) ([]byte, error) {
		used, err := r.IsDecided(body.RequestID)
		if !used {
			return nil, err
		}
		admission, _, err := r.Admission(a.ID, body.RequestID)
		if admission != nil && admission.GatewayID == c.who.id {
			spent := api.AdmittedUnder(a, *admission)
			spent.AuthorityDigest, spent.ExpiresAt = a.Offer.Body.AuthorityDigest, admission.AdmittedAt
			c.header.Set(api.AdmissionHeader, string(wire.Encode(spent)))
		}
		return nil, cmp.Or(err,
			api.RequestReplayed.Because("that request_id was already decided; each delivery needs a new one"))
	}
	var current *currentPolicy
	fetchPolicy := func(watch.Observation) (err error) {
		current, err = s.fetchPolicy(c.ctx)
		return err
	}
	return s.once(c, neverAgain, fetchPolicy, onAgreement(a, func(l *lockedAgreement) ([]byte, error) {
		admission := wire.Admission{
			RequestID: body.RequestID, GatewayID: c.who.id, Actions: body.Actions, Purposes: body.Purposes,
			AdmittedAt: l.At,
		}
		expires, refusal := l.decide(body, &admission, current)
		if refusal != nil {
			if err := l.InsertDecision(body.RequestID, nil); err != nil {
				return nil, err
			}
			return nil, storage.Recorded{Refusal: refusal}
		}
		reply := api.AdmittedUnder(a, admission)
		reply.AuthorityDigest, reply.ExpiresAt = l.Tx.Authority().Digest, expires
		return wire.Encode(reply), l.InsertAdmission(&admission)
	}))
}

// decide checks an admission, and returns the time by which its delivery must begin. It writes nothing.
func (l *lockedAgreement) decide(
	asked *api.Introspection, admission *wire.Admission, current *currentPolicy,
) (wire.Time, error) {
	lifecycle, err := l.requireAccess(current)
	if err != nil {
		return 0, err
	}
	_, expires, err := findToken(l.Reader, asked.Token)
	if err != nil {
		return 0, err
	}
	if err := l.requireBefore(expires, "token"); err != nil {
		return 0, err
	}
	if asked.ResourceURL != l.resource() {
		return 0, api.OutsideScope.Because("the agreement is for another resource than %s",
			wire.Quote(asked.ResourceURL))
	}
	if faults := l.CheckAdmission(lifecycle, admission); len(faults) > 0 {
		return 0, api.OutsideScope.Because("%s", faults[0].Message)
	}
	expires = min(expires, l.At.Add(admissionLifetime))
	return expires, l.requireBefore(expires, "admission")
}
