package gateway

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// Run sends the waiting reports every second, until ctx ends. It logs a lasting failure once.
func (g *Gateway) Run(ctx context.Context) {
	log := g.log.With("service", string(g.service().Binding.ServiceID))
	note := warnOnce(ctx, log, "reports are waiting in the journal")
	g.owed.add(func(ctx context.Context) error { return g.closeAbandoned(ctx, false) })
	api.Repeat(ctx, time.Second, func(ctx context.Context) {
		_, err := g.FlushAll(ctx)
		note(err)
	})
}

// Run is [Gateway.Run] for each of the front's gateways. It also logs each prefix that [Front.Unguarded] returns. It
// asks once a minute, and sooner while that fails.
func (f *Front) Run(ctx context.Context) {
	var gateways sync.WaitGroup
	defer gateways.Wait()
	for _, gateway := range f.guard.gateways {
		gateways.Go(func() { gateway.Run(ctx) })
	}
	log := f.guard.gateways[0].log
	note := warnOnce(ctx, log, "cannot hold --guard against the origin's policy")
	var readAt time.Time
	var warnedOf []string
	api.Repeat(ctx, 2*time.Second, func(ctx context.Context) {
		if time.Since(readAt) < time.Minute {
			return
		}
		open, err := f.Unguarded(ctx)
		note(err)
		if err != nil {
			return
		}
		for _, prefix := range open {
			if !slices.Contains(warnedOf, prefix) {
				log.Warn("a prefix of the policy is left unguarded, so anyone can read under it; add a --guard",
					"prefix", prefix)
			}
		}
		warnedOf, readAt = open, time.Now()
	})
}

// warnOnce returns a function that is given the outcome of each attempt, and logs a lasting failure only once.
func warnOnce(ctx context.Context, log *slog.Logger, message string) func(error) {
	var last error
	return func(err error) {
		if err != nil && ctx.Err() == nil && (last == nil || err.Error() != last.Error()) {
			log.Warn(message, "cause", err.Error())
		}
		last = err
	}
}
