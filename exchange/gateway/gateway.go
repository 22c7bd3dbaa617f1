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
	"errors"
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
	steps   steps
	file    sqlite.File
	client  atomic.Pointer[api.Client]
	signer  wire.Signer
	history *watchdb.Table
	watch   *watch.Watch
	log     *slog.Logger
	owed    owed
	// inherited is the last position that the journal had when it was opened.
	inherited int64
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
	g := &Gateway{db: db, signer: signer, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler))}
	if err := g.load(ctx, path); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	g.watch = service.Watch(g.history)
	g.client.Store(service)
	// A flush may run beside a gateway, so it leaves alone what that can still use.
	g.owed.add(func(ctx context.Context) error { return g.closeAbandoned(ctx, true) })
	return g, nil
}

// load prepares the use of the open journal, which is at path.
func (g *Gateway) load(ctx context.Context, path string) (err error) {
	if g.file, err = sqlite.FileAt(path); err != nil {
		return err
	}
	if g.steps, err = prepareSteps(ctx, g.db); err != nil {
		return err
	}
	if g.history, err = watchdb.OpenTable(ctx, g.db); err != nil {
		return err
	}
	return g.db.QueryRowContext(ctx, "SELECT coalesce(max(position), 0) FROM deliveries").Scan(&g.inherited)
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
// it. One that it cannot return is closed.
func (g *Gateway) admit(ctx context.Context, asked api.Introspection) (*admission, error) {
	if err := g.checkJournalInPlace(); err != nil {
		return nil, err
	}
	asked.RequestID = wire.ID("request-" + rand.Text())
	seen, err := api.Observe(ctx, g.watch)
	if err != nil {
		return nil, err
	}
	// The service may admit whether or not the client waits, and every admission needs a report.
	ctx = context.WithoutCancel(ctx)
	reply, err := g.introspect(ctx, asked, seen)
	if err != nil {
		if mayHaveAdmitted(err) {
			g.owed.add(func(ctx context.Context) error { return g.closeUnanswered(ctx, asked) })
		}
		return nil, passOn(err)
	}
	if !g.answers(reply, asked) {
		return nil, errUnbound
	}
	seen, err = g.checkAdmitted(ctx, reply)
	if err == nil {
		err = g.journalAdmission(ctx, reply)
	}
	if err != nil {
		g.closeUnused(ctx, reply)
		return nil, err
	}
	return &admission{*reply, seen}, nil
}

func (g *Gateway) introspect(ctx context.Context, asked api.Introspection, seen watch.Observation) (*api.Admitted, error) {
	return api.Ask[api.Admitted](ctx, g.service(), api.Call{
		Route: "introspect", Body: wire.Encode(asked), Seen: seen, Capability: wire.IssueAgreements,
		Resource: asked.ResourceURL,
	})
}

var errUnbound = api.ServiceUnavailable.Because("the service's admission is not for this request")

// answers reports whether an admission is for that very question.
func (g *Gateway) answers(reply *api.Admitted, asked api.Introspection) bool {
	service := g.service()
	return reply.Binding.Equal(service.Binding) && reply.RequestID == asked.RequestID && reply.GatewayID == service.ID &&
		reply.ResourceURL == asked.ResourceURL &&
		slices.Equal(reply.Actions, asked.Actions) && slices.Equal(reply.Purposes, asked.Purposes)
}

// checkAdmitted looks at the origin again, and requires that an admission can be acted on.
func (g *Gateway) checkAdmitted(ctx context.Context, reply *api.Admitted) (watch.Observation, error) {
	seen, err := api.Observe(ctx, g.watch)
	if err != nil {
		return seen, err
	}
	now := g.service().Clock()
	if err := g.service().Current(seen, now, wire.IssueAgreements, reply.ResourceURL); err != nil {
		return seen, err
	}
	if seen.Chain.Revision(reply.AuthorityDigest) == nil {
		return seen, errUnbound
	}
	// A delivery that starts too long before its admission could never be reported.
	if reply.AdmittedAt > wire.TimeOf(now).Add(wire.Skew) {
		return seen, api.ServiceUnavailable.Because("the service's clock is over %d seconds ahead of the gateway's",
			wire.Skew)
	}
	return seen, nil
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
