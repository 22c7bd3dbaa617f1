package api

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
)

// Observe fetches the current authority, and fails closed with a Problem.
func Observe(ctx context.Context, w *watch.Watch) (watch.Observation, error) {
	seen, err := w.Observe(ctx)
	if err != nil {
		return seen, Unobserved(ctx, err)
	}
	if op, ok := ctx.Value(operationKey{}).(*operation); ok {
		op.Store(&observed{w, seen})
	}
	return seen, nil
}

// Unobserved returns the refusal for an error of [watch.Watch.Observe].
func Unobserved(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return err
	case watch.Contradicts(err):
		return AuthorityConflict.Because("the origin contradicts its own history: %v", err)
	}
	return WithCause(AuthorityUnavailable.Because("cannot get the origin's current authority: %v", err), err)
}

// operationSpan is how long the requests of one operation share an observation.
const operationSpan = time.Second

type (
	operationKey struct{}
	operation    = atomic.Pointer[observed]
	observed     struct {
		watch *watch.Watch
		seen  watch.Observation
	}
)

// Operation returns a context for a client's operation of several requests, such as an offer and its acceptance, or a
// run of reports. Within another operation, it returns that one's.
func Operation(ctx context.Context) context.Context {
	if ctx.Value(operationKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, operationKey{}, new(operation))
}

// ObserveOnce is [Observe], unless the [Operation] under way has fetched the authority within the last second.
func ObserveOnce(ctx context.Context, w *watch.Watch) (watch.Observation, error) {
	if op, ok := ctx.Value(operationKey{}).(*operation); ok {
		if last := op.Load(); last != nil && last.watch == w && w.Clock().Sub(last.seen.At).Abs() < operationSpan {
			return last.seen, nil
		}
	}
	return Observe(ctx, w)
}
