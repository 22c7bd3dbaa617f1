package collect

import (
	"cmp"
	"context"

	"golang.org/x/time/rate"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

// pacer spaces one kind of request evenly.
type pacer struct{ limiter *rate.Limiter }

// newPacer allows that many requests a second, or any number if it is zero.
func newPacer(perSecond float64) pacer {
	return pacer{rate.NewLimiter(cmp.Or(rate.Limit(perSecond), rate.Inf), 1)}
}

// wait returns at the caller's turn, or once ctx has ended. A turn that is due is taken even then. Unlike the limiter's
// own Wait, it does not give up early because ctx has a deadline.
func (p pacer) wait(ctx context.Context) error {
	if delay := p.limiter.Reserve().Delay(); delay > 0 {
		return api.Sleep(ctx, delay)
	}
	return nil
}
