package rules

import (
	"fmt"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

type signerRule struct {
	capability wire.Word
	bound      bool // only the bound service may sign it
	// A record signed after withdrawal is otherwise only a finding, so that an
	// origin which publishes late cannot void honest evidence.
	voidAfterWithdrawal bool
}

var signers = map[wire.Kind]signerRule{
	wire.KindReceipt:  {wire.IssueAgreements, true, true},
	wire.KindManifest: {wire.ExportEvidence, true, true},
	wire.KindShipment: {wire.ExportEvidence, true, true},
	wire.KindStatus:   {wire.IssueStatus, true, false},
	wire.KindIntake:   {wire.ReceiveEvents, true, false},
	wire.KindPayment:  {wire.VerifyPayments, false, false},
	wire.KindAsset:    {wire.PublishAssets, false, false},
}

// Scope is what a record is about.
type Scope struct {
	Binding wire.Binding
	// Resource is the offer's, or an asset's own. It is empty for a shipment, and in a
	// bundle that is already refused for want of an offer; the prefixes are then not checked.
	Resource wire.URL
}

// appointed returns the key that a revision lists as kid, and whether its
// service may sign that kind of record in scope.
func appointed(authority *wire.Authority, kind wire.Kind, kid wire.ID, scope Scope) (*wire.ServiceKey, error) {
	rule := signers[kind]
	service, key := authority.Key(kid)
	switch {
	case key == nil:
		return nil, fmt.Errorf("revision %d does not list key %q", authority.Revision, kid)
	case rule.bound && !service.Binding(authority.Origin).Equal(scope.Binding):
		return key, fmt.Errorf("revision %d lists key %q under service %q of %s, which is not the agreement's "+
			"service, issuer and delegation",
			authority.Revision, kid, service.ServiceID, service.Issuer)
	case !service.Capabilities.Has(rule.capability):
		return key, fmt.Errorf("revision %d does not grant %s to service %q", authority.Revision, rule.capability,
			service.ServiceID)
	case scope.Resource != "" && !service.Covers(scope.Resource):
		return key, fmt.Errorf("revision %d gives service %q no prefix of %s", authority.Revision, service.ServiceID,
			wire.Quote(scope.Resource))
	}
	return key, nil
}

// Permit returns the key listed as kid, if any, and an error unless the
// revision is in force at that time and lets the key sign that kind of record.
func Permit(authority *wire.Authority, kind wire.Kind, kid wire.ID, scope Scope, at wire.Time) (*wire.ServiceKey, error) {
	key, err := appointed(authority, kind, kid, scope)
	switch {
	case err != nil:
	case !at.Within(key.NotBefore, key.NotAfter):
		err = fmt.Errorf("key %q is valid from %s until %s, not at %s", kid, key.NotBefore, key.NotAfter, at)
	case !at.Within(authority.IssuedAt, authority.ExpiresAt):
		err = fmt.Errorf("revision %d is valid from %s until %s, not at %s", authority.Revision, authority.IssuedAt,
			authority.ExpiresAt, at)
	}
	return key, err
}

// SigningKid finds the kid under which a revision lets key sign that kind of
// record at that time, or says why there is none.
func SigningKid(authority *wire.Authority, kind wire.Kind, key wire.JWK, scope Scope, at wire.Time) (wire.ID, error) {
	var err error
	for _, service := range authority.Services {
		for _, listed := range service.Keys {
			if listed.JWK != key {
				continue
			}
			_, err = Permit(authority, kind, listed.Kid, scope, at)
			if err == nil {
				return listed.Kid, nil
			}
		}
	}
	if err != nil {
		return "", err
	}
	return "", fmt.Errorf("revision %d of the authority of %s does not list the key with thumbprint %s",
		authority.Revision, authority.Origin, key.Thumbprint())
}

// Authorization is the chain's verdict on a record's signer. The signature is
// still to be checked, under Key.
type Authorization struct {
	Key       *wire.JWK // nil when the cited revision does not list the kid
	Withdrawn bool      // signed after withdrawal, where that is only a finding
}

// Authorize decides whether kid may sign a record with that citation.
func (c *Chain) Authorize(cited wire.Citation, kid wire.ID, scope Scope) (Authorization, wire.Faults) {
	var result Authorization
	position, known := c.position[cited.Authority]
	if !known {
		return result, wire.Faultf(wire.UntrustedAuthority, "the %s cites authority %s, which is not known",
			cited.Kind, cited.Authority)
	}
	key, err := Permit(&c.revisions[position].Body, cited.Kind, kid, scope, cited.At)
	if key != nil {
		result.Key = &key.JWK
	}
	if err != nil {
		return result, wire.Faultf(wire.UnauthorizedSigner, "the %s is not permitted: %v", cited.Kind, err)
	}
	by := c.grant(position, cited.Kind, key, scope).withdrawnBy(cited.At)
	if by != nil && signers[cited.Kind].voidAfterWithdrawal {
		return result, signedAfterWithdrawal(cited.Kind, kid, cited.At, by)
	}
	result.Withdrawn = by != nil
	return result, nil
}

// Verify is Authorize and then the signature, for a caller with one record.
func Verify[T wire.AuthorityRecord](c *Chain, record *wire.Signed[T], scope Scope) (Authorization, wire.Faults) {
	authorization, faults := c.Authorize((*record.Body).Cite(), record.Kid, scope)
	if len(faults) == 0 && !record.SignedBy(*authorization.Key) {
		faults = BadSignature(&record.Envelope)
	}
	return authorization, faults
}

// BadSignature is the fault of a signature that does not verify.
func BadSignature(record *wire.Envelope) wire.Faults {
	return wire.Faultf(wire.BadSignature, "the %s's signature does not verify under key %q", record.Kind, record.Kid)
}
