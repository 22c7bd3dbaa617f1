package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

//lint:ignore U1000 it is reached through package sealed
type verified = sealed.Box[rules.Agreement]

// Agreement is a verified agreement and its folder. Only [Client.Accept] and [Client.Open] make one. It is safe for
// concurrent use, also from several processes.
type Agreement struct {
	//lint:ignore U1000 it is reached through package sealed
	verified

	client  *Client
	folder  folder
	records *records
	kept    kept
}

// Open verifies the agreement in dir again, without the network.
func (c *Client) Open(dir string) (*Agreement, error) {
	f := c.folder(dir)
	r, err := c.read(f)
	switch {
	case err != nil:
		return nil, err
	case r.Acceptance == nil:
		return nil, fmt.Errorf("%s holds an offer that has not been accepted", dir)
	case r.Receipt == nil:
		return nil, fmt.Errorf("in %s, %w; accept again to get it", dir, ErrPending)
	}
	return c.agreement(f, r), nil
}

func (c *Client) agreement(f folder, r *records) *Agreement {
	a := &Agreement{client: c, folder: f, records: r, kept: kept{folder: f}}
	sealed.Fill(a, &r.Agreement)
	return a
}

// Details returns what the verified offer and receipt say.
type Details struct {
	AgreementID string `json:"agreement_id"`
	ReporterID  string `json:"reporter_id"`
	Terms
	IssuedAt        time.Time `json:"issued_at"`
	AccessExpiresAt time.Time `json:"access_expires_at"`
	UseExpiresAt    time.Time `json:"use_expires_at"`
}

// Details come from the verified offer and receipt alone.
func (a *Agreement) Details() Details {
	r, receipt := a.records, a.records.Receipt.Body
	return Details{string(r.ID), a.ReporterID(), termsOf(r.Profile, &r.Offer.Body),
		receipt.IssuedAt.Std(), receipt.AccessExpiresAt.Std(), receipt.UseExpiresAt.Std()}
}

// ReporterID is that of each [Ref] to the agent's own reports.
func (a *Agreement) ReporterID() string { return string(a.records.Acceptance.Body.ReporterID) }

// AccessEndsAt is when access ends or ended, as far as the kept statuses show: at a revocation, or else at its expiry.
// It does not use the network.
func (a *Agreement) AccessEndsAt() (time.Time, error) {
	lifecycle, err := a.kept.lifecycle(context.Background())
	if err != nil {
		return time.Time{}, err
	}
	_, ends := a.records.StateAt(lifecycle, a.records.Receipt.Body.AccessExpiresAt)
	return ends.Std(), nil
}

// KeptPath names the file that holds, once each, every intake, status and payment that the service has sent. It is what
// `verify --kept` reads.
func (a *Agreement) KeptPath() string { return a.folder.path(keptFile) }

// ServiceTime is [Client.ServiceTime].
func (a *Agreement) ServiceTime(ctx context.Context) (time.Time, error) {
	return a.client.ServiceTime(ctx)
}

// call prepares a request that needs a capability, by fetching the current authority.
func (a *Agreement) call(ctx context.Context, capability wire.Word, route string, body []byte) (api.Call, error) {
	seen, err := api.Observe(ctx, a.folder.watch)
	return api.Call{
		Route: route, Body: body, Seen: seen, Capability: capability, Resource: a.records.Offer.Body.ResourceURL,
	}, err
}

// Content describes what [Agreement.Fetch] received.
type Content struct {
	// AcquiredAt is when the resource was asked for, so retention that is counted from it errs on the early side.
	AcquiredAt  time.Time `json:"acquired_at"`
	Digest      string    `json:"content_digest"`
	Bytes       int64     `json:"bytes"`
	ContentType string    `json:"content_type"`
	// ContentEncoding is set, as to gzip, if the server sent the resource packed. It is not unpacked.
	ContentEncoding string `json:"content_encoding,omitzero"`
}

