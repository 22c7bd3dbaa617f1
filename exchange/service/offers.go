package service

import (
	"crypto/rand"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
	"github.com/odexaevidence/odexa-evidence/internal/store"
)

func (s *Service) offer(c *call) ([]byte, error) {
	request, err := wire.ParseDoc[wire.Request](c.body)
	if err != nil {
		return nil, api.MalformedRequest.Because("%v", err)
	}
	if request.Body.ClientID != c.who.id || request.Body.PrincipalID != c.who.principal {
		return nil, api.WrongClient.Because("this credential is for client %q, on behalf of %q",
			c.who.id, c.who.principal)
	}
	kind, tenant := s.db.Kind, s.db.Tenant
	asked := rules.Agreement{
		Profile: wire.Profile{Storage: kind.Storage, Paid: kind.Paid}, Binding: tenant.Binding, Request: request,
	}
	if err := api.Refuse(asked.Check()); err != nil {
		return nil, err
	}
	seen, current, err := s.observeWithPolicy(c)
	if err != nil {
		return nil, err
	}
	grant, err := current.Body.Evaluate(&request.Body, tenant.EventsEndpoint())
	if err != nil {
		return nil, api.PolicyDenied.Because("%v", err)
	}
	var assets assetClosure
	if grant.Asset {
		assets, err = s.fetchCurrentAsset(c.ctx, seen.Chain, request.Body.ResourceURL)
		if err != nil {
			return nil, err
		}
	}
	return s.write(c, seen, operation{run: func(tx *transaction) ([]byte, error) {
		a := asked
		a.Profile.Asset, a.Authority = grant.Asset, tx.Authority()
		a.Policy, a.Terms = policy.Evidence(current), &s.terms
		if grant.Asset {
			if err := tx.insertAssets(assets); err != nil {
				return nil, err
			}
		}
		if err := tx.requireWholeOffer(current, request.Body.ResourceURL, grant); err != nil {
			return nil, err
		}
		if err := tx.draftOffer(&a, grant, assets); err != nil {
			return nil, err
		}
		if err := tx.AddDocument(store.TermsDocument, s.config.Terms); err != nil {
			return nil, err
		}
		return a.Offer.Bytes, tx.InsertOffer(&a)
	}})
}

// requireWholeOffer requires that the offer could be accepted in its last second, and that a report which it demands
// could be delivered.
func (tx *transaction) requireWholeOffer(current *currentPolicy, resource wire.URL, grant policy.Grant) error {
	last, tenant := tx.At.Add(wire.OfferLifetime-1), tx.service.db.Tenant
	signer, err := tx.signer(wire.KindReceipt, resource)
	if err != nil {
		return err
	}
	isOurs := func(duty wire.Destination) bool { return duty.Endpoint == tenant.EventsEndpoint() }
	if slices.ContainsFunc(grant.ReportUsage, isOurs) {
		if err := tx.permits(wire.KindIntake, signer, resource, tx.At); err != nil {
			return err
		}
	}
	if err := tx.permits(wire.KindReceipt, signer, resource, last); err != nil {
		return err
	}
	if err := tx.requirePolicy(current); err != nil {
		return err
	}
	return inForce(current, last)
}

// draftOffer sets a.Offer. The rules then refuse a price that this kind of store cannot take or lacks, and duties that
// a storage agreement cannot carry.
func (tx *transaction) draftOffer(a *rules.Agreement, grant policy.Grant, assets assetClosure) (err error) {
	offer := wire.Offer{
		Request: a.Request.Body, OfferID: wire.ID("offer-" + rand.Text()), Nonce: wire.ID(newSecret()),
		RequestDigest: a.Request.Digest, AuthorityDigest: a.Authority.Digest,
		PolicyID: a.Policy.Body.PolicyID, PolicyRevision: a.Policy.Body.Revision, PolicyDigest: a.Policy.Digest,
		TermsDigest: *a.Terms, IssuedAt: tx.At, ExpiresAt: tx.At.Add(wire.OfferLifetime),
		RetentionSeconds: grant.RetentionSeconds, ReportUsage: grant.ReportUsage, Price: grant.Price,
	}
	var root *wire.Signed[wire.Asset]
	if grant.Asset {
		root = assets[len(assets)-1]
		offer.AssetDigest = &root.Digest
	}
	a.Offer, err = wire.NewDoc(offer)
	if err != nil {
		return err
	}
	if len(a.Offer.Bytes) > wire.MaxFileBytes {
		return api.Refuse(wire.Faultf(wire.LimitExceeded, "the policy's duties would make an offer of over 1 MiB"))
	}
	faults := a.Check()
	if grant.Asset {
		faults = append(faults, a.CheckOfferedAsset(root.Body)...)
	}
	if len(faults) > 0 {
		return api.Refuse(wire.Faultf(faults[0].Code,
			"this service cannot offer what the policy sets for the request: %s", faults[0].Message))
	}
	return nil
}
