package pool

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
)

func TestWhatTheServiceRefusesGoesLastAndIsNoBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures := map[string]error{
			"refused": api.Postpone(wire.Faultf(wire.MissingWrite, "no such write")),
			"outage":  api.ServiceUnavailable.Because("down"),
		}
		var tried []string
		c := Pool[string]{Size: 1, OnError: func(string, error) {}}
		c.Work = func(_ context.Context, key string) error {
			tried = append(tried, key)
			return failures[key]
		}
		queue := []string{"refused", "outage", "fresh"}
		for range 2 {
			tried = nil
			c.Assign(t.Context(), queue, time.Second)
			c.Wait()
			time.Sleep(time.Second)
		}
		if want := []string{"outage", "fresh", "refused"}; !slices.Equal(tried, want) || c.Backlog(queue) != 2 {
			t.Errorf("tried %v with a backlog of %d, want %v and 2", tried, c.Backlog(queue), want)
		}
	})
}

func TestAFailureIsLoggedOnceAndRetriedWithinAPauseThatDoubles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, logged := time.Now(), 0
		var tried []int64
		p := Pool[string]{Size: 1, OnError: func(string, error) { logged++ }}
		p.Work = func(context.Context, string) error {
			tried = append(tried, time.Since(began).Milliseconds())
			time.Sleep(time.Millisecond)
			return api.ServiceUnavailable.Because("down")
		}
		for range 12 {
			p.Assign(t.Context(), []string{"a"}, time.Second)
			time.Sleep(Interval)
		}
		p.Wait()
		if want := []int64{0, 250, 750, 1750, 2750}; !slices.Equal(tried, want) || logged != 1 {
			t.Errorf("tried at %v ms and logged %d times, want %v and once", tried, logged, want)
		}
	})
}

func TestAKeyIsTriedInTimeAfterAnOutageThatEndsInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back, due := time.Now().Add(11*time.Second), time.Now().Add(12*time.Second)
		done := false
		p := Pool[string]{Size: 1, OnError: func(string, error) {}}
		p.TimeLeft = func(string) time.Duration { return time.Until(due) }
		p.Work = func(context.Context, string) error {
			if done = time.Now().After(back); !done {
				return api.ServiceUnavailable.Because("down")
			}
			return nil
		}
		for time.Now().Before(due) {
			p.Assign(t.Context(), []string{"a"}, time.Minute)
			time.Sleep(Interval)
		}
		if p.Wait(); !done {
			t.Error("it was not tried between the end of the outage and its deadline")
		}
	})
}
