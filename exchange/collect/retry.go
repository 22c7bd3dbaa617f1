package collect

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

const (
	defaultRetry = 30 * time.Second
	maxPause     = 4 * time.Second
	// maxRetryAfter is the longest Retry-After that a run waits for.
	maxRetryAfter = 5 * time.Minute
	// maxRefusals bounds how often one URL meets such a pause, or a stale offer.
	maxRefusals = 3
	// maxDownloads bounds how often the page itself is asked for, since each time may be a delivery.
	maxDownloads = 5
)

// outage is what the jobs of a run know together of the servers' trouble.
type outage struct {
	mu sync.Mutex
	// failingSince is the first failure since a server last did its work, or zero.
	failingSince time.Time
	// No request is begun before quietUntil, as a server has asked with quietCause.
	quietUntil time.Time
	quietCause error
}

// note takes in the outcome of an attempt that used the network.
func (o *outage) note(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	if delay := api.Delay(err); delay > 0 && now.Add(delay).After(o.quietUntil) {
		o.quietUntil, o.quietCause = now.Add(delay), err
	}
	if !api.Transient(err) || api.Delay(err) > 0 {
		o.failingSince = time.Time{}
	} else if o.failingSince.IsZero() {
		o.failingSince = now
	}
}

// hasLasted reports whether everything has failed for that long. Each further URL is then tried only once.
func (o *outage) hasLasted(limit time.Duration) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.failingSince.IsZero() && time.Since(o.failingSince) >= limit
}

// waitOutRetryAfter applies one job's Retry-After to all.
func (o *outage) waitOutRetryAfter(ctx context.Context) error {
	o.mu.Lock()
	pause, cause := time.Until(o.quietUntil), o.quietCause
	o.mu.Unlock()
	switch {
	case pause > maxRetryAfter:
		return cause
	case pause > 0:
		return api.Sleep(ctx, pause)
	}
	return nil
}

// retrier tries one job again.
type retrier struct {
	limit  time.Duration
	outage *outage
	// running ends at an interrupt, after which nothing is waited for.
	running context.Context
}

// retry calls attempt until it succeeds, fails in a way that no wait can cure, or has failed for too long.
func (r *retrier) retry(ctx context.Context, attempt func(context.Context) error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.Multiplier, pauses.RandomizationFactor, pauses.MaxInterval = 2, 0.2, maxPause
	var failingSince time.Time
	refusals, downloads := 0, 0
	for {
		if err := r.outage.waitOutRetryAfter(ctx); err != nil {
			return err
		}
		err := attempt(ctx)
		if err != nil {
			r.outage.note(err)
		}
		if api.Delay(err) > 0 || api.OfferExpired.Matches(err) || api.OfferStale.Matches(err) {
			if refusals++; refusals == maxRefusals {
				return err
			}
			continue
		}
		if _, ofPage := errors.AsType[*agent.ResourceError](err); ofPage {
			downloads++
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		left := r.limit - time.Since(failingSince)
		isFutile := !api.Transient(err) || errors.Is(err, errTimedOut) || downloads == maxDownloads
		if isFutile || left <= 0 || r.outage.hasLasted(r.limit) {
			return err
		}
		if api.Sleep(r.running, min(pauses.NextBackOff(), left)) != nil {
			return err
		}
	}
}
