package exchange_test

import (
	"crypto/ecdsa"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/loopback"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/signertest"
)

func startWithDevice(t *testing.T) (*world, *signertest.Device) {
	t.Parallel()
	device := new(signertest.Device)
	return startWith(t, loopback.Options{Delegated: true, Signer: device.Hold}), device
}

// onlyFor returns a hook that leaves all other keys alone.
func onlyFor(chosen *ecdsa.PrivateKey, hook func() error) func(*ecdsa.PrivateKey) error {
	return func(key *ecdsa.PrivateKey) error {
		if key != chosen {
			return nil
		}
		return hook()
	}
}

func unplugged() error { return errors.New("the token is unplugged") }

func TestAServiceWithoutItsKeyRecordsNothingAndRecovers(t *testing.T) {
	w, device := startWithDevice(t)
	a, acceptance := w.agree(), acceptanceOf(w.offer())
	report := w.report(a)
	operations := []func() ([]byte, error){
		func() ([]byte, error) { return w.accept(acceptance) },
		func() ([]byte, error) { return w.send(w.Service.Agent, report) },
		func() ([]byte, error) { return w.call(w.Service.Agent, routeOf(a, "status"), nil) },
		func() ([]byte, error) {
			return w.call(w.Service.Agent, routeOf(a, "revoke"), api.Revoke{IdempotencyKey: "once"})
		},
	}
	rows := func() int { return w.rows("agreements") + w.rows("intakes") + w.rows("status_attestations") }
	before := rows()

	device.Before(onlyFor(w.Service.Key, unplugged))
	for _, operation := range operations {
		equal(w, w.refused("service_unavailable", second(operation())).Retryable, true)
	}
	equal(w, rows(), before)
	w.fails("the token is unplugged", w.Service.Handler.Ready(t.Context()))
	w.ok(second(w.token(a)))

	device.Before(nil)
	for _, operation := range operations {
		w.ok(second(operation()))
	}
	equal(w, rows(), before+len(operations))
	w.ok(w.Service.Handler.Ready(t.Context()))
	w.audit(a)
}

func TestAServiceSignsABatchSideBySideWithNoLockHeld(t *testing.T) {
	w, device := startWithDevice(t)
	a := w.agree()
	const reports = 16
	var asked, signing atomic.Int32
	var overlapped atomic.Bool
	device.Before(onlyFor(w.Service.Key, func() error {
		defer signing.Add(-1)
		if signing.Add(1) > 1 {
			overlapped.Store(true)
		}
		// The other reports gather meanwhile, and a record's time is soon no longer the clock's.
		time.Sleep(200 * time.Millisecond)
		w.clock.Advance(time.Second)
		if asked.Add(1) > 1 {
			return nil
		}
		return second(w.Service.Provision(t.Context(), "newcomer", "agent"))
	}))
	var sending sync.WaitGroup
	for range reports {
		report := w.report(a)
		sending.Go(func() {
			if _, err := w.send(w.Service.Agent, report); err != nil {
				t.Error(err)
			}
		})
	}
	sending.Wait()
	equal(w, overlapped.Load(), true)
	equal(w, asked.Load(), reports)
	equal(w, w.rows("intakes"), reports)
	w.audit(a)
}

func TestOneFailedSignatureLeavesNoGapInALog(t *testing.T) {
	w, device := startWithDevice(t)
	a := w.agree()
	var asked atomic.Int32
	device.Before(onlyFor(w.Service.Key, func() error {
		switch asked.Add(1) {
		case 1:
			time.Sleep(200 * time.Millisecond) // the others then share a batch
		case 4:
			return unplugged()
		}
		return nil
	}))
	const reports = 12
	var refused atomic.Int32
	var sending sync.WaitGroup
	for range reports {
		report := w.report(a)
		sending.Go(func() {
			if _, err := w.send(w.Service.Agent, report); err != nil {
				refused.Add(1)
			}
		})
	}
	sending.Wait()
	equal(w, refused.Load(), 1)
	equal(w, w.rows("intakes"), reports-1)
	w.audit(a)
}

func TestReportsWaitForTheKeysOfAGatewayAndAnAgent(t *testing.T) {
	w, device := startWithDevice(t)
	a, ctx := w.agree(), t.Context()
	device.Before(func(key *ecdsa.PrivateKey) error {
		if key == w.Service.Key {
			return nil
		}
		return unplugged()
	})
	must(a.Fetch(ctx, io.Discard))
	w.fails("the token is unplugged", w.Service.Drain(ctx))
	w.fails("waits in", second(a.Report(ctx, agent.Event{Action: "retrieve"})))
	equal(w, w.rows("intakes"), 0)

	device.Before(nil)
	w.ok(w.Service.Drain(ctx))
	equal(w, len(must(a.Flush(ctx))), 1)
	equal(w, w.rows("intakes"), 2)
	equal(w, len(w.audit(a).Findings), 0)
}
