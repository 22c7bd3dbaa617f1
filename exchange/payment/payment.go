// Package payment signs the two statements that a paid agreement needs: a payer's [Mandate], and a payment service's
// statement of the outcome, which [Record] brings to the agreement service. No money moves here: a statement says only
// that its signer claims so.
package payment

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// Limit is the most that a payer will pay, in minor units, and until when.
type Limit struct {
	Amount    int64
	Currency  string
	ExpiresAt time.Time
}

// Mandate signs a payer's permission to pay for one exact offer, given as the bytes that the service sent. It refuses a
// price over the limit, and uses no network.
func Mandate(payer exchange.Credential, key crypto.Signer, offer []byte, limit Limit) (jws string, err error) {
	client, err := api.NewClient(payer, nil, nil, exchange.Payer)
	if err != nil {
		return "", err
	}
	signer, err := api.HolderSigner(payer, key)
	if err != nil {
		return "", err
	}
	a := rules.Agreement{Binding: client.Binding}
	a.Offer, err = wire.ParseDoc[wire.Offer](offer)
	if err != nil {
		return "", fmt.Errorf("that is not an offer as the service sent it: %w", err)
	}
	a.Profile = wire.Profile{Storage: payer.Storage, Paid: true, Asset: a.Offer.Body.AssetDigest != nil}
	a.Mandate, err = wire.Sign(signer, wire.Mandate{
		Binding: client.Binding, PayerID: client.ID, ClientID: a.Offer.Body.ClientID, OfferDigest: a.Offer.Digest,
		Currency: wire.Currency(limit.Currency), MaxAmount: wire.Int(limit.Amount),
		ExpiresAt: wire.TimeOf(limit.ExpiresAt),
	})
	if err != nil {
		return "", fmt.Errorf("in the mandate, %w", err)
	}
	if faults := a.Check(); len(faults) > 0 {
		return "", fmt.Errorf("no mandate was signed: %s", faults[0].Message)
	}
	return a.Mandate.Token, nil
}

// Statement is the outcome of one attempt to pay.
type Statement struct {
	AgreementID string
	PaymentID   string // such as an invoice number; each attempt has its own
	Amount      int64  // must be the price, as must Currency
	Currency    string
	Failed      bool
}

// Config is who states a payment, and who carries the statement.
type Config struct {
	// Key belongs to a service that the origin lets verify payments.
	Key crypto.Signer
	// Credential is an admin's, or that of the agreement's payer.
	Credential exchange.Credential
	HTTP       *http.Client     // http.DefaultClient if nil
	Clock      func() time.Time // time.Now if nil
	// Unusable, if set, is told why the payment, though recorded, buys no access.
	Unusable func(reason string)
}

// Record signs a statement under the origin's current authority, sends it and returns it. It is safe to repeat: the
// same statement, made later, gets the one that was first recorded.
func Record(ctx context.Context, config Config, statement Statement) (jws string, err error) {
	recorder, err := NewRecorder(config)
	if err != nil {
		return "", err
	}
	return recorder.Record(ctx, statement)
}

// Recorder records one statement after another, and fetches the origin's history only once. It is for one goroutine.
type Recorder struct {
	config Config
	client *api.Client
	origin *watch.Watch
	answer *watch.Last
}

// NewRecorder checks the credential. It does not use the network.
func NewRecorder(config Config) (*Recorder, error) {
	noting, answer := watch.RecordLast(cmp.Or(config.HTTP, http.DefaultClient))
	client, err := api.NewClient(config.Credential, noting, config.Clock, exchange.Admin, exchange.Payer)
	if err != nil {
		return nil, err
	}
	return &Recorder{config, client, client.Watch(new(watch.Memory)), answer}, nil
}

// Record is the package's [Record].
func (r *Recorder) Record(ctx context.Context, statement Statement) (jws string, err error) {
	config, client, origin := r.config, r.client, r.origin
	id, err := wire.Parse[wire.ID](statement.AgreementID)
	if err != nil {
		return "", fmt.Errorf("the agreement id %w", err)
	}
	seen, err := api.Observe(ctx, origin)
	if err != nil {
		return "", err
	}
	mandate, err := mandateOf(ctx, client, seen, id)
	if err != nil {
		return "", err
	}
	current := seen.Chain.Newest()
	payment := wire.Payment{
		Binding: client.Binding, AuthorityDigest: current.Digest, AgreementID: id, MandateDigest: mandate.Digest,
		PaymentID: wire.ID(statement.PaymentID), State: wire.Confirmed, Amount: wire.Int(statement.Amount),
		Currency: wire.Currency(statement.Currency),
		IssuedAt: wire.TimeOf(client.Clock()),
	}
	if statement.Failed {
		payment.State = wire.Failed
	}
	// The service checks the prefixes, since only it knows the resource.
	signer, err := api.AppointedSigner(&current.Body, wire.KindPayment, config.Key,
		rules.Scope{Binding: client.Binding}, payment.IssuedAt)
	if err != nil {
		return "", fmt.Errorf("the key may not state payments: %w", err)
	}
	signed, err := wire.Sign(signer, payment)
	if err != nil {
		return "", fmt.Errorf("in the statement, %w", err)
	}
	reply, err := send(ctx,
		client, api.Call{
			Route: api.AgreementRoute(id, "payments"), Body: wire.Encode(api.Payment{Payment: signed.Token}),
			Seen: seen,
		})
	if err != nil {
		return "", err
	}
	warning := r.answer.Header.Get(api.WarningHeader)
	recorded, err := api.Verified[wire.Payment](ctx, origin, seen, reply.Payment, rules.Scope{Binding: client.Binding})
	if err != nil {
		return "", err
	}
	if !api.SamePayment(*recorded.Body, payment) {
		return "", api.Distrust("payment",
			wire.Faultf(wire.RecordMismatch, "the service answered with another statement than it was sent"))
	}
	if warning != "" && config.Unusable != nil {
		config.Unusable(warning)
	}
	return recorded.Token, nil
}

func mandateOf(
	ctx context.Context, client *api.Client, seen watch.Observation, id wire.ID,
) (*wire.Signed[wire.Mandate], error) {
	reply, err := api.Ask[api.Receipt](ctx, client, api.Call{Route: api.AgreementRoute(id, "receipt"), Seen: seen})
	if err != nil {
		return nil, err
	}
	if reply.Mandate == nil {
		return nil, errors.New("that agreement is free, so it has no payments")
	}
	return wire.ParseSigned[wire.Mandate](*reply.Mandate)
}

// send posts a payment. It retries for a few seconds if the service's clock is behind the statement's.
func send(ctx context.Context, client *api.Client, call api.Call) (*api.Payment, error) {
	for attempt := 1; ; attempt++ {
		reply, err := api.Ask[api.Payment](ctx, client, call)
		if attempt == 10 || !api.AboutRecord(err) || api.Final(err) {
			return reply, err
		}
		if err := api.Sleep(ctx, time.Second); err != nil {
			return nil, err
		}
	}
}
