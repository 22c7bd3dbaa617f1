// Package policy reads an origin's policy and decides what it grants a request (docs/exchange-api.md). The service
// offers what [Document.Evaluate] returns, and the agent checks the offer with the same function.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// Document is the policy at /odexa.json. It is closed, unlike the policy in a bundle: a rule that a service does not
// understand must not be skipped.
type Document struct {
	wire.Policy
	IssuedAt  wire.Time `json:"issued_at"`
	ExpiresAt wire.Time `json:"expires_at"`
	Rules     []Rule    `json:"rules"`
}

// Rule matches each action and purpose that it lists, for the resources under its prefixes. If it names
// principals, it matches only their requests.
type Rule struct {
	ResourcePrefixes []wire.URL `json:"resource_prefixes"`
	Actions          wire.Words `json:"actions"`
	Purposes         wire.Words `json:"purposes"`
	Principals       []wire.ID  `json:"principals,omitzero"`
	Deny             bool       `json:"deny,omitzero"`
	Allow            *Allowance `json:"allow,omitzero"`
}

// Allowance is the conditions on which a rule allows.
type Allowance struct {
	MaxAccessSeconds wire.Seconds `json:"max_access_seconds"`
	MaxUseSeconds    wire.Seconds `json:"max_use_seconds"`
	RetentionSeconds wire.Seconds `json:"retention_seconds"`
	ReportUsage      []Duty       `json:"report_usage,omitzero"`
	Price            *wire.Price  `json:"price,omitzero"`
	Asset            bool         `json:"asset,omitzero"`
}

// Duty is a duty to report. Without an endpoint it is owed to whichever service makes the agreement, so that a handover
// needs no new policy.
type Duty struct {
	Endpoint        wire.URL     `json:"endpoint,omitzero"`
	DeadlineSeconds wire.Seconds `json:"deadline_seconds"`
}

func (r *Rule) Validate() error {
	if r.Deny == (r.Allow != nil) {
		return errors.New(`must have either "allow" or "deny": true`)
	}
	if len(r.ResourcePrefixes) == 0 {
		return errors.New("must have a resource prefix")
	}
	if r.Principals != nil && len(r.Principals) == 0 {
		return errors.New(`must name a principal in "principals", or leave that out to match every one`)
	}
	for _, prefix := range r.ResourcePrefixes {
		if err := CheckSpelling(prefix); err != nil {
			return fmt.Errorf("has a prefix that no request can match: %w", err)
		}
	}
	return nil
}

// IsFor reports whether the rule can match a principal's requests.
func (r *Rule) IsFor(principal wire.ID) bool {
	return r.Principals == nil || slices.Contains(r.Principals, principal)
}

// Covers reports whether a resource is under one of the rule's prefixes.
func (r *Rule) Covers(resource wire.URL) bool {
	resource = fold(resource)
	return slices.ContainsFunc(r.ResourcePrefixes, func(prefix wire.URL) bool { return resource.Under(fold(prefix)) })
}

func (d *Document) Validate() error {
	for i, rule := range d.Rules {
		for _, prefix := range rule.ResourcePrefixes {
			if prefix.Origin() != d.Origin {
				return fmt.Errorf("has in rules[%d] the prefix %s, which is not of %s", i, wire.Quote(prefix), d.Origin)
			}
		}
	}
	return nil
}

// Evidence returns the part of a policy that an agreement's records cite.
func Evidence(document *wire.Doc[Document]) *wire.Doc[wire.Policy] {
	return &wire.Doc[wire.Policy]{Body: document.Body.Policy, Bytes: document.Bytes, Digest: document.Digest}
}

// Grant is the terms that a policy sets for a request.
type Grant struct {
	RetentionSeconds wire.Seconds
	ReportUsage      []wire.Destination // by endpoint
	Price            *wire.Price
	Asset            bool
}

// Evaluate requires that each pair of an action and a purpose is allowed by a rule and denied by none. The strictest of
// the matching rules' conditions hold. events is the endpoint of the service that would make the agreement.
func (d *Document) Evaluate(request *wire.Request, events wire.URL) (Grant, error) {
	if err := CheckSpelling(request.ResourceURL); err != nil {
		return Grant{}, err
	}
	applies := make([]bool, len(d.Rules))
	for _, action := range request.Actions {
		for _, purpose := range request.Purposes {
			allowed := false
			for i, rule := range d.Rules {
				if !rule.Actions.Has(action) || !rule.Purposes.Has(purpose) || !rule.IsFor(request.PrincipalID) ||
					!rule.Covers(request.ResourceURL) {
					continue
				}
				if rule.Deny {
					return Grant{}, fmt.Errorf("the policy denies %s of this resource for %s", action, purpose)
				}
				applies[i] = true
				allowed = true
			}
			if !allowed {
				return Grant{}, fmt.Errorf("no rule of the policy allows %s of this resource for %s, to principal %q",
					action, purpose, request.PrincipalID)
			}
		}
	}
	var allowances []*Allowance
	for i, rule := range d.Rules {
		if applies[i] {
			allowances = append(allowances, rule.Allow)
		}
	}
	return combine(allowances, request, events)
}

func combine(allowances []*Allowance, request *wire.Request, events wire.URL) (Grant, error) {
	grant := Grant{RetentionSeconds: allowances[0].RetentionSeconds}
	deadlines := map[wire.URL]wire.Seconds{}
	for _, allowance := range allowances {
		switch price := allowance.Price; {
		case request.AccessSeconds < 1 || request.AccessSeconds > allowance.MaxAccessSeconds:
			return Grant{}, fmt.Errorf("the policy allows access for 1 to %d seconds, not %d",
				allowance.MaxAccessSeconds, request.AccessSeconds)
		case request.UseSeconds < 1 || request.UseSeconds > allowance.MaxUseSeconds:
			return Grant{}, fmt.Errorf("the policy allows use for 1 to %d seconds, not %d",
				allowance.MaxUseSeconds, request.UseSeconds)
		case price == nil:
		case grant.Price != nil && (price.Currency != grant.Price.Currency || price.PayeeID != grant.Price.PayeeID):
			return Grant{}, errors.New(
				"the policy's rules for this request name different currencies or payees; ask for less at once")
		case grant.Price == nil || price.Amount > grant.Price.Amount:
			grant.Price = price
		}
		grant.RetentionSeconds = min(grant.RetentionSeconds, allowance.RetentionSeconds)
		grant.Asset = grant.Asset || allowance.Asset
		for _, duty := range allowance.ReportUsage {
			endpoint := cmp.Or(duty.Endpoint, events)
			if earliest, seen := deadlines[endpoint]; !seen || duty.DeadlineSeconds < earliest {
				deadlines[endpoint] = duty.DeadlineSeconds
			}
		}
	}
	for _, endpoint := range slices.Sorted(maps.Keys(deadlines)) {
		grant.ReportUsage = append(grant.ReportUsage, wire.Destination{
			Endpoint: endpoint, DeadlineSeconds: deadlines[endpoint],
		})
	}
	return grant, nil
}

// Matches reports whether an offer's terms are exactly the grant's.
func (g Grant) Matches(offer *wire.Offer) bool {
	return offer.RetentionSeconds == g.RetentionSeconds && wire.Same(offer.Price, g.Price) &&
		(offer.AssetDigest != nil) == g.Asset &&
		len(offer.ReportUsage) == len(g.ReportUsage) &&
		!slices.ContainsFunc(g.ReportUsage, func(duty wire.Destination) bool {
			return !slices.Contains(offer.ReportUsage, duty)
		})
}
