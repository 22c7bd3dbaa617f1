package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

const callTimeout = time.Minute

// Tenant is one origin's appointment of one service at one address.
type Tenant struct {
	Binding wire.Binding `json:"binding"`
	BaseURL wire.URL     `json:"base_url"`
}

// Appointed requires that a revision is in force at that time, and gives the tenant a capability over a resource. An
// empty capability or resource is not checked.
func (t Tenant) Appointed(authority *wire.Authority, at wire.Time, capability wire.Word, resource wire.URL) error {
	service, id := authority.Bound(t.Binding), t.Binding.ServiceID
	switch {
	case !at.Within(authority.IssuedAt, authority.ExpiresAt):
		return NotAppointed.Because("revision %d of the authority is valid from %s until %s, not at %s",
			authority.Revision, authority.IssuedAt, authority.ExpiresAt, at)
	case service == nil || service.BaseURL != t.BaseURL:
		return NotAppointed.Because("revision %d of the authority of %s does not appoint service %q at %s",
			authority.Revision, authority.Origin, id, t.BaseURL)
	case capability != "" && !service.Capabilities.Has(capability):
		return NotAppointed.Because("revision %d of the authority does not grant %s to service %q",
			authority.Revision, capability, id)
	case resource != "" && !service.Covers(resource):
		return NotAppointed.Because("revision %d of the authority gives service %q no prefix of %s",
			authority.Revision, id, wire.Quote(resource))
	case !slices.ContainsFunc(service.Keys, func(key wire.ServiceKey) bool {
		return at.Within(key.NotBefore, key.NotAfter)
	}):
		return NotAppointed.Because("revision %d of the authority lists no key of service %q that is valid at %s",
			authority.Revision, id, at)
	}
	return nil
}

// Recent requires that an observation is young enough to act on.
func Recent(seen watch.Observation, now time.Time) error {
	if now.Sub(seen.At).Abs() > watch.MaxAge {
		return AuthorityUnavailable.Because("the authority was last seen at %s, too long ago to act on",
			wire.TimeOf(seen.At))
	}
	return nil
}

// Current is Recent, and then Appointed by the newest revision seen.
func (t Tenant) Current(seen watch.Observation, now time.Time, capability wire.Word, resource wire.URL) error {
	if err := Recent(seen, now); err != nil {
		return err
	}
	return t.Appointed(&seen.Chain.Newest().Body, wire.TimeOf(now), capability, resource)
}

// Client calls one service with one credential.
type Client struct {
	Tenant
	ID    wire.ID
	HTTP  *http.Client // follows no redirect
	Clock func() time.Time

	// secret is a function, which no formatter can look into.
	secret func() string
}

// NewClient checks a credential, which must have one of roles. client and clock may be nil.
func NewClient(
	credential exchange.Credential, client *http.Client, clock func() time.Time, roles ...exchange.Role,
) (*Client, error) {
	if !slices.Contains(roles, credential.Role) {
		return nil, fmt.Errorf("the credential of %q has the role %q, and this needs the role %q",
			credential.ClientID, credential.Role, roles[0])
	}
	tenant := Tenant{BaseURL: wire.URL(credential.BaseURL), Binding: wire.Binding{
		ProtocolVersion: wire.ProtocolVersion, Origin: wire.Origin(credential.Origin),
		ServiceID: wire.ID(credential.ServiceID), Issuer: wire.Origin(credential.Issuer),
	}}
	if credential.DelegationID != "" {
		tenant.Binding.DelegationID = new(wire.ID(credential.DelegationID))
	}
	if _, err := wire.NewDoc(tenant); err != nil {
		return nil, fmt.Errorf("in the credential, %w", err)
	}
	if credential.Secret == "" {
		return nil, errors.New(
			"the credential has no secret; encoding one as JSON leaves that out, so keep it with Credential.Save")
	}
	client = cmp.Or(client, http.DefaultClient)
	if clock == nil {
		clock = time.Now
	}
	confined := *client
	confined.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	secret := func() string { return credential.Secret }
	return &Client{Tenant: tenant, ID: wire.ID(credential.ClientID), HTTP: &confined, Clock: clock, secret: secret}, nil
}

// Fingerprint tells this credential from the one that replaces it, and gives nothing of its secret away.
func (c *Client) Fingerprint() string {
	return wire.DigestOf([]byte("odexa-credential-fingerprint " + c.secret())).Hex()[:12]
}

// Watch returns a watch on the client's origin.
func (c *Client) Watch(history watch.History) *watch.Watch {
	return &watch.Watch{Origin: c.Binding.Origin, HTTP: c.HTTP, Clock: c.Clock, History: history}
}

// Call is one request to the service.
type Call struct {
	Route     string // beneath the base URL
	Body      []byte // nil for a GET
	WithToken bool   // sends [TokenHeader]
	// The origin must just have been Seen to grant the service Capability over Resource.
	Seen       watch.Observation
	Capability wire.Word
	Resource   wire.URL
}

