package exchange_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
)

// Whatever is tried, in whatever order and on whatever clock, is either refused with a problem or leaves an agreement
// that exports and holds all that was acknowledged.
func TestEveryAgreementCanBeExported(t *testing.T) {
	t.Parallel()
	seeds, steps := 6, 120
	if testing.Short() {
		seeds, steps = 1, 60
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 6))
			w := startWith(t, loopback.Options{
				Profile: wire.Profile{Storage: true, Paid: seed%2 == 0, Asset: seed%3 == 0}, Delegated: true,
			})
			w.clock.Advance(time.Hour)
			playAtRandom(w, random, steps)
		})
	}
}

func playAtRandom(w *world, random *rand.Rand, steps int) {
	ctx, s := w.t.Context(), w.Service
	a := must(s.Accept(ctx, w.folder(), edited(w.Request(), func(r *agent.Request) { r.Access = 10 * time.Minute })))
	signed, acknowledged := []agent.Report{must(a.Sign(agent.Event{Action: "retrieve"}))}, map[agent.Ref]bool{}
	pick := func() agent.Report { return signed[random.IntN(len(signed))] }
	publish := func(report agent.Report) error {
		_, err := a.Publish(ctx, report.JWS)
		if err == nil {
			acknowledged[report.Ref] = true
		}
		return err
	}
	report := func(event agent.Event) error {
		event.EventID, event.OccurredAt = fmt.Sprint(random.IntN(steps)), w.clock.Now().
			Add(time.Duration(random.IntN(200)-120)*time.Second)
		signed = append(signed, must(a.Sign(event)))
		if random.IntN(5) == 0 {
			return nil // it may be sent later, after those that name it
		}
		return publish(signed[len(signed)-1])
	}
	content := agent.Content{AcquiredAt: w.clock.Now(), Digest: wire.Digest{}.String()}
	lifecycle := []string{"storage.started", "storage.checkpoint", "storage.ended"}
	operations := []func() error{
		func() error { return report(write(content, "root", nil)) },
		func() error { return report(write(content, "copy", new(pick().Ref))) },
		func() error {
			return report(agent.Event{
				Type: lifecycle[random.IntN(3)], Action: "store",
				Session: &agent.Session{SessionID: "s", Write: pick().Ref},
			})
		},
		func() error {
			return report(agent.Event{
				Action: "transform", Related: []agent.Ref{pick().Ref}, AssetDigest: a.Details().AssetDigest,
			})
		},
		func() error { return publish(pick()) },
		func() error { return second(a.Fetch(ctx, io.Discard)) },
		func() error { return s.Drain(ctx) },
		func() error { return second(w.call(s.Gateway, routeOf(a, "status"), nil)) },
		func() error { w.clock.Advance(time.Duration(random.IntN(200)-80) * time.Second); return nil },
		func() error {
			if !w.Profile.Paid {
				return second(w.Site.Renew())
			}
			return w.pay(a, w.PaymentKey, edited(w.statement(a), func(p *wire.Payment) {
				p.PaymentID, p.IssuedAt = wire.ID(fmt.Sprint(random.Int())), p.IssuedAt+wire.Time(random.IntN(100)-80)
				p.State = []wire.PaymentState{wire.Failed, wire.Confirmed}[random.IntN(2)]
			}))
		},
	}
	latest := w.clock.Now()
	for step := range steps {
		err := operations[random.IntN(len(operations))]()
		if step == steps*3/4 {
			err = second(a.Revoke(ctx))
		}
		if problem, ok := errors.AsType[*exchange.Problem](err); err != nil && (!ok || problem.Code == "internal_error") {
			w.t.Fatalf("step %d: %v", step, err)
		}
		if w.clock.Now().After(latest) {
			latest = w.clock.Now()
		}
	}
	w.clock.Advance(latest.Sub(w.clock.Now()))
	equal(w, w.audit(a).Reports.Client, len(acknowledged))
	if len(acknowledged) < 5 {
		w.t.Errorf("only %d reports were taken, so this seed shows little", len(acknowledged))
	}
}
