package gateway

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/sqlite"
)

// maxOwed bounds the memory that an outage can take, since anyone can send a made-up token.
const maxOwed = 10_000

// owed holds the work that an admission needs before it can be reported, while the disk or the service fails. It is
// only in memory, since the journal may be what fails, and may hold no token.
type owed struct {
	mu   sync.Mutex
	jobs []func(context.Context) error
}

func (o *owed) add(job func(context.Context) error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.jobs) < maxOwed {
		o.jobs = append(o.jobs, job)
	}
}

// try does a job now, and keeps it for [owed.settle] if it fails in a way that can pass.
func (o *owed) try(ctx context.Context, job func(context.Context) error) error {
	err := job(ctx)
	if err != nil && !api.Final(err) {
		o.add(job)
	}
	return err
}

// settle tries the jobs again, up to the first that still fails.
func (o *owed) settle(ctx context.Context) error {
	o.mu.Lock()
	jobs := o.jobs
	o.jobs = nil
	o.mu.Unlock()
	for i, job := range jobs {
		if err := job(ctx); err != nil && !api.Final(err) {
			// The one that failed goes last, so that it holds up no other for good.
			o.mu.Lock()
			o.jobs = slices.Concat(jobs[i+1:], o.jobs, jobs[i:i+1])
			o.mu.Unlock()
			return fmt.Errorf("an admission cannot be closed yet: %w", err)
		}
	}
	return nil
}

// closeUnused queues the report that nothing was delivered under an admission.
func (g *Gateway) closeUnused(ctx context.Context, a *api.Admitted) {
	g.owed.try(ctx, func(ctx context.Context) error { return g.journalUnused(ctx, a) })
}

// mayHaveAdmitted reports whether the service may have decided a question that ended in err.
func mayHaveAdmitted(err error) bool {
	if problem, ok := errors.AsType[*exchange.Problem](err); ok {
		// It may have lost its database during the commit.
		return problem.Status == http.StatusInternalServerError || api.ServiceUnavailable.Matches(err)
	}
	failure, ok := errors.AsType[*net.OpError](err)
	return !ok || failure.Op != "dial"
}

// closeUnanswered repeats a question whose answer was lost, and closes the admission, if there was or now is one.
func (g *Gateway) closeUnanswered(ctx context.Context, asked api.Introspection) error {
	seen, err := api.ObserveOnce(ctx, g.watch)
	if err != nil {
		return err
	}
	reply, err := g.introspect(ctx, asked, seen)
	if replayed, ok := errors.AsType[*api.Replayed](err); ok {
		reply, err = replayed.Original, nil
	}
	switch {
	case api.Unauthenticated.Matches(err):
		return fmt.Errorf("%v", err) // no final answer, since the credential may be replaced
	case api.PaymentRequired.Matches(err) || api.NotAppointed.Matches(err):
		return nil
	case err != nil || !g.answers(reply, asked):
		return err
	}
	return g.journalUnused(ctx, reply)
}

// closeAbandoned closes the admissions that an earlier process journalled, and under which it began no answer. If that
// process is running still, it can then begin none.
func (g *Gateway) closeAbandoned(ctx context.Context, expiredOnly bool) error {
	var abandoned []*api.Admitted
	err := sqlite.Each(ctx, g.db, func(rows *sql.Rows) error {
		var text []byte
		if err := rows.Scan(&text); err != nil {
			return err
		}
		admitted, err := wire.Decode[api.Admitted](text)
		abandoned = append(abandoned, admitted)
		return err
	}, "SELECT admission FROM deliveries WHERE state = 'admitted' AND position <= ?", g.inherited)
	for _, admitted := range abandoned {
		if err == nil && (!expiredOnly || wire.TimeOf(g.service().Clock()) >= admitted.ExpiresAt) {
			err = g.journalUnused(ctx, admitted)
		}
	}
	return err
}
