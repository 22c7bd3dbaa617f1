package exchange_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/origin"
	"github.com/odexaevidence/odexa-evidence/exchange/service"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/signertest"
)

// instance starts another service on a store, with connections of its own.
func (w *world) instance(store string, config service.Config) *service.Service {
	opened := must(service.Open(w.t.Context(), store))
	handler := must(service.New(opened, config))
	w.t.Cleanup(func() {
		handler.Close()
		w.ok(opened.Close())
	})
	return handler
}

// spread has three instances take the provider's requests in turn. edit, if not nil, changes each one's config.
func (w *world) spread(edit func(i int, config *service.Config)) {
	var instances [3]*service.Service
	for i := range instances {
		config := w.serviceConfig()
		if edit != nil {
			edit(i, &config)
		}
		instances[i] = w.instance(w.Service.StorePath, config)
	}
	var turn atomic.Int64
	w.Provider.Intercept(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
		instances[turn.Add(1)%3].ServeHTTP(rw, r)
	})
}

// racers is how many requests a race has: three for each instance.
const racers = 9

// race makes the calls at once, and counts their outcomes: each distinct answer, or the code of a problem.
func race(call func(i int) ([]byte, error)) (answers, problems map[string]int) {
	answers, problems = map[string]int{}, map[string]int{}
	var counting sync.Mutex
	var running sync.WaitGroup
	start := make(chan struct{})
	for i := range racers {
		running.Go(func() {
			<-start
			answer, err := call(i)
			counting.Lock()
			defer counting.Unlock()
			if problem, refused := errors.AsType[*exchange.Problem](err); refused {
				problems[problem.Code]++
			} else if err != nil {
				problems[err.Error()]++
			} else {
				answers[string(answer)]++
			}
		})
	}
	close(start)
	running.Wait()
	return answers, problems
}

// oneWins requires that one call of a race succeeds, and that all the others get a problem.
func (w *world) oneWins(problem string, call func(i int) ([]byte, error)) {
	w.t.Helper()
	answers, problems := race(call)
	equal(w, fmt.Sprint(len(answers), problems), fmt.Sprint(1, map[string]int{problem: racers - 1}))
}

// allAgree requires that every call of a race gets the same answer.
func (w *world) allAgree(call func(i int) ([]byte, error)) {
	w.t.Helper()
	answers, problems := race(call)
	equal(w, fmt.Sprint(len(answers), problems), "1 map[]")
}

var raceRounds = rounds.Of(3, 10)

func TestInstancesAcceptAnOfferOnce(t *testing.T) {
	w := start(t, "free")
	w.spread(nil)
	for round := range raceRounds {
		offer := w.offer()
		w.oneWins("offer_taken", func(int) ([]byte, error) { return w.accept(acceptanceOf(offer)) })
		repeated := acceptanceOf(w.offer())
		w.allAgree(func(int) ([]byte, error) { return w.accept(repeated) })
		equal(w, w.rows("agreements"), 2*(round+1))
	}
}

func TestInstancesUseARequestIDOnce(t *testing.T) {
	w := start(t, "free")
	w.spread(nil)
	// No lock is common to two agreements.
	a, b := w.agree(), w.agree()
	for round := range raceRounds {
		asked := [2]api.Introspection{w.introspection(a), w.introspection(b)}
		asked[1].RequestID = asked[0].RequestID
		w.oneWins("request_replayed", func(i int) ([]byte, error) { return w.introspect(asked[i%2]) })
		equal(w, w.rows("admissions"), round+1)
	}
	w.audit(a)
	w.audit(b)
}

func TestInstancesTakeOneReportOfAnAdmission(t *testing.T) {
	w := start(t, "free")
	w.spread(nil)
	a := w.agree()
	for range raceRounds {
		asked := w.introspection(a)
		must(w.introspect(asked))
		w.oneWins("unbound_delivery", func(int) ([]byte, error) {
			return w.send(w.Service.Gateway, w.deliveryReport(a, asked.RequestID))
		})
		repeated := w.report(a)
		w.allAgree(func(int) ([]byte, error) { return w.send(w.Service.Agent, repeated) })
	}
	equal(w, w.audit(a).Reports.Total, 2*raceRounds)
}

