// Package gateway guards a publisher's resources: it lets out one delivery for each admission by the appointed service,
// journals it, and reports it. Start with [Open] and [Gateway.Guard], and leave [Gateway.Run] running to send the
// reports. A [Front] guards part of a site, or works with several services. [Folder] and [Proxy] are content to put
// behind either.
//
// The journal records what this process wrote to a connection. It does not show that the bytes arrived or were used,
// and it knows of no other way in.
package gateway

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watchdb"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// Config is who the gateway is.
type Config struct {
	Credential exchange.Credential
	Key        crypto.Signer    // signs its delivery reports
	HTTP       *http.Client     // reaches the origin and the service; http.DefaultClient if nil
	Clock      func() time.Time // time.Now if nil
	Log        *slog.Logger     // gets one line a request, never a token; may be nil
}

// Gateway is one gateway at one service. It is safe for concurrent use.
type Gateway struct {
	db      *sql.DB
	file    sqlite.File
	client  atomic.Pointer[api.Client]
	signer  wire.Signer
	history *watchdb.Table
	watch   *watch.Watch
	log     *slog.Logger
}

// Open opens the journal at path, or makes it. A journal belongs to one gateway at one service. Open does not use the
// network.
func Open(ctx context.Context, path string, config Config) (*Gateway, error) {
	service, err := api.NewClient(config.Credential, config.HTTP, config.Clock, exchange.Gateway)
	if err != nil {
		return nil, err
	}
	signer, err := api.HolderSigner(config.Credential, config.Key)
	if err != nil {
		return nil, err
	}
	db, err := openJournal(ctx, path, service)
	if err != nil {
		return nil, err
	}
	file, err := sqlite.FileAt(path)
	if err != nil {
		db.Close()
		return nil, err
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	history := &watchdb.Table{DB: db}
	g := &Gateway{db: db, file: file, signer: signer, history: history, watch: service.Watch(history), log: config.Log}
	g.client.Store(service)
	return g, nil
}

func (g *Gateway) service() *api.Client { return g.client.Load() }

// SetCredential takes up a credential that replaces the gateway's. It must be for the same gateway, key and service.
// After an error the earlier one stays in use.
func (g *Gateway) SetCredential(credential exchange.Credential) error {
	earlier := g.service()
	service, err := api.NewClient(credential, earlier.HTTP, earlier.Clock, exchange.Gateway)
	if err != nil {
		return err
	}
	if ownerName(service) != ownerName(earlier) {
		return fmt.Errorf("the credential is for %s, and the journal belongs to %s",
			ownerName(service), ownerName(earlier))
	}
	if _, err := api.HolderSigner(credential, g.signer.Key); err != nil {
		return err
	}
	g.client.Store(service)
	return nil
}

// Close closes the journal. Reports that wait in it are sent after the next [Open].
func (g *Gateway) Close() error { return g.db.Close() }

// admission is permission to deliver once, with the observation that it rests on.
type admission struct {
	api.Admitted
	seen watch.Observation
}

// timeout is how long to wait for an answer to begin. It leaves a moment in which a failure can still be journalled,
// and so reported, under the admission.
func (a *admission) timeout(now time.Time) time.Duration {
	left := min(a.ExpiresAt.Std().Sub(now), a.seen.At.Add(watch.MaxAge).Sub(now))
	return left - min(time.Second, left/10)
}

// admit asks the service about a token, between two looks at the origin, and journals the admission before returning
// it.
func (g *Gateway) admit(ctx context.Context, asked api.Introspection) (*admission, error) {
	if err := g.checkJournalInPlace(); err != nil {
		return nil, err
	}
	service := g.service()
	asked.RequestID = wire.ID("request-" + rand.Text())
	seen, err := api.Observe(ctx, g.watch)
	if err != nil {
		return nil, err
	}
	reply, err := api.Ask[api.Admitted](ctx, service, api.Call{
		Route: "introspect", Body: wire.Encode(asked), Seen: seen, Capability: wire.IssueAgreements,
		Resource: asked.ResourceURL,
	})
	if err != nil {
		return nil, passOn(err)
	}
	seen, err = api.Observe(ctx, g.watch)
	if err != nil {
		return nil, err
	}
	now := service.Clock()
	if err := service.Current(seen, now, wire.IssueAgreements, asked.ResourceURL); err != nil {
		return nil, err
	}
	bound := reply.Binding.Equal(service.Binding) && seen.Chain.Revision(reply.AuthorityDigest) != nil &&
		reply.RequestID == asked.RequestID && reply.GatewayID == service.ID && reply.ResourceURL == asked.ResourceURL &&
		slices.Equal(reply.Actions, asked.Actions) && slices.Equal(reply.Purposes, asked.Purposes)
	if !bound {
		return nil, api.ServiceUnavailable.Because("the service's admission is not for this request")
	}
	// A delivery that starts too long before its admission could never be reported.
	if reply.AdmittedAt > wire.TimeOf(now).Add(wire.Skew) {
		return nil, api.ServiceUnavailable.Because("the service's clock is over %d seconds ahead of the gateway's",
			wire.Skew)
	}
	return &admission{*reply, seen}, g.journalAdmission(ctx, reply)
}

// forwardedRefusals are the refusals that the holder of a token can act on.
var forwardedRefusals = []api.Refusal{
	api.InvalidToken, api.PaymentRequired, api.PolicyChanged, api.OutsideScope, api.AgreementRevoked,
	api.AgreementExpired,
	api.NotAppointed, api.AuthorityUnavailable, api.AuthorityConflict, api.PolicyUnavailable,
	{Code: string(wire.UnauthorizedSigner)}, // the agreement is void
}

// passOn returns a service's refusal if the agent can act on it. Any other, such as of the gateway's own credential,
// becomes an outage.
func passOn(err error) error {
	if slices.ContainsFunc(forwardedRefusals, func(refusal api.Refusal) bool { return refusal.Matches(err) }) {
		return err
	}
	return unavailable("the gateway cannot get a decision from the agreement service", err)
}

// unavailable returns an outage that tells the client only what went wrong. The cause is for the log.
func unavailable(what string, cause error) error {
	return fmt.Errorf("%w: %w", api.ServiceUnavailable.Because("%s", what), cause)
}
