package rules

import (
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Agreement is the records that make one agreement. While it is being made, or
// in a damaged bundle, some are nil. The checks of log records need Offer,
// Acceptance and Receipt, with Mandate if paid, and a Check without mismatches.
type Agreement struct {
	Profile wire.Profile
	Binding wire.Binding
	ID      wire.ID

	Authority  *wire.Revision // the one that the offer cites
	Policy     *wire.Doc[wire.Policy]
	Terms      *wire.Digest
	Request    *wire.Doc[wire.Request]
	Offer      *wire.Doc[wire.Offer]
	Mandate    *wire.Signed[wire.Mandate]
	Acceptance *wire.Signed[wire.Acceptance]
	Receipt    *wire.Signed[wire.Receipt]
}

// Scope is what the agreement's records are about.
func (a *Agreement) Scope() Scope {
	scope := Scope{Binding: a.Binding}
	if a.Offer != nil {
		scope.Resource = a.Offer.Body.ResourceURL
	}
	return scope
}

// Due returns the deadline for reports to the events endpoint, if there is one.
func (a *Agreement) Due() (wire.Seconds, bool) {
	if service := a.Authority.Body.Bound(a.Binding); service != nil {
		for _, destination := range a.Offer.Body.ReportUsage {
			if destination.Endpoint == service.EventsEndpoint() {
				return destination.DeadlineSeconds, true
			}
		}
	}
	return 0, false
}

// Deadline is when a copy of content acquired at that time must be gone.
func (a *Agreement) Deadline(acquired wire.Time) wire.Time {
	return CopyDeadline(acquired, a.Offer.Body.RetentionSeconds, a.Receipt.Body.UseExpiresAt)
}

// Accepts reports whether the agreement covers that action and those purposes.
func (a *Agreement) Accepts(action wire.Word, purposes wire.Words) bool {
	return a.Offer.Body.Actions.Has(action) && a.Offer.Body.Purposes.HasAll(purposes)
}

// Check compares the records that are present with the profile and each other.
// It checks no signature.
func (a *Agreement) Check() wire.Faults {
	var c checks
	for _, step := range []struct {
		member  string
		present bool
		check   func(*checks)
	}{
		{wire.PolicyPath, a.Policy != nil, a.checkPolicy},
		{wire.RequestPath, a.Request != nil, func(c *checks) { a.checkRequest(c, &a.Request.Body) }},
		{wire.OfferPath, a.Offer != nil, a.checkOffer},
		{wire.MandatePath, a.Mandate != nil, a.checkMandate},
		{wire.AcceptancePath, a.Acceptance != nil, a.checkAcceptance},
		{wire.ReceiptPath, a.Receipt != nil, a.checkReceipt},
	} {
		if step.present {
			c.member = step.member
			step.check(&c)
		}
	}
	return c.faults
}

func (a *Agreement) checkBinding(c *checks, binding wire.Binding) {
	if !binding.Equal(a.Binding) {
		c.mismatch("binding", binding, "the agreement's", a.Binding)
	}
}

func (a *Agreement) checkBelongs(c *checks, binding wire.Binding, id wire.ID) {
	a.checkBinding(c, binding)
	same(c, "agreement_id", id, "the agreement's", a.ID)
}

func (a *Agreement) checkPolicy(c *checks) {
	same(c, "origin", a.Policy.Body.Origin, "the binding's", a.Binding.Origin)
}

func (a *Agreement) checkRequest(c *checks, request *wire.Request) {
	c.selector(a.Profile, "reporting_profile", request.ReportingProfile)
	a.checkBinding(c, request.Binding)
	same(c, "the origin of resource_url", request.ResourceURL.Origin(), "the binding's", a.Binding.Origin)
}

func (a *Agreement) checkOffer(c *checks) {
	offer := &a.Offer.Body
	a.checkRequest(c, &offer.Request)
	c.marked(a.Profile, "price", offer.Price != nil, a.Profile.Paid)
	c.marked(a.Profile, "asset_digest", offer.AssetDigest != nil, a.Profile.Asset)
	same(c, "expires_at", offer.ExpiresAt, "60 seconds after its issue", offer.IssuedAt.Add(wire.OfferLifetime))
	if a.Request != nil {
		a.checkOfferRepeatsRequest(c)
	}
	if a.Policy != nil {
		same(c, "policy_digest", offer.PolicyDigest, "the policy's digest", a.Policy.Digest)
		same(c, "policy_id", offer.PolicyID, "the policy's", a.Policy.Body.PolicyID)
		same(c, "policy_revision", offer.PolicyRevision, "the policy's", a.Policy.Body.Revision)
	}
	if a.Terms != nil {
		same(c, "terms_digest", offer.TermsDigest, "the digest of the terms", *a.Terms)
	}
	a.checkDestinations(c)
}

func (a *Agreement) checkOfferRepeatsRequest(c *checks) {
	const source = "the request's"
	offer, request := &a.Offer.Body, &a.Request.Body
	same(c, "request_digest", offer.RequestDigest, "the request's digest", a.Request.Digest)
	same(c, "client_id", offer.ClientID, source, request.ClientID)
	same(c, "principal_id", offer.PrincipalID, source, request.PrincipalID)
	same(c, "resource_url", offer.ResourceURL, source, request.ResourceURL)
	same(c, "access_seconds", offer.AccessSeconds, source, request.AccessSeconds)
	same(c, "use_seconds", offer.UseSeconds, source, request.UseSeconds)
	if !slices.Equal(offer.Actions, request.Actions) {
		c.mismatch("actions", offer.Actions, source, request.Actions)
	}
	if !slices.Equal(offer.Purposes, request.Purposes) {
		c.mismatch("purposes", offer.Purposes, source, request.Purposes)
	}
}

func (a *Agreement) checkDestinations(c *checks) {
	destinations := a.Offer.Body.ReportUsage
	seen := map[wire.URL]bool{}
	for _, destination := range destinations {
		if seen[destination.Endpoint] {
			c.fail(wire.RecordMismatch, "report_usage names %s twice", wire.Quote(destination.Endpoint))
			return
		}
		seen[destination.Endpoint] = true
	}
	// Without the bound service there is no events endpoint, and the receipt is unauthorized.
	if !a.Profile.Storage || a.Authority == nil {
		return
	}
	if service := a.Authority.Body.Bound(a.Binding); service != nil &&
		(len(destinations) != 1 || !seen[service.EventsEndpoint()]) {
		c.fail(wire.RecordMismatch, "with storage, report_usage must name %s and nothing else",
			wire.Quote(service.EventsEndpoint()))
	}
}

func (a *Agreement) checkNamesOffer(c *checks, digest wire.Digest, client wire.ID) {
	same(c, "offer_digest", digest, "the offer's digest", a.Offer.Digest)
	same(c, "client_id", client, "the offer's", a.Offer.Body.ClientID)
}

func (a *Agreement) checkMandate(c *checks) {
	mandate := a.Mandate.Body
	c.marked(a.Profile, "a mandate", true, a.Profile.Paid)
	a.checkBinding(c, mandate.Binding)
	if a.Offer != nil {
		a.checkNamesOffer(c, mandate.OfferDigest, mandate.ClientID)
		if price := a.Offer.Body.Price; price != nil && (mandate.Currency != price.Currency ||
			mandate.MaxAmount < price.Amount) {
			c.fail(wire.PaymentGate, "the mandate allows %s, but the price is %s",
				Money(mandate.MaxAmount, mandate.Currency), Money(price.Amount, price.Currency))
		}
	}
	if a.Receipt != nil && mandate.ExpiresAt <= a.Receipt.Body.IssuedAt {
		c.fail(wire.PaymentGate, "the mandate expires at %s, not after the receipt's issue at %s",
			mandate.ExpiresAt, a.Receipt.Body.IssuedAt)
	}
}

func (a *Agreement) checkAcceptance(c *checks) {
	acceptance := a.Acceptance.Body
	c.selector(a.Profile, "reporting_profile", acceptance.ReportingProfile)
	c.marked(a.Profile, "mandate_digest", acceptance.MandateDigest != nil, a.Profile.Paid)
	a.checkBinding(c, acceptance.Binding)
	if a.Offer != nil {
		a.checkNamesOffer(c, acceptance.OfferDigest, acceptance.ClientID)
		same(c, "principal_id", acceptance.PrincipalID, "the offer's", a.Offer.Body.PrincipalID)
		same(c, "nonce", acceptance.Nonce, "the offer's", a.Offer.Body.Nonce)
	}
	if a.Mandate != nil && acceptance.MandateDigest != nil {
		same(c, "mandate_digest", *acceptance.MandateDigest, "the mandate's digest", a.Mandate.Digest)
	}
}

func (a *Agreement) checkReceipt(c *checks) {
	receipt := a.Receipt.Body
	c.selector(a.Profile, "reporting_profile", receipt.ReportingProfile)
	a.checkBelongs(c, receipt.Binding, receipt.AgreementID)
	if a.Acceptance != nil {
		same(c, "acceptance_digest", receipt.AcceptanceDigest, "the acceptance's digest", a.Acceptance.Digest)
	}
	if a.Offer == nil {
		return
	}
	offer := &a.Offer.Body
	a.checkNamesOffer(c, receipt.OfferDigest, receipt.ClientID)
	same(c, "authority_digest", receipt.AuthorityDigest, "the offer's", offer.AuthorityDigest)
	same(c, "access_expires_at", receipt.AccessExpiresAt, "issued_at plus access_seconds",
		receipt.IssuedAt.Add(offer.AccessSeconds))
	same(c, "use_expires_at", receipt.UseExpiresAt, "issued_at plus use_seconds", receipt.IssuedAt.Add(offer.UseSeconds))
	if !receipt.IssuedAt.Within(offer.IssuedAt, offer.ExpiresAt) {
		c.fail(wire.BadChronology, "the receipt is issued at %s, but the offer is open from %s until %s",
			receipt.IssuedAt, offer.IssuedAt, offer.ExpiresAt)
	}
}