// AgreementRoute is the route of one of an agreement's resources.
func AgreementRoute(id wire.ID, name string) string {
	return "agreements/" + url.PathEscape(string(id)) + "/" + name
}

// Send makes a call, and returns the reply's exact bytes.
func (c *Client) Send(ctx context.Context, call Call) ([]byte, error) {
	guard := func() error { return c.Current(call.Seen, c.Clock(), call.Capability, call.Resource) }
	if err := guard(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	// Connecting can take long, so look again between TLS and the first secret byte.
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if err := guard(); err != nil {
			refuse(err)
			got.Conn.Close()
		}
	}})
	method := http.MethodPost
	if call.Body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, string(c.BaseURL)+call.Route, bytes.NewReader(call.Body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.secret())
	request.Header.Set("Content-Type", "application/json")
	if call.WithToken {
		request.Header.Set(TokenHeader, "true")
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		if refusal, ok := errors.AsType[*exchange.Problem](context.Cause(ctx)); ok {
			return nil, refusal
		}
		return nil, fmt.Errorf("cannot reach the service: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		refusal := ProblemIn(response)
		if NotFound.Matches(refusal) {
			return nil, unknownToService{refusal}
		}
		if spent, err := wire.Decode[Admitted]([]byte(response.Header.Get(AdmissionHeader))); err == nil {
			return nil, &Replayed{refusal, spent}
		}
		return nil, refusal
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, wire.MaxFileBytes+1))
	if err == nil && len(body) > wire.MaxFileBytes {
		err = errors.New("it is over the limit of 1 MiB")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the service's reply: %w", err)
	}
	return body, nil
}

// Date returns the Date of the service's answer to a request with no credential, or zero if it has none. A refusal
// tells the time as well as any other answer.
func (c *Client) Date(ctx context.Context) (time.Time, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, string(c.BaseURL), nil)
	if err != nil {
		return time.Time{}, err
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := c.HTTP.Do(request)
	if err != nil {
		return time.Time{}, fmt.Errorf("cannot reach the service: %w", err)
	}
	defer response.Body.Close()
	return watch.DateOf(response.Header), nil
}

// Ask is Send, with the reply decoded.
func Ask[Reply any](ctx context.Context, c *Client, call Call) (*Reply, error) {
	body, err := c.Send(ctx, call)
	if err != nil {
		return nil, err
	}
	reply, err := wire.Decode[Reply](body)
	if err != nil {
		return nil, Distrust("service's reply", wire.Malformed("reply", err))
	}
	return reply, nil
}

// Verified reads a record that the service sent, and checks its signer and signature. A revision that appeared during
// the call is fetched.
func Verified[T wire.AuthorityRecord](
	ctx context.Context, w *watch.Watch, seen watch.Observation, token string, scope rules.Scope,
) (*wire.Signed[T], error) {
	var zero T
	record, err := wire.ParseSigned[T](token)
	if err != nil {
		return nil, Distrust(string(zero.Kind()), wire.Malformed(zero.Kind(), err))
	}
	if seen.Chain.Revision((*record.Body).Cite().Authority) == nil {
		if seen, err = Observe(ctx, w); err != nil {
			return nil, err
		}
	}
	return record, Distrust(string(zero.Kind()), Authentic(seen.Chain, record, scope))
}

// Authentic is rules.Verify for a live exchange, where a record signed after withdrawal is refused although an auditor
// would only note it.
func Authentic[T wire.AuthorityRecord](chain *rules.Chain, record *wire.Signed[T], scope rules.Scope) wire.Faults {
	authorization, faults := rules.Verify(chain, record, scope)
	if len(faults) == 0 && authorization.Withdrawn {
		return wire.Faultf(wire.UnauthorizedSigner, "the %s is signed by key %q after the origin withdrew it",
			record.Kind, record.Kid)
	}
	return faults
}

// EventsEndpoint is where the tenant collects reports.
func (t Tenant) EventsEndpoint() wire.URL {
	return (&wire.Service{BaseURL: t.BaseURL}).EventsEndpoint()
}

// Revoke ends an agreement for a caller that holds none of its records, and returns the service's verified statement.
func (c *Client) Revoke(ctx context.Context, id wire.ID) (*wire.Status, error) {
	w := c.Watch(new(watch.Memory))
	seen, err := Observe(ctx, w)
	if err != nil {
		return nil, err
	}
	reply, err := Ask[Status](ctx,
		c, Call{
			Route: AgreementRoute(id, "revoke"), Body: wire.Encode(Revoke{"revoke"}), Seen: seen,
			Capability: wire.IssueStatus,
		})
	if err != nil {
		return nil, err
	}
	status, err := Verified[wire.Status](ctx, w, seen, reply.Status, rules.Scope{Binding: c.Binding})
	if err != nil {
		return nil, err
	}
	if status.Body.AgreementID != id || status.Body.State == wire.Active {
		return nil, Distrust("status",
			wire.Faultf(wire.RecordMismatch, "it does not say that agreement %q has ended", id))
	}
	return status.Body, nil
}
