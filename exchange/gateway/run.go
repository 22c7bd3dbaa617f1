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
	failures := errorLog{log: log, message: "reports are waiting in the journal"}
	api.Repeat(ctx, time.Second, func(ctx context.Context) {
		_, err := g.FlushAll(ctx)
		failures.note(ctx, err)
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
	failures := errorLog{log: log, message: "cannot hold --guard against the origin's policy"}
	var readAt time.Time
	var warnedOf []string
	api.Repeat(ctx, 2*time.Second, func(ctx context.Context) {
		if time.Since(readAt) < time.Minute {
			return
		}
		open, err := f.Unguarded(ctx)
		failures.note(ctx, err)
		if err != nil {
			return
		}
		for _, prefix := range open {
			if !slices.Contains(warnedOf, prefix) {
				log.Warn("a prefix of the policy is left unguarded, so anyone can read under it; add a --guard", "prefix", prefix)
			}
		}
		warnedOf, readAt = open, time.Now()
	})
}

// errorLog logs a lasting failure once, not at each attempt.
type errorLog struct {
	log     *slog.Logger
	message string
	last    string
}

func (l *errorLog) note(ctx context.Context, err error) {
	if err == nil {
		l.last = ""
		return
	}
	if err.Error() != l.last && ctx.Err() == nil {
		l.log.Warn(l.message, "cause", err.Error())
	}
	l.last = err.Error()
}