func TestInstancesAdmitNothingAfterARevocation(t *testing.T) {
	w := start(t, "free")
	// Readings move the clock, so that an admission which follows the revocation is dated after it. They stop before an
	// observation of the authority is too old.
	var steps atomic.Int64
	w.spread(func(_ int, config *service.Config) {
		config.Clock = func() time.Time {
			if steps.Add(-1) >= 0 {
				w.clock.Advance(400 * time.Millisecond)
			}
			return w.clock.Now()
		}
	})
	for range raceRounds {
		a := w.agree()
		var asked [racers]api.Introspection
		for i := range asked {
			asked[i] = w.introspection(a)
		}
		admitted := w.rows("admissions")
		steps.Store(60)
		endings, problems := race(func(i int) ([]byte, error) {
			if i%2 == 0 {
				return nil, second(w.introspect(asked[i]))
			}
			reply, err := w.call(w.Service.Admin, routeOf(a, "revoke"), api.Revoke{IdempotencyKey: asked[i].RequestID})
			if err != nil {
				return nil, err
			}
			return wire.Encode(must(wire.ParseSigned[wire.Status](decode[api.Status](reply, nil).Status)).Body.EffectiveAt), nil
		})
		steps.Store(0)
		equal(w, w.rows("admissions")-admitted, endings[""])
		delete(endings, "")
		delete(problems, "agreement_revoked")
		equal(w, fmt.Sprint(slices.Collect(maps.Values(endings)), problems), fmt.Sprint([]int{racers / 2}, " map[]"))
		equal(w, w.audit(a).State, "revoked")
	}
}

func TestInstancesShareTheLimitOnStatuses(t *testing.T) {
	w := start(t, "free")
	w.spread(nil)
	a := w.agree()
	limited := 0
	for range 15 {
		_, problems := race(func(int) ([]byte, error) { return w.call(w.Service.Agent, routeOf(a, "status"), nil) })
		limited += problems["rate_limited"]
	}
	equal(w, [2]int{w.rows("status_attestations"), limited}, [2]int{120, 15*racers - 120})
}

func TestInstancesStoreEachAssetOnce(t *testing.T) {
	w := start(t, "free-asset")
	w.spread(nil)
	var agreements [racers]*agent.Agreement
	var digests [racers]wire.Digest
	for i := range agreements {
		agreements[i] = w.agree()
		digests[i] = must(wire.Parse[wire.Digest](must(w.Site.PublishAsset(w.AssetKey, origin.Asset{
			AssetID: "chart", VersionID: fmt.Sprint(i), ResourceURL: w.Resource + ".png", Content: strings.NewReader("x"),
		})).Digest))
	}
	before := w.rows("assets")
	answers, problems := race(func(i int) ([]byte, error) {
		return w.send(w.Service.Agent, edited(w.report(agreements[i]), func(r *wire.Report) {
			r.AssetDigest = &digests[i/2]
		}))
	})
	equal(w, fmt.Sprint(len(answers), problems, w.rows("assets")-before), fmt.Sprint(racers, " map[] ", (racers+1)/2))
	for _, a := range agreements {
		w.audit(a)
	}
}

func TestNoTokenOutlivesItsCredential(t *testing.T) {
	w := start(t, "free")
	w.spread(nil)
	s, a := w.Service, w.agree()
	for range raceRounds {
		race(func(i int) ([]byte, error) {
			if i == racers/2 {
				time.Sleep(2 * time.Millisecond)
				return nil, s.Store.Disable(t.Context(), "agent")
			}
			for second(w.token(a)) == nil {
			}
			return nil, nil
		})
		equal(w, w.rows("tokens"), 0)
		s.Agent = must(w.reissue(s.Agent, s.Agent.Key))
	}
}

func TestInstancesWithKeysOutsideThemLeaveNoGapOrFork(t *testing.T) {
	w, device := start(t, "free"), new(signertest.Device)
	w.spread(func(_ int, config *service.Config) { config.Keys[0] = device.Hold(w.Service.Key) })
	device.Before(onlyFor(w.Service.Key, func() error { time.Sleep(5 * time.Millisecond); return nil }))
	a := w.agree()
	for range raceRounds {
		_, problems := race(func(int) ([]byte, error) {
			return nil, second(a.Report(t.Context(), agent.Event{Action: "retrieve"}))
		})
		equal(w, len(problems), 0)
	}
	equal(w, w.audit(a).Reports.Total, racers*raceRounds)
}

func TestInstancesWhoseClocksDifferMakeASoundBundle(t *testing.T) {
	w, ctx := start(t, "storage-paid-asset"), t.Context()
	a := w.agree()
	w.clock.Advance(5 * time.Minute)
	w.spread(func(i int, config *service.Config) {
		config.Clock = func() time.Time { return w.clock.Now().Add(time.Duration(i-1) * 25 * time.Second) }
	})
	// Four requests a round, so that each kind comes to each instance.
	for range 6 {
		must(w.introspect(w.introspection(a)))
		must(w.send(w.Service.Agent, w.report(a)))
		must(a.Status(ctx))
		w.clock.Advance(time.Second)
	}
	must(a.Revoke(ctx))
	must(a.Status(ctx))
	w.clock.Advance(time.Minute)
	equal(w, w.audit(a).Reports.Total, 6)
}

func TestAKeyThatNoDatabaseCanHoldIsNotFound(t *testing.T) {
	w := start(t, "free")
	for _, route := range []string{"contexts/%00", "contexts/%ff", "agreements/%00/status", "agreements/%ff/receipt"} {
		w.refused("not_found", second(w.call(w.Service.Agent, route, nil)))
	}
}
