package agent

import (
	"context"
	"fmt"
	"sync/atomic"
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
	// confirmed says that the service has all that was acknowledged under earlier credentials.
	confirmed atomic.Bool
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

// KeptPath names the file that holds, once each, every intake, status and payment that the service has sent, with each
// intake's report. It is what `verify --kept` and `service restore --kept` read.
func (a *Agreement) KeptPath() string { return a.folder.path(keptFile) }

// Dir is the agreement's folder.
func (a *Agreement) Dir() string { return a.folder.dir }

// ServiceTime is [Client.ServiceTime].
func (a *Agreement) ServiceTime(ctx context.Context) (time.Time, error) {
	return a.client.ServiceTime(ctx)
}

// call prepares a request that needs a capability, by fetching the current authority.
func (a *Agreement) call(ctx context.Context, capability wire.Word, route string, body []byte) (api.Call, error) {
	seen, err := api.ObserveOnce(ctx, a.folder.watch)
	return api.Call{
		Route: route, Body: body, Seen: seen, Capability: capability, Resource: a.records.Offer.Body.ResourceURL,
	}, err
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
	if err := a.kept.add(ctx, &status.Envelope); err != nil {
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
	return string(payment.Body.PaymentID), a.kept.add(ctx, &payment.Envelope)
}