// Fetch gets a token and copies the resource to w, for those purposes or, if none is given, all that were agreed. With
// an asset, other content than the origin signed is an error. After any error, discard what w was given.
func (a *Agreement) Fetch(ctx context.Context, w io.Writer, purposes ...string) (Content, error) {
	service, offer := a.client.service, &a.records.Offer.Body
	if len(purposes) == 0 {
		purposes = api.Strings(offer.Purposes)
	}
	if !a.records.Accepts(api.Retrieve, api.Words(purposes)) {
		return Content{}, api.OutsideScope.Because("the agreement is for %v and %v, not for %s and %q",
			offer.Actions, offer.Purposes, api.Retrieve, purposes)
	}
	call, err := a.call(ctx, wire.IssueAgreements, "tokens", wire.Encode(api.TokenRequest{AgreementID: a.records.ID}))
	if err != nil {
		return Content{}, err
	}
	token, err := api.Ask[api.Token](ctx, service, call)
	if err != nil {
		return Content{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(offer.ResourceURL), nil)
	if err != nil {
		return Content{}, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token.Token))
	request.Header.Set(api.PurposesHeader, strings.Join(purposes, ", "))
	request.Header.Set(api.ServiceHeader, string(service.Binding.ServiceID))
	// Otherwise the transport unpacks gzip, and the bytes are not those that the gateway journalled.
	request.Header.Set("Accept-Encoding", "identity")
	content := Content{AcquiredAt: service.Clock().UTC()}
	response, err := service.HTTP.Do(request)
	if err != nil {
		return Content{}, fmt.Errorf("cannot reach the resource: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return Content{}, api.ProblemIn(response)
	}
	content.ContentType = response.Header.Get("Content-Type")
	if encoding := strings.Join(response.Header.Values("Content-Encoding"), ", "); !strings.EqualFold(encoding, "identity") {
		content.ContentEncoding = encoding
	}
	err = a.receive(w, response.Body, &content)
	return content, err
}

func (a *Agreement) receive(w io.Writer, body io.Reader, content *Content) (err error) {
	asset, hash := a.records.asset, sha256.New()
	if asset != nil {
		body = io.LimitReader(body, int64(asset.Body.Bytes)+1)
	}
	content.Bytes, err = io.Copy(io.MultiWriter(w, hash), body)
	if err != nil {
		return fmt.Errorf("the resource was cut short after %d bytes: %w", content.Bytes, err)
	}
	digest := wire.Digest(hash.Sum(nil))
	content.Digest = digest.String()
	if asset != nil && digest != asset.Body.ContentDigest {
		hint := "ask the origin to publish its current version as an asset, and make a new agreement"
		if content.ContentEncoding != "" {
			hint = "it came with Content-Encoding " + wire.Quote(content.ContentEncoding) +
				"; ask the origin to publish those packed bytes as the asset, or to serve it unpacked"
		}
		return api.Distrust("resource", wire.WithHint(hint,
			wire.Faultf(wire.RecordMismatch, "its digest is %s, but that of the agreed asset is %s",
				digest, asset.Body.ContentDigest)))
	}
	return nil
}

// Status is a verified statement of an agreement's state.
type Status struct {
	// State is active, revoked or expired. An active agreement still gets no token once the policy has changed, or
	// until it is paid.
	State       string    `json:"state"`
	EffectiveAt time.Time `json:"effective_at"`
	IssuedAt    time.Time `json:"issued_at"`
	// PaymentID is that of the confirmed payment. [Agreement.Revoke] leaves it empty.
	PaymentID string `json:"payment_id,omitzero"`
}

// Status gets a newly signed status, and keeps it.
func (a *Agreement) Status(ctx context.Context) (Status, error) {
	return a.getStatus(ctx, "status", nil)
}

// Revoke ends access for good. The duties to report and to delete go on. Calling it again returns the original
// statement; after expiry, the state is expired.
func (a *Agreement) Revoke(ctx context.Context) (Status, error) {
	return a.getStatus(ctx, "revoke", wire.Encode(api.Revoke{IdempotencyKey: "revoke"}))
}

func (a *Agreement) getStatus(ctx context.Context, route string, revocation []byte) (Status, error) {
	r := a.records
	// An ending that was kept before the question cannot be undone by the answer.
	lifecycle, err := a.kept.lifecycle(ctx)
	if err != nil {
		return Status{}, err
	}
	call, err := a.call(ctx, wire.IssueStatus, api.AgreementRoute(r.ID, route), revocation)
	if err != nil {
		return Status{}, err
	}
	reply, err := api.Ask[api.Status](ctx, a.client.service, call)
	if err != nil {
		return Status{}, err
	}
	status, err := api.Verified[wire.Status](ctx, a.folder.watch, call.Seen, reply.Status, r.Scope())
	if err != nil {
		return Status{}, err
	}
	faults := r.AddStatus(lifecycle, status.Body)
	active := status.Body.State == wire.Active
	if active && revocation != nil {
		faults = append(faults,
			wire.Faultf(wire.BadLifecycle, "the answer to a revocation says that the agreement is active")...)
	} else if active {
		faults = append(faults, a.client.checkFresh("status", status.Body.IssuedAt)...)
	}
	// A signed statement is evidence against its signer even when it is wrong.
	if err := a.kept.add(ctx, &status.Envelope, []byte(status.Token)); err != nil {
		return Status{}, err
	}
	if err := api.Distrust("status", faults); err != nil {
		return Status{}, err
	}
	result := Status{
		State: string(status.Body.State), EffectiveAt: status.Body.EffectiveAt.Std(),
		IssuedAt: status.Body.IssuedAt.Std(),
	}
	if reply.Payment != nil {
		result.PaymentID, err = a.savePayment(ctx, call, *reply.Payment)
	}
	return result, err
}

func (a *Agreement) savePayment(ctx context.Context, call api.Call, token string) (id string, err error) {
	r := a.records
	if !r.Profile.Paid {
		return "", api.Distrust("payment", wire.Faultf(wire.ProfileMismatch, "a free agreement has no payments"))
	}
	payment, err := api.Verified[wire.Payment](ctx, a.folder.watch, call.Seen, token, r.Scope())
	if err != nil {
		return "", err
	}
	lifecycle := new(rules.AgreementState)
	err = api.Distrust("payment", r.AddPayment(lifecycle, payment.Body), r.CheckPaid(lifecycle, payment.Body.IssuedAt))
	if err != nil {
		return "", err
	}
	return string(payment.Body.PaymentID), a.kept.add(ctx, &payment.Envelope, []byte(token))
}
